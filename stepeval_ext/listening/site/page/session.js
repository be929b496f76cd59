// One listener's trials and answers. They are kept in the browser, and sent on if there is a server.
const ADDRESS = new Map(
  // Invisible characters come with a name that is copied from text that runs right to left.
  [...new URLSearchParams(location.search)].map(([name, value]) => [name.toLowerCase(), value.replace(/\p{C}/gu, "").trim()]),
);
// A placeholder that the platform did not fill in would give everyone the same ID.
const PARTICIPANT = ["prolific_pid", "workerid", "listener"]
  .map((name) => ADDRESS.get(name))
  .find((id) => id && !/[{}]/.test(id));

const isAnswered = (step) => step.answer !== undefined;
const isDone = (step) => step.sent || isAnswered(step);

class Session {
  // `state` is null before the start. In it, `steps` are the trials in this listener's order.
  // `problem` lasts until it is solved, and `news` until the next answer. Both are keys of WORDS.
  constructor(onChange) {
    this.onChange = onChange;
    this.storageKey = `listening:${TEST.id}:${SERVED}:${PARTICIPANT ?? ""}`;
    this.state = this.problem = this.news = null;
    try {
      this.state = JSON.parse(localStorage.getItem(this.storageKey));
    } catch {
      this.noStorage = true;
    }
    addEventListener("storage", (event) => {
      if (event.key !== this.storageKey) return;
      this.state = JSON.parse(event.newValue); // from another tab
      onChange();
    });
  }

  get remaining() {
    return this.state?.steps.filter((step) => !isDone(step)) ?? [];
  }

  get unsent() {
    return this.state?.steps.filter((step) => isAnswered(step) && !step.sent) ?? [];
  }

  // The same for all of a listener's trials, so that their two attention checks stay on two sides.
  get swapsSides() {
    return [...this.state.listener].reduce((sum, each) => sum + each.codePointAt(0), 0) % 2 === 1;
  }

  // Trials with no answer are listed too, or a file from before the first check would seem to need none.
  get file() {
    const { listener, steps, browser } = this.state;
    const rows = steps
      .filter((step) => isAnswered(step) || !step.sent)
      .map(({ trial, answer = null }) => `${JSON.stringify({ listener, trial, answer })}\n`);
    const name = [...listener.replace(/[^\p{L}\p{M}\p{N}-]/gu, "_")].slice(0, 40).join("");
    return { name: `answers-${name}-${browser}-${steps.filter(isAnswered).length}.jsonl`, text: rows.join("") };
  }

  // Starts, or changes the languages. Returns whether it could.
  async choose(languages) {
    if (this.state && `${[...languages].sort()}` === `${[...this.state.languages].sort()}`) return true;
    const groups = TEST.groups.filter(([id]) => ["", ...languages].includes(TEST.screens[id].lang));
    if (!groups.length) return this.report("noTrials");
    const listener = this.state?.listener ?? (this.listener ??= PARTICIPANT ?? `L${randomDigits(6)}`);
    // A change takes back answers, so a start on a second device keeps the first one's languages.
    const isChange = Boolean(this.state);
    let share;
    try {
      share = SERVED ? await this.inTurn(() => this.askForShare(listener, languages, isChange)) : this.ownShare(groups, languages);
    } catch {
      return this.report("cannotStart");
    }
    this.state ??= { listener, browser: randomDigits(3), steps: [], ready: !TEST.headphones_example };
    this.problem = null;
    this.take(share);
    return true;
  }

  finishSetup() {
    this.state.ready = true;
    this.save();
  }

  answer(answer) {
    this.remaining[0].answer = answer;
    this.news = null;
    this.save();
    this.send();
  }

  forget() {
    this.state = this.listener = this.problem = this.news = null;
    this.save();
  }

  // Asks what the server has: the listener may have used another device, or the files were cleared.
  refresh() {
    this.isStale = true;
    this.send();
  }

