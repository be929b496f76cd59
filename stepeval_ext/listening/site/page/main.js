// Shows the session.
const session = new Session(draw);
const recordings = new Recordings(draw);
const BEEPS_RULE = TEST.screens[TEST.groups[0][0]].audio.length === 2 ? "beepsSide" : "beepsCount";
const SPOKEN = Object.keys(TEST.languages);
let shown = null;
let changingLanguages = false;
let players = [];
let replays = 0;

const allHeard = () => players.every((player) => player.heard);
const isOffline = () => recordings.failing || session.problem === "offline";
const mustWait = () => isOffline() && players.some((player) => !recordings.address(player.path));
const chosen = () => byId("choices").querySelector(":checked");

// Each view has `open`, which builds it once, and `update`, which follows every change.
const VIEWS = {
  welcome: {
    open() {
      const boxes = SPOKEN.map((code) => {
        const box = option("checkbox", code);
        box.control.checked = Boolean(session.state?.languages.includes(code));
        box.append(element("bdi", { lang: code }));
        return box;
      });
      byId("languages").replaceChildren(byId("languages").firstElementChild, ...boxes);
      byId("languages").hidden = !boxes.length;
      byId("languages").classList.toggle("many", boxes.length > 5);
      byId("agree").checked = Boolean(session.state);
    },
    update() {
      quote(byId("consent"), TEST.consent ?? words("consent"), TEST.consent ? "" : pageLanguage());
      for (const { value, nextSibling: name } of byId("languages").elements) {
        setText(name, languageName(value, pageLanguage()));
        const own = languageName(value, value);
        setText(name.nextSibling, own === name.textContent ? "" : own);
      }
      say(byId("start"), session.state ? "goOn" : "start");
      byId("start").disabled = !byId("agree").checked;
    },
  },

  setup: {
    open: () => addPlayers("setup", [[TEST.headphones_example, "exampleClip"]]),
    update() {
      say(byId("rule"), "attention", BEEPS_RULE);
      byId("setup").querySelector(".primary").disabled = !allHeard();
    },
  },

  trial: {
    open({ trial }) {
      const { audio, reference, text, lang, choices } = TEST.screens[trial];
      const swap = session.swapsSides && audio.length === 2;
      const names = audio.length === 2 ? ["clipA", "clipB"] : ["clip"];
      const clips = names.map((name, side) => [audio[swap ? 1 - side : side], name]);
      addPlayers("trial", reference ? [[reference, "reference"], ...clips] : clips);
      quote(byId("text"), text, lang);
      byId("text").hidden = !text;
      // The saved `a` is always the test's first clip, on whichever side it was shown.
      const saved = (answer) => (swap && { a: "b", b: "a" }[answer]) || answer;
      const options = choices.map(({ answer, number }) => option("radio", saved(answer), number));
      for (const each of options) each.dir = "auto";
      byId("choices").replaceChildren(...options);
      byId("choices").classList.toggle("many", choices.length > 5);
    },
    update(step) {
      const { question, choices } = TEST.screens[step.trial];
      const all = session.state.steps.length;
      const done = all - session.remaining.length;
      Object.assign(byId("trial").querySelector("progress"), { max: all, value: done });
      setText(byId("position"), `${done + 1} / ${all}`);
      quoteWording(byId("question"), question);
      say(byId("beeps"), BEEPS_RULE);
      byId("beeps").hidden = !TEST.headphones.length || TEST.headphones.includes(step.trial);
      byId("choices").querySelectorAll("span").forEach((label, n) => quoteWording(label, choices[n].words));
      byId("choices").disabled = !allHeard();
      say(byId("step"), ...(chosen() || mustWait() ? [] : [allHeard() ? "choose" : "listenFirst"]));
      byId("next").disabled = !chosen();
    },
  },

  done: {
    open() {},
    update() {
      const { code } = session.state;
      const saved = code && !session.unsent.length;
      const saving = SERVED && !saved && session.problem !== "refused";
      say(byId("outcome"), saved ? "saved" : saving ? "saving" : "sendFile");
      setText(byId("code"), code ?? "");
      byId("code").hidden = !saved;
      byId("again").hidden = Boolean(PARTICIPANT || saving);
      byId("file").hidden ||= Boolean(saved);
      byId("download").className = saving && !session.problem ? "plain" : "primary";
    },
  },
};

