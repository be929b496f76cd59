// The toolbar and the filters. They are built once for each task, so that they keep the focus.

const ANY = [null, "Any"];
const selects = new Map();

function field(id, title, control) {
  control.id = `choose-${id}`;
  const label = element("label", { htmlFor: control.id }, title);
  return element("div", { className: "field" }, label, control);
}

/** Builds a menu from pairs of a value and its text. Returns null if there is no choice. */
function selectField(key, title, options, id = key) {
  if (options.filter((option) => option !== ANY).length < 2) return null;
  const select = element(
    "select",
    {},
    options.map(([, words]) => element("option", {}, words)),
  );
  select.onchange = () => choose(key, options[select.selectedIndex][0]);
  selects.set(id, { key, title, select, values: options.map(([value]) => value) });
  return field(id, title, select);
}

function choose(key, value) {
  const sameSearch = key === "search" && choices.has("search") && value !== null;
  navigate(() => {
    if (key === "task")
      choices = new URLSearchParams(choices.has("run") ? { run: choices.get("run") } : {});
    if (value === null) choices.delete(key);
    else choices.set(key, value);
    if (key === "differ") followDifference();
  }, !sameSearch);
}

/** After "B is worse", the tables and the other filters are about B. */
function followDifference() {
  const [, run] = choices.get("differ")?.split("-") ?? [];
  if (run) choices.set("run", run);
}

/** Returns the menu's options for each kind of failure, and under it for each of its causes. */
function failureOptions(task) {
  const failures = failuresIn(task.rows.flatMap((row) => row.samples.flat()));
  return Object.entries({ system: "Failed", service: "Left out" }).flatMap(([fault, words]) => {
    const causes = [...new Set(failures.filter((each) => each.fault === fault).map(({ cause }) => cause))];
    const byCause = causes.sort().map((cause) => [`${fault}:${cause}`, `${words}: ${cause}`]);
    return causes.length ? [[fault, `${words}, for any cause`], ...byCause] : [];
  });
}

function buildControls(task) {
  const focused = document.activeElement.id;
  const plain = (names, shown = String) => names.map((name) => [name, shown(name) || "(none)"]);
  const found = (key, shown) => [ANY, ...plain([...new Set(task.rows.map((row) => row[key]))].sort(), shown)];
  const grades = new Set(
    task.rows.flatMap((row) => row.samples.flat().flatMap((sample) => sample?.grades ?? [])),
  );
  if (task.rows.some((row) => row.samples.flat().some((each) => each?.sameAs))) grades.add("unchanged");
  const offered = (grade) => ["right", "wrong", "failed"].includes(grade) || grades.has(grade);
  const runs = task.runs.map((run) => ({ run, ...report.runs[run] }));
  const directions = runs
    .slice(1)
    .flatMap(({ run, letter }) =>
      ["better", "worse"].map((direction) => [
        `${direction}-${run}`,
        `${letter} is ${direction} than ${runs[0].letter}`,
      ]),
    );
  const runOptions = runs.map((each) => [String(each.run), `${each.letter}: ${each.system}`]);
  const search = element("input", { type: "search", dir: "auto", placeholder: "Text, id or failure" });
  search.oninput = () => choose("search", search.value || null);

  selects.clear();
  const fill = (id, fields) => byId(id).replaceChildren(...fields.filter(Boolean));
  fill("toolbar", [
    selectField("task", "Task", plain(report.tasks.map(({ name }) => name))),
    selectField("run", "Run", runOptions),
    selectField("iteration", "Iteration", plain(task.iterations)),
    selectField("metric", "Metric", plain(task.metrics.map(({ name }) => name))),
  ]);
  fill("filters", [
    field("search", "Search", search),
    selectField("label", "Label", found("label")),
    selectField("speaker", "Speaker", found("speaker")),
    selectField("lang", "Language", found("lang", languageName)),
    selectField("result", "Result", [
      ANY,
      ["scored", "has a score"],
      ...Object.keys(GRADES)
        .filter(offered)
        .map((grade) => [grade, GRADES[grade].words]),
    ]),
    selectField("failure", "Failure", [ANY, ...failureOptions(task)]),
    selectField("differ", "Difference", [ANY, ["any", "The runs differ"], ...directions]),
    selectField("order", "Order", [
      [null, "Audio first"],
      ["worst", "Worst first"],
      ["best", "Best first"],
      ["task", "As in the task"],
    ]),
    // The toolbar's menus again, since on a phone that is far above the rows.
    selectField("run", "Filter on run", runOptions, "filtered-run"),
    selectField("iteration", "Filter on iteration", plain(task.iterations), "filtered-iteration"),
  ]);
  if (focused) byId(focused)?.focus();
}

function updateControls(view) {
  const ofRun = report.runs.length > 1 ? letterOf(view) : "";
  for (const { key, title, select, values } of selects.values()) {
    const inView = { ...view, task: view.taskIndex }[key];
    select.selectedIndex = inView ?? Math.max(values.indexOf(choices.get(key)), 0);
    const relation = { result: "of", failure: "in", order: "by" }[key];
    if (ofRun && relation) select.labels[0].textContent = `${title} ${relation} run ${ofRun}`;
  }
  const search = byId("choose-search");
  if (search.value !== (choices.get("search") ?? "")) search.value = choices.get("search") ?? "";

  const clearButton = (keys, className, words) => {
    const onclick = () => {
      navigate(() => keys.forEach((key) => choices.delete(key)));
      byId("listen-title").focus({ preventScroll: true });
    };
    return element("button", { className, onclick }, words);
  };
  const verdicts = `${ofRun && `run ${ofRun} `}judged ${choices.getAll("heard").join(", ")} ✕`;
  byId("chips").replaceChildren(
    choices.has("row") ? clearButton(["row"], "chip", `row ${choices.get("row")} ✕`) : "",
    choices.has("question") ? clearButton(["question", "heard"], "chip", verdicts) : "",
    FILTERS.some((key) => choices.has(key)) ? clearButton(FILTERS, "link", "Clear filters") : "",
  );
}
