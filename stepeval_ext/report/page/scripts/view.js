// The report's rows, what the reader has chosen, and which rows match that.

const muted = (text) => text && element("p", { className: "muted" }, text);
/** Builds an element of a row's own words, which run in their language's direction. */
const spoken = (tag, className, text, lang) => element(tag, { className, lang, dir: "auto" }, text);
const languageName = (code) => (Object.hasOwn(report.languages, code) ? report.languages[code] : code);

const report = await unpacked(byId("data").textContent).json();

// What the reader has chosen. It is kept in the address, so that Back, a reload and a link work.

const FILTERS = ["row", "search", "label", "speaker", "lang", "result", "failure", "differ", "question", "heard"];
let choices = new URLSearchParams(location.hash.slice(1));

const filtersOnRun = () => ["result", "failure", "question"].some((key) => choices.has(key));

/** Returns the task, run, iteration and metric in view, each as an index. */
function currentView() {
  const index = (names, key, otherwise = 0) => {
    const found = names.indexOf(choices.get(key));
    return found < 0 ? otherwise : found;
  };
  const taskIndex = index(
    report.tasks.map((task) => task.name),
    "task",
  );
  const task = report.tasks[taskIndex];
  const view = {
    task,
    taskIndex,
    run: index(task.runs.map(String), "run"),
    iteration: index(task.iterations, "iteration", task.iterations.indexOf(task.initial)),
    metric: index(
      task.metrics.map((metric) => metric.name),
      "metric",
    ),
  };
  return { ...view, inFocus: runsInFocus(view) };
}

/** Returns the indexes of the runs that the filters are about. Their clips are outlined. */
function runsInFocus(view) {
  const [direction, only] = choices.get("differ")?.split("-") ?? [];
  if (!direction) return [view.run];
  const indexes = [...view.task.runs.keys()];
  const filtered = filtersOnRun() ? view.run : 0;
  return indexes.filter((n) => !only || n === 0 || n === filtered || String(view.task.runs[n]) === only);
}

const letterOf = (view, index = view.run) => report.runs[view.task.runs[index]].letter;
const sampleOf = (row, view, run = view.run) => row.samples[run][view.iteration];
const gradeOf = (sample, view) => sample.grades[view.metric] ?? (sample.failure ? "failed" : "unscored");
const playable = (sample) => typeof sample?.audio === "number";
const normalized = (text) => text.normalize("NFKC").toLowerCase();

/** Whether all the row's outlined clips can be played. A clip that was never made is no obstacle. */
function rowPlayable(row, view) {
  const made = view.inFocus.map((run) => sampleOf(row, view, run)).filter((s) => s && s.audio !== null);
  return made.length > 0 && made.every(playable);
}

/** Whether the row can be played at every iteration of the outlined runs. */
function rowPlaysWhole(row, view) {
  const made = view.inFocus.flatMap((run) => row.samples[run]).filter((s) => s && s.audio !== null);
  return rowPlayable(row, view) && made.every(playable);
}

const failuresIn = (samples) => samples.map((sample) => sample?.failure).filter(Boolean);

/** Returns the sample's value, signed so that more is better, or NaN if it has none. */
function signedValue(row, view, run = view.run) {
  return (
    (sampleOf(row, view, run)?.values[view.metric] ?? NaN) * view.task.metrics[view.metric]?.sign
  );
}

function differs(row, view, wanted) {
  const [direction, only] = wanted.split("-");
  return view.task.runs.some((run, index) => {
    const gain = signedValue(row, view, index) - signedValue(row, view, 0);
    if (direction === "any") return Math.abs(gain) > 0;
    return String(run) === only && (direction === "better" ? gain > 0 : gain < 0);
  });
}

function textsOf(row) {
  const failures = failuresIn(row.samples.flat()).map(({ text }) => text);
  return [row.text, row.id, ...row.details.map(([, text]) => text), ...failures];
}

function rowTests(view) {
  const tests = [];
  const when = (key, test) => {
    const wanted = choices.get(key);
    if (wanted !== null) tests.push((row) => test(row, wanted));
  };
  for (const key of ["label", "speaker", "lang"]) when(key, (row, wanted) => row[key] === wanted);
  when("row", (row, wanted) => row.id === wanted);
  when("failure", (row, wanted) =>
    failuresIn(row.samples[view.run]).some(({ fault, cause }) => [fault, `${fault}:${cause}`].includes(wanted)),
  );
  when("differ", (row, wanted) => differs(row, view, wanted));
  when("result", (row, wanted) => {
    const sample = sampleOf(row, view);
    if (wanted === "scored") return typeof sample?.values[view.metric] === "number";
    // An unchanged edit that is also wrong is listed under both.
    return sample && (wanted === "unchanged" ? sample.sameAs : gradeOf(sample, view) === wanted);
  });
  const verdicts = new Set(choices.getAll("heard"));
  when("question", (row, question) => {
    const sample = sampleOf(row, view);
    // A confusion table always uses the first metric.
    if (!sample || gradeOf(sample, { metric: 0 }) === "failed") return false;
    return sample.verdicts.some(([name, value]) => name === question && verdicts.has(value));
  });
  const words = normalized(choices.get("search") ?? "").split(/\s+/);
  when("search", (row) => {
    row.searched ??= normalized(textsOf(row).join(" "));
    return words.every((word) => row.searched.includes(word));
  });
  return tests;
}

/** For each order, a row's rank. The highest comes first. */
const ORDERS = {
  audio: (row, view) =>
    1000 * (rowPlayable(row, view) + rowPlaysWhole(row, view)) + row.samples.flat().filter(playable).length,
  worst: (row, view) => -signedValue(row, view),
  best: (row, view) => signedValue(row, view),
  task: () => 0,
};

function matchingRows(view) {
  const tests = rowTests(view);
  const rank = ORDERS[Object.hasOwn(ORDERS, choices.get("order")) ? choices.get("order") : "audio"];
  return view.task.rows
    .filter((row) => tests.every((test) => test(row)))
    .map((row) => [rank(row, view), row])
    .map(([ranked, row]) => [Number.isNaN(ranked) ? -Number.MAX_VALUE : ranked, row])
    .sort((a, b) => b[0] - a[0])
    .map(([, row]) => row);
}
