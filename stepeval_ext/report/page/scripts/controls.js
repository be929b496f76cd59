// The toolbar and the filters. They are built once for each task, so that they keep the focus.

const ANY = [null, "Any"];
const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const selects = new Map();

function field(key, title, control) {
  control.id = `choose-${key}`;
  const label = element("label", { htmlFor: control.id }, title);
  return element("div", { className: "field" }, label, control);
}

/** Builds a menu from pairs of a value and its text. Returns null if there is no choice. */
function selectField(key, title, options) {
  if (options.filter((option) => option !== ANY).length < 2) return null;
  const select = element(
    "select",
    {},
    options.map(([, words]) => element("option", {}, words)),
  );
  select.onchange = () => {
    choose(key, options[select.selectedIndex][0]);
    saveChoices();
  };
  selects.set(key, { select, values: options.map(([value]) => value) });
  return field(key, title, select);
}

function choose(key, value) {
  if (key === "task")
    choices = new URLSearchParams(choices.has("run") ? { run: choices.get("run") } : {});
  if (value === null) choices.delete(key);
  else choices.set(key, value);
  show();
}

function buildControls(task) {
  const focused = document.activeElement.id;
  const plain = (names) => names.map((name) => [name, name || "(none)"]);
  const found = (key) => [ANY, ...plain([...new Set(task.rows.map((row) => row[key]))].sort())];
  const grades = new Set(
    task.rows.flatMap((row) => row.samples.flat().flatMap((sample) => sample?.grades ?? [])),
  );
  const offered = (grade) => ["right", "wrong", "failed"].includes(grade) || grades.has(grade);
  const runs = task.runs.map((run) => ({ run, ...report.runs[run] }));
  const directions = runs
    .slice(1)
    .flatMap(({ run, letter }) =>
      ["better", "worse"].map((direction) => [`${direction}-${run}`, `${letter} is ${direction}`]),
    );
  const search = element("input", { type: "search", placeholder: "Words in the text, or an id" });
  search.oninput = () => choose("search", search.value || null);
  search.onchange = () => saveChoices();

  selects.clear();
  const fill = (id, fields) => byId(id).replaceChildren(...fields.filter(Boolean));
  fill("toolbar", [
    selectField("task", "Task", plain(report.tasks.map(({ name }) => name))),
    selectField(
      "run",
      "Run",
      runs.map((each) => [String(each.run), `${each.letter}: ${each.system}`]),
    ),
    selectField("iteration", "Iteration", plain(task.iterations)),
    selectField("metric", "Metric", plain(task.metrics.map(({ name }) => name))),
  ]);
  fill("filters", [
    field("search", "Search", search),
    selectField("label", "Label", found("label")),
    selectField("speaker", "Speaker", found("speaker")),
    selectField("lang", "Language", found("lang")),
    selectField("result", "Result", [
      ANY,
      ...Object.keys(GRADES)
        .filter(offered)
        .map((grade) => [grade, GRADES[grade].words]),
    ]),
    selectField("differ", "Difference", [ANY, ["any", "The runs differ"], ...directions]),
    selectField("order", "Order", [
      [null, "Audio first"],
      ["worst", "Worst first"],
      ["best", "Best first"],
      ["task", "As in the task"],
    ]),
  ]);
  if (focused) byId(focused)?.focus();
}

function updateControls(view) {
  for (const [key, { select, values }] of selects) {
    const inView = { ...view, task: view.taskIndex }[key];
    select.selectedIndex = inView ?? Math.max(values.indexOf(choices.get(key)), 0);
  }
  const search = byId("choose-search");
  if (search.value !== (choices.get("search") ?? "")) search.value = choices.get("search") ?? "";

  const clearButton = (keys, className, words) => {
    const onclick = () => {
      for (const key of keys) choices.delete(key);
      saveChoices();
      show();
      byId("listen-title").focus({ preventScroll: true });
    };
    return element("button", { className, onclick }, words);
  };
  const verdicts = `judged ${choices.getAll("heard").join(", ")} ✕`;
  byId("chips").replaceChildren(
    choices.has("question") ? clearButton(["question", "heard"], "chip", verdicts) : "",
    FILTERS.some((key) => choices.has(key)) ? clearButton(FILTERS, "link", "Clear filters") : "",
  );
}

// The keyboard. A table is one stop for Tab, and the arrow keys move within it.

function makeTabStop(table, chosen) {
  for (const button of table.querySelectorAll("button"))
    button.tabIndex = button === chosen ? 0 : -1;
}

/** Finds the nearest button from `start` in a direction, among rows of buttons that may have gaps. */
function neighbour(rows, start, [down, across]) {
  const row = rows.findIndex((buttons) => buttons.includes(start));
  const column = rows[row].indexOf(start);
  if (across) {
    const onward = across > 0 ? rows[row].slice(column + 1) : rows[row].slice(0, column).reverse();
    return onward.find(Boolean);
  }
  const onward = down > 0 ? rows.slice(row + 1) : rows.slice(0, row).reverse();
  const next = onward.find((buttons) => buttons.some(Boolean)) ?? [];
  const distance = (button) => Math.abs(next.indexOf(button) - column);
  return next.filter(Boolean).sort((a, b) => distance(a) - distance(b))[0];
}

function buttonsAround(target) {
  const table = target.closest("table.grid");
  if (table && target.matches("button")) {
    return [...table.rows].map((row) => [...row.cells].map((cell) => cell.querySelector("button")));
  }
  if (!target.matches(".play")) return null;
  return [...byId("rows").children].map((row) =>
    [...row.querySelectorAll(".play")].map((button) => (button.disabled ? null : button)),
  );
}

for (const table of document.querySelectorAll("table.grid")) {
  makeTabStop(table, table.querySelector("button"));
  table.addEventListener("focusin", ({ target }) => makeTabStop(table, target));
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const rows = event.key in STEPS && buttonsAround(event.target);
  if (rows) {
    event.preventDefault();
    neighbour(rows, event.target, STEPS[event.key])?.focus();
  } else if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    byId("choose-search").focus();
  } else if (event.key === "Escape") {
    player.pause();
  }
});