function draw() {
  const { state } = session;
  const [step] = session.remaining;
  const name = !state || (changingLanguages && step) ? "welcome" : !step ? "done" : state.ready ? "trial" : "setup";
  const identity = name === "trial" ? step.trial : name;
  const isNew = identity !== shown;
  if (isNew) {
    shown = identity;
    for (const player of players.splice(0)) player.release();
    for (const id of Object.keys(VIEWS)) byId(id).hidden = id !== name;
    VIEWS[name].open(step);
  }
  recordings.keep(recordingsAhead());
  document.documentElement.lang = pageLanguage() === "zh" ? "zh-Hans" : pageLanguage();
  for (const each of document.querySelectorAll("[data-words]")) say(each, each.dataset.words);
  drawNotices(Boolean(step));
  drawFooter(name);
  for (const player of players) player.draw();
  VIEWS[name].update(step);
  if (isNew) {
    byId(name).querySelector("h2").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function recordingsAhead() {
  const example = session.state?.ready ? null : TEST.headphones_example;
  const screens = session.remaining.map((step) => TEST.screens[step.trial]);
  return [example, ...screens.flatMap(({ reference, audio }) => [reference, ...audio])].filter(Boolean);
}

function drawNotices(hasTrials) {
  let problem = session.problem;
  if (problem === "offline") problem = !session.unsent.length ? null : hasTrials ? "offline" : "unsent";
  if (mustWait() && problem !== "refused") problem = "mustWait";
  problem ??= session.noStorage ? "noStorage" : null;
  for (const [id, name] of Object.entries({ problem, news: session.news })) {
    byId(id).hidden = !name;
    if (name) say(byId(id), name);
  }
}

function drawFooter(view) {
  byId("change").hidden = SPOKEN.length === 0 || view === "welcome" || view === "done";
  byId("again").hidden = true;
  byId("file").hidden = !session.state?.steps.some(isAnswered);
  byId("download").className = "plain";
  if (session.state) setText(byId("answers"), session.file.text);
}

function download() {
  const { name, text } = session.file;
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
}

function option(type, value, number) {
  const label = element("label", {}, element("input", { type, value, name: type }), element("span"));
  if (number) label.prepend(element("b", {}, number));
  return label;
}

function addPlayers(view, clips) {
  replays = 0;
  players = clips.map(([path, name]) => new Player(recordings, path, name, draw));
  for (const player of players) player.button.addEventListener("click", () => playOnly(player));
  byId(view).querySelector(".players").replaceChildren(...players.map((player) => player.button));
}

function playOnly(player) {
  for (const other of players) if (other !== player) other.audio.pause();
  player.toggle();
}

// The P key takes the recordings in order, and starts again when all have been heard.
function playNext() {
  const next = players.find((player) => player.started) ?? players.find((player) => !player.heard);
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
  } else if (event.key === "Enter" && !event.target.matches("button, select, summary")) {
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

onSubmit("welcome", async () => {
  if (await session.choose(new FormData(byId("welcome")).getAll("checkbox"))) changingLanguages = false;
  draw();
});
onSubmit("setup", () => session.finishSetup());
onSubmit("trial", () => session.answer(chosen().value));
byId("again").addEventListener("click", () => confirm(words("confirmAgain")) && session.forget());
byId("download").addEventListener("click", download);
byId("change").addEventListener("click", () => {
  changingLanguages = true;
  draw();
});
byId("translate").append(
  ...READABLE.map((code) => element("option", { value: code, lang: code, selected: code === language }, languageName(code, code))),
);
byId("translate").addEventListener("change", () => {
  language = byId("translate").value;
  history.replaceState({ language }, ""); // this outlasts a reload
});
// A finished listener's open tab must not start again by itself when the files are cleared.
const onReturn = () => !document.hidden && session.remaining.length && session.refresh();
addEventListener("focus", onReturn);
addEventListener("visibilitychange", onReturn);
addEventListener("change", draw);
addEventListener("keydown", onKey);

draw();
session.refresh();
