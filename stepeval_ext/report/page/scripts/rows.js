// A row as a card: its text, the recordings that come with it, and each run's clips side by side.

const SHORT_VERDICT = 40;
const SHORT_REPLY = 90;
const GRADES = {
  right: { mark: "✓", words: "right" },
  between: { mark: "◐", words: "in between" },
  unchanged: { mark: "=", words: "unchanged" },
  wrong: { mark: "✕", words: "wrong" },
  failed: { mark: "!", words: "failed" },
  unscored: { mark: "", words: "no score" },
};
const UNPLAYABLE = {
  absent: "no audio file",
  changed: "file changed since the run",
  undecodable: "undecodable audio",
  left_out: "not embedded",
};

const iterationName = (key) => (key === "unnumbered" ? "clip" : `iter ${key}`);

function runName(run) {
  const { letter, system } = report.runs[run];
  const tag = element("span", { className: "tag" }, letter);
  tag.style.setProperty("--series", `var(--series-${run % 6})`);
  return element("p", { className: "muted" }, tag, " ", element("bdi", {}, system));
}

/** Returns the address of one row, with the task, run, iteration and metric in view. */
function rowAddress(row, view) {
  const kept = [...choices].filter(([key]) => ["run", "iteration", "metric"].includes(key));
  return `#${new URLSearchParams([["task", view.task.name], ...kept, ["row", row.id]])}`;
}

function rowCard(row, view) {
  const { task } = view;
  const lines = task.runs.map((run, index) => {
    const runPrefix = report.runs.length > 1 ? `run ${report.runs[run].letter}, ` : "";
    const samples = row.samples[index].map((sample, n) => {
      const title = iterationName(task.iterations[n]);
      const card = sample && sampleCard(sample, row, view, title, `${runPrefix}${title} of ${row.id}`);
      card?.classList.toggle("chosen", view.inFocus.includes(index) && n === view.iteration);
      return card || element("div");
    });
    const shown = row.samples[index].some(Boolean) ? samples : muted("This run does not have the row.");
    const cards = element("div", { className: "samples" }, shown);
    return element("div", { className: "line" }, runPrefix && runName(run), cards);
  });
  const inputs = row.inputs.map((each) => inputCard(each, row));
  const clips = element(
    "div",
    { className: "clips" },
    inputs.length && element("div", { className: "inputs" }, inputs),
    element("div", { className: "lines" }, lines),
  );
  const buttons = [...clips.querySelectorAll(".play:enabled")];
  const header = element(
    "header",
    {},
    row.label && element("span", { className: "target" }, element("small", {}, "target "), element("bdi", {}, row.label)),
    muted([row.speaker, languageName(row.lang), row.id].filter(Boolean).join(" · ")),
    element(
      "span",
      { className: "actions" },
      element("a", { className: "link", href: rowAddress(row, view), ariaLabel: `Link to ${row.id}` }, "Link"),
      buttons.length > 1 &&
        element("button", { className: "link", onclick: () => playInTurn(buttons) }, "Play in turn"),
    ),
  );
  const text =
    row.text &&
    !row.details.some(([, detail]) => detail === row.text) &&
    spoken("p", "text", row.text, row.lang);
  const details = row.details.length && fieldList(row.details, "details");
  return element("article", { className: "card row" }, header, text, details, clips);
}

function cardTop(clip, name, ...lines) {
  return element("div", { className: "top" }, playButton(clip, name), element("div", {}, lines));
}

function inputCard(input, row) {
  const title = input.name.charAt(0).toUpperCase() + input.name.slice(1);
  const top = cardTop(input, `the ${input.name} of ${row.id}`, title, muted(UNPLAYABLE[input.audio]));
  const words =
    input.text &&
    // A voice may speak another language than its row.
    element("details", {}, element("summary", {}, "Its words"), spoken("p", "muted", input.text, ""));
  return element("div", { className: "sample" }, top, words);
}

function howItCounts({ failure, values }, metrics) {
  if (failure.fault === "system") return "Counted against the system.";
  const missing = metrics.filter((_, n) => values[n] === null).map((metric) => metric.name);
  if (missing.length === metrics.length) return "Left out of the score.";
  return missing.length ? `Left out of ${missing.join(", ")}.` : "";
}

