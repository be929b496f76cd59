// One listener's trials and answers. They are kept in the browser, and sent on if there is a server.
const RETRY_MS = 2000;
const TIMEOUT_MS = 15000;
const ADDRESS = new Map(
  [...new URLSearchParams(location.search)].map(([name, value]) => [name.toLowerCase(), value.trim()]),
);
// A placeholder that the platform did not fill in would give everyone the same ID.
const PARTICIPANT = ["prolific_pid", "workerid", "listener"]
  .map((name) => ADDRESS.get(name))
  .find((id) => id && !/[{}]/.test(id));

class Session {
  // `state` is null before the start. In it, `steps` are the trials in this listener's order.
  constructor(onChange) {
    this.onChange = onChange;
    this.storageKey = `listening:${TEST.id}:${SERVED}:${PARTICIPANT ?? ""}`;
    this.state = null;
    this.problem = null;
    try {
      this.state = JSON.parse(localStorage.getItem(this.storageKey));
    } catch {
      this.problem = "noStorage";
    }
    addEventListener("storage", (event) => {
      if (event.key !== this.storageKey) return;
      this.state = JSON.parse(event.newValue); // from another tab
      onChange();
    });
  }

  get current() {
    return this.state.steps.find((step) => step.answer === undefined && !step.sent);
  }

  get unsent() {
    return this.state?.steps.find((step) => step.answer !== undefined && !step.sent);
  }

  get rows() {
    return this.state.steps
      .filter((step) => step.answer !== undefined)
      .map(({ trial, answer }) => ({ listener: this.state.listener, trial, answer }));
  }

  async start(languages) {
    const groups = TEST.groups.filter(([id]) => ["", ...languages].includes(TEST.screens[id].lang));
    if (!groups.length) return this.report("noTrials");
    this.listener ??= PARTICIPANT ?? randomId();
    let share;
    try {
      share = SERVED
        ? await post("api/start", { listener: this.listener, languages })
        : { trials: takeGroups(groups, Number(ADDRESS.get("part"))), answered: [], code: null };
    } catch {
      return this.report("cannotStart");
    }
    if (this.state) return; // Start was pressed twice
    const steps = [...shuffled(TEST.headphones), ...shuffled(share.trials)].map((trial) => ({
      trial,
      swapped: Math.random() < 0.5,
      sent: share.answered.includes(trial),
    }));
    this.state = { listener: this.listener, steps, ready: !TEST.headphones_example, code: share.code };
    this.problem = null;
    this.save();
  }

  finishSetup() {
    this.state.ready = true;
    this.save();
  }

  answer(answer) {
    this.current.answer = answer;
    this.save();
    this.send();
  }

  forget() {
    this.state = this.listener = null;
    this.save();
  }

  // The server keeps the first answer to a trial, so it is safe to send one twice.
  async send() {
    if (!SERVED || this.sending) return;
    this.sending = true;
    while (this.unsent) {
      const { trial, answer } = this.unsent;
      try {
        const { code } = await post("api/answer", { listener: this.state.listener, trial, answer });
        this.state.steps.find((step) => step.trial === trial).sent = true;
        this.state.code = code;
        if (this.problem === "unsent") this.problem = null;
        this.save();
      } catch {
        this.report("unsent");
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    this.sending = false;
  }

  save() {
    try {
      localStorage.setItem(this.storageKey, JSON.stringify(this.state));
    } catch {
      this.problem ??= "noStorage";
    }
    this.onChange();
  }

  report(problem) {
    this.problem = problem;
    this.onChange();
  }
}

// With `part=1`, `part=2` and so on in their addresses, listeners take the groups in turn.
function takeGroups(groups, part) {
  const checksInGroup = TEST.headphones.length ? 1 : 0;
  const numbered = Number.isInteger(part) && part > 0 && part <= 10000;
  const order = numbered ? groups : shuffled(groups);
  let taken;
  for (let turn = numbered ? part : 1, next = 0; turn > 0; turn--) {
    taken = [];
    for (let trials = 0; trials < TEST.trials_per_listener && taken.length < order.length; ) {
      taken.push(order[next++ % order.length]);
      trials += taken[taken.length - 1].length - checksInGroup;
    }
  }
  return taken.flat();
}

function shuffled(list) {
  const keyed = list.map((value) => [Math.random(), value]);
  return keyed.sort(([x], [y]) => x - y).map(([, value]) => value);
}

function randomId() {
  const bytes = [...crypto.getRandomValues(new Uint8Array(6))];
  return `L${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

async function post(path, fields) {
  const timeout = new AbortController();
  setTimeout(() => timeout.abort(), TIMEOUT_MS);
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(fields),
    signal: timeout.signal,
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