  async send() {
    if (!SERVED || this.sending) return;
    this.sending = true;
    while (this.state && (this.isStale || this.unsent.length)) {
      const asksForShare = this.isStale;
      this.isStale = false;
      try {
        await this.inTurn(() => this.exchange(asksForShare));
      } catch (error) {
        this.isStale = true;
        if (error instanceof Refusal && asksForShare) {
          this.report("refused");
          break;
        }
        if (!(error instanceof Refusal)) this.report("offline");
        await waitToRetry();
      }
    }
    this.sending = false;
  }

  // The server keeps the first answer to a trial, so it is safe to send one twice.
  async exchange(asksForShare) {
    const { listener, languages, steps } = this.state;
    const sentBefore = steps.filter((step) => step.sent).map((step) => step.trial);
    const [{ trial, answer } = {}] = asksForShare ? [] : this.unsent;
    const share = await (trial ? post("api/answer", { listener, trial, answer }) : this.askForShare(listener, languages, false));
    if (this.state?.listener !== listener) return;
    for (const step of this.state.steps) {
      const isOnServer = share.answered.includes(step.trial);
      if (step.trial === trial) {
        step.sent = true;
        if (!share.counts) this.withoutAnswer(step, "answeredTwice");
      } else if (!isOnServer && sentBefore.includes(step.trial)) {
        // Whoever cleared the server's files does not want these answers, so they are not sent again.
        step.sent = false;
        this.withoutAnswer(step, `${share.languages}` === `${languages}` ? "cleared" : this.news);
      }
    }
    this.problem = null;
    this.take(share);
  }

  withoutAnswer(step, news) {
    delete step.answer;
    this.news = news;
  }

  // One call at a time, so that an older reply cannot undo a newer one.
  inTurn(call) {
    return (this.lastCall = Promise.resolve(this.lastCall).then(call, call));
  }

  askForShare(listener, languages, chosen) {
    return post("api/start", { listener, languages, chosen, unsent: this.unsent.map((step) => step.trial) });
  }

  ownShare(groups, languages) {
    const answered = this.unsent.map((step) => step.trial);
    const begun = groups.filter((group) => group.some((trial) => answered.includes(trial)));
    const trials = oneShare([...new Set([...begun, ...takeGroups(groups, Number(ADDRESS.get("part")))])]).flat();
    return { languages, trials, answered: [], code: null };
  }

  take({ languages, trials, answered, code }) {
    const asked = [...shuffled(TEST.headphones), ...shuffled(trials)];
    const kept = this.state.steps.filter((step) => asked.includes(step.trial));
    const added = asked.filter((trial) => !kept.some((step) => step.trial === trial)).map((trial) => ({ trial }));
    const steps = [...kept, ...added];
    // An answer that is still here is sent all the same, to learn whether it is the one that counts.
    for (const step of steps) if (!isAnswered(step) && answered.includes(step.trial)) step.sent = true;
    Object.assign(this.state, { languages, steps, code });
    this.save();
  }

  save() {
    try {
      localStorage.setItem(this.storageKey, JSON.stringify(this.state));
    } catch {
      this.noStorage = true;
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
  const numbered = Number.isInteger(part) && part > 0 && part <= 10000;
  let order = numbered ? groups : shuffled(groups);
  for (let turn = numbered ? part : 1; turn > 1; turn--) {
    const taken = oneShare(order);
    order = [...order.slice(taken.length), ...taken];
  }
  return oneShare(order);
}

// Returns as many of the first groups as one listener answers.
function oneShare(groups) {
  let trials = 0;
  return groups.filter((group) => {
    const hasRoom = trials < TEST.trials_per_listener;
    trials += group.length - TEST.checks_in_group;
    return hasRoom;
  });
}

function shuffled(list) {
  const keyed = list.map((value) => [Math.random(), value]);
  return keyed.sort(([x], [y]) => x - y).map(([, value]) => value);
}

function randomDigits(bytes) {
  return [...crypto.getRandomValues(new Uint8Array(bytes))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