function sampleCard(sample, row, view, title, name) {
  const grade = gradeOf(sample, view);
  const { metrics } = view.task;
  const written = (n) => `${metrics[n].name} ${sample.values[n].toFixed(metrics[n].decimals)}`;
  const scored = [...metrics.keys()].filter((n) => sample.values[n] !== null);
  // A single short verdict is more informative than its value on the headline metric.
  const [only, second] = sample.verdicts;
  const single = only && !second && only[1].length <= SHORT_VERDICT;
  const byVerdict = single && view.metric === 0 && grade !== "failed";
  const byValue = !byVerdict && grade !== "failed" && scored.includes(view.metric);
  const alone = view.task.iterations.length === 1;
  const { mark, words } = GRADES[grade];
  const outcome = element(
    "p",
    { className: "outcome" },
    element("span", { ariaHidden: "true" }, mark && `${mark} `),
    byVerdict ? only[1] : byValue ? written(view.metric) : words,
    (byVerdict || byValue) && element("span", { className: "unseen" }, `, ${words}`),
  );
  const plain = !byVerdict || grade !== "between" || Number(only[1]) === sample.values[0];
  const others = scored.filter((n) => n !== view.metric || !plain);
  const card = element(
    "div",
    { className: `sample ${grade}` },
    cardTop(
      sample,
      name,
      muted(title + (sample.seconds ? ` · ${sample.seconds.toFixed(1)} s` : "")),
      outcome,
    ),
    sample.sameAs && element("p", {}, `No change from ${sample.sameAs}.`),
    sample.failure && element("p", {}, sample.failure.text),
    sample.failure && muted(howItCounts(sample, metrics)),
    others.length &&
      element("p", { className: "values" }, others.map((n) => element("span", {}, `${written(n)} `))),
    sample.measurements.map(([key, found]) =>
      element("p", {}, element("b", {}, `${key} `), spoken("bdi", "", found, row.lang)),
    ),
    sample.verdicts.flatMap((verdict) => replyParts(verdict, !byVerdict, alone)),
    muted(playable(sample) ? sample.unchecked && "file not checked: no hash" : UNPLAYABLE[sample.audio]),
  );
  if (card.querySelector(".long")) card.append(replyToggle(card));
  return card;
}

// A judge's reply: as it was written, or field by field if it is a long JSON object.

/** Lists pairs of a name and a text. Short ones share a line. */
function fieldList(pairs, className) {
  const fields = pairs.map(([name, text]) =>
    element(
      "div",
      { className: text.length > SHORT_VERDICT ? "wide" : "" },
      element("dt", {}, name.replaceAll("_", " ")),
      element("dd", { dir: "auto" }, text),
    ),
  );
  return element("dl", { className: `fields ${className}` }, fields);
}

/** Returns the fields of `text` if it is a JSON object, with or without a code fence. */
function fieldsOf(text) {
  const bare = text.trim().replace(/^```\w*|```$/g, "");
  try {
    return /^\s*\{/.test(bare) ? flattened(JSON.parse(bare), []) : [];
  } catch {
    return [];
  }
}

function flattened(value, path) {
  if (value === null || typeof value !== "object") return [[path.join(" · "), String(value)]];
  const name = (key) => (Array.isArray(value) ? Number(key) + 1 : key);
  return Object.entries(value).flatMap(([key, inner]) => flattened(inner, [...path, name(key)]));
}

/** Builds the elements of a reply. Only a card that is `alone` on its line has room for fields. */
function replyParts([question, value, reply], named, alone) {
  const long = reply.length > SHORT_REPLY || reply.split("\n").length > 3;
  const brief = value.length <= SHORT_VERDICT || !reply ? value : "";
  const title = named && element("p", {}, element("b", {}, `${question} `), brief);
  const fields = long && alone && [reply, value].map(fieldsOf).find((found) => found.length);
  if (fields) {
    const raw = element("pre", { className: "reply", dir: "auto" }, reply);
    const collapsed = element("details", {}, element("summary", {}, "Raw reply"), raw);
    return [title, fieldList(fields, "answer"), collapsed];
  }
  return [title, reply && element("pre", { className: `reply${long ? " long" : ""}`, dir: "auto" }, reply)];
}

function replyToggle(card) {
  const button = element("button", { className: "link", ariaExpanded: "false" }, "Whole reply");
  button.onclick = () => {
    const open = card.classList.toggle("open");
    button.ariaExpanded = String(open);
    button.textContent = open ? "Fold the reply" : "Whole reply";
    if (!open) card.scrollIntoView({ block: "nearest" });
  };
  return button;
}
