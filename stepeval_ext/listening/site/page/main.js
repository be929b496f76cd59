// Shows the session. Text from the test or the listener is only ever set as text, never as HTML.
const byId = (id) => document.getElementById(id);
const session = new Session(draw);
const BEEPS_RULE = TEST.screens[TEST.groups[0][0]].audio.length === 2 ? "beepsSide" : "beepsCount";
let language = history.state?.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");
let shown = null;
let players = [];
let replays = 0;

const say = (name) => WORDS[name][language];
const allHeard = () => players.every((player) => player.heard);
const chosen = () => byId("choices").querySelector(":checked");

// Each view has `open`, which builds it once, and `update`, which follows every change.
const VIEWS = {
  welcome: {
    open() {
      byId("welcome").reset();
      const codes = new Set(Object.values(TEST.screens).map((screen) => screen.lang));
      const boxes = [...codes].filter(Boolean).sort().map((value) => option("checkbox", value));
      byId("languages").replaceChildren(byId("languages").firstElementChild, ...boxes);
      byId("languages").hidden = !boxes.length;
    },
    update() {
      byId("consent").textContent = TEST.consent ?? say("consent");
      for (const box of byId("languages").elements) box.nextSibling.textContent = languageName(box.value);
      byId("start").disabled = !byId("agree").checked;
    },
  },

  setup: {
    open: () => addPlayers("setup", [[TEST.headphones_example, "exampleClip"]]),
    update() {
      byId("rule").textContent = say("attention") + say(BEEPS_RULE);
      byId("setup").querySelector(".primary").disabled = !allHeard();
    },
  },

  trial: {
    open({ trial, swapped }) {
      const { audio, reference, text, choices } = TEST.screens[trial];
      const swap = swapped && audio.length === 2;
      const names = audio.length === 2 ? ["clipA", "clipB"] : ["clip"];
      const clips = names.map((name, side) => [audio[swap ? 1 - side : side], name]);
      addPlayers("trial", reference ? [[reference, "reference"], ...clips] : clips);
      byId("text").textContent = text;
      byId("text").hidden = !text;
      // The saved `a` is always the test's first clip, on whichever side it was shown.
      const saved = (answer) => (swap && { a: "b", b: "a" }[answer]) || answer;
      const options = choices.map(({ answer, number }) => option("radio", saved(answer), number));
      byId("choices").replaceChildren(...options);
      byId("choices").classList.toggle("many", choices.length > 5);
    },
    update(step) {
      const { question, choices } = TEST.screens[step.trial];
      const { steps } = session.state;
      const done = steps.filter((each) => each.sent || each.answer !== undefined).length;
      Object.assign(byId("trial").querySelector("progress"), { max: steps.length, value: done });
      byId("position").textContent = `${done + 1} / ${steps.length}`;
      byId("question").textContent = question[language];
      byId("beeps").textContent = say(BEEPS_RULE);
      byId("beeps").hidden = !TEST.headphones.length || TEST.headphones.includes(step.trial);
      byId("choices").querySelectorAll("span").forEach((label, position) => {
        label.textContent = choices[position].words[language];
      });
      byId("choices").disabled = !allHeard();
      byId("step").textContent = chosen() ? "" : say(allHeard() ? "choose" : "listenFirst");
      byId("next").disabled = !chosen();
    },
  },

  done: {
    open() {
      const text = session.rows.map((row) => `${JSON.stringify(row)}\n`).join("");
      byId("answers").value = text;
      byId("download").href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
      byId("download").download = `answers-${session.state.listener.replace(/[^\w-]/g, "_")}.jsonl`;
    },
    update() {
      const { code } = session.state;
      const saving = SERVED && session.unsent;
      byId("outcome").textContent = say(code ? "saved" : saving ? "saving" : "sendFile");
      byId("code").textContent = code;
      byId("code").hidden = !code;
      byId("file").hidden = Boolean(code || (saving && session.problem !== "unsent"));
      byId("again").hidden = Boolean(PARTICIPANT || saving);
    },
  },
};

function draw() {
  const { state } = session;
  const step = state && session.current;
  const name = !state ? "welcome" : !step ? "done" : state.ready ? "trial" : "setup";
  const identity = `${name} ${step?.trial}`;
  const isNew = identity !== shown;
  if (isNew) {
    shown = identity;
    for (const player of players.splice(0)) player.release();
    for (const id of Object.keys(VIEWS)) byId(id).hidden = id !== name;
    VIEWS[name].open(step);
  }
  document.documentElement.lang = language === "zh" ? "zh-Hans" : "en";
  for (const each of document.querySelectorAll("[data-words]")) each.textContent = say(each.dataset.words);
  byId("translate").textContent = say("translate");
  byId("problem").textContent = session.problem && say(session.problem);
  byId("problem").hidden = !session.problem;
  for (const player of players) player.draw(say);
  VIEWS[name].update(step);
  if (isNew) {
    byId(name).querySelector("h2").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function option(type, value, number) {
  const label = element("label", {}, element("input", { type, value, name: type }), element("span"));
  if (number) label.prepend(element("b", {}, number));
  return label;
}

function languageName(code) {
  try {
    return new Intl.DisplayNames([language], { type: "language" }).of(code);
  } catch {
    return code; // a task may name its languages in any way
  }
}

function addPlayers(view, clips) {
  replays = 0;
  players = clips.map(([path, name]) => new Player(path, name, draw));
  for (const player of players) player.button.addEventListener("click", () => playOnly(player));
  byId(view).querySelector(".players").replaceChildren(...players.map((player) => player.button));
}

function playOnly(player) {
  for (const other of players) if (other !== player) other.audio.pause();
  player.toggle();
}

// The P key takes the recordings in order, and starts again when all have been heard.
function playNext() {
  const next = players.find((player) => player.playing) ?? players.find((player) => !player.heard);
  playOnly(next ?? players[replays++ % players.length]);
}

function onKey(event) {
  if (!players.length || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const form = players[0].button.form;
  // By `code` too, which a Chinese input method and a French layout leave as it is.
  const digit = /^\d$/.test(event.key) ? event.key : event.code.match(/^Digit(\d)$/)?.[1];
  if (event.key.toLowerCase() === "p" || event.code === "KeyP") {
    playNext();
  } else if (digit && allHeard()) {
    const number = [...form.querySelectorAll("b")].find((each) => each.textContent === digit);
    number?.nextSibling.click();
    number?.nextSibling.focus();
  } else if (event.key === "Enter" && !event.target.matches("button")) {
    event.preventDefault();
    form.querySelector(".primary").click();
  }
}

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit("welcome", () => session.start(new FormData(byId("welcome")).getAll("checkbox")));
onSubmit("setup", () => session.finishSetup());
onSubmit("trial", () => session.answer(chosen().value));
byId("again").addEventListener("click", () => confirm(say("confirmAgain")) && session.forget());
byId("translate").addEventListener("click", () => {
  language = language === "en" ? "zh" : "en";
  history.replaceState({ language }, ""); // this outlasts a reload
  draw();
});
addEventListener("change", draw);
addEventListener("keydown", onKey);

draw();
session.send();
