// Updates the page to match the choices. Only a few rows are drawn at a time.

const ROWS_AT_A_TIME = 20;
let taskWithControls = null;

function show(rowsToDraw = ROWS_AT_A_TIME) {
  const view = currentView();
  const { task } = view;
  if (task !== taskWithControls) buildControls((taskWithControls = task));
  updateControls(view);

  const inView = {
    task: String(view.taskIndex),
    run: String(task.runs[view.run]),
    iteration: task.iterations[view.iteration],
    metric: task.metrics[view.metric]?.name,
  };
  for (const part of document.querySelectorAll(
    "[data-task], [data-run], [data-iteration], [data-metric]",
  )) {
    part.hidden = Object.entries(part.dataset).some(([key, value]) => inView[key] !== value);
  }

  const rows = matchingRows(view);
  describeRows(rows, view);
  byId("rows").replaceChildren();
  drawMore(rows, view, rowsToDraw);
  byId("more").onclick = () => {
    const [first] = drawMore(rows, view);
    first.tabIndex = -1;
    first.focus();
    savePlace();
  };
}

/** Writes the count, the figures of the cell that the filters stand for, and the legend. */
function describeRows(rows, view) {
  const { task, inFocus } = view;
  const where = (runs) =>
    [
      report.runs.length > 1 && runs.map((run) => `run ${letterOf(view, run)}`).join(" and "),
      task.iterations.length > 1 && iterationName(task.iterations[view.iteration]),
    ].filter(Boolean).join(", ");
  const inBrackets = (text) => (text ? ` (${text})` : "");
  const byResult = (choices.has("result") || choices.has("question")) && where([view.run]);
  const canPlay = rows.filter((row) => rowPlayable(row, view)).length;
  const whole = rows.filter((row) => rowPlaysWhole(row, view)).length;
  byId("count").textContent =
    `${rows.length.toLocaleString("en")} of ${pluralize(task.rows.length, "row")}` +
    inBrackets(byResult) +
    (rows.length ? `, ${canPlay.toLocaleString("en")} can be played` : "") +
    (whole && whole < canPlay ? `, ${whole.toLocaleString("en")} at every iteration` : "");

  const filtersIn = (query) => JSON.stringify(FILTERS.map((key) => query.getAll(key)));
  const cell = [...document.querySelectorAll(".grid button:not([hidden] *)")].find(
    ({ dataset }) => dataset.show && filtersIn(new URLSearchParams(dataset.show)) === filtersIn(choices),
  );
  byId("cell-note").hidden = !cell;
  byId("cell-note").textContent = cell ? cell.title + inBrackets(where([view.run])) : "";

  const offered = selects.get("result").values.filter((grade) => GRADES[grade]?.mark);
  const marks = offered.map((grade) => `${GRADES[grade].mark}\u00a0${GRADES[grade].words}`);
  const outlined = where(inFocus) && `Outlined: ${where(inFocus)}. `;
  byId("legend").textContent = `${outlined}${marks.join(", ")}. A judge's reply is under its verdict.`;
}

function drawMore(rows, view, count = ROWS_AT_A_TIME) {
  const drawn = byId("rows").childElementCount;
  const cards = rows.slice(drawn, drawn + count).map((row) => rowCard(row, view));
  byId("rows").append(...cards);
  byId("more").hidden = drawn + cards.length === rows.length;
  return cards;
}

// The address holds the choices. Its history entry holds the place: the scrolling and the rows drawn.

function savePlace() {
  history.replaceState({ top: scrollY, drawn: byId("rows").childElementCount }, "");
}

/** Applies a change to the choices. Back undoes it if it is a new step. */
function navigate(change, asNewStep = true) {
  if (asNewStep) savePlace();
  const before = byId("listen").getBoundingClientRect().top;
  const atRows = byId("listen").contains(document.activeElement) || before < innerHeight / 3;
  change();
  show();
  // The tables above may have changed their height.
  if (atRows) scrollBy(0, byId("listen").getBoundingClientRect().top - before);
  const place = { top: scrollY, drawn: ROWS_AT_A_TIME };
  history[asNewStep ? "pushState" : "replaceState"](place, "", `#${choices}`);
}

function goToRows() {
  byId("listen").scrollIntoView();
  // On a phone the filters fill the screen. Show as much of the first row as keeps the count in view.
  for (const part of [byId("rows").firstChild, byId("count")]) part?.scrollIntoView({ block: "nearest" });
  byId("listen-title").focus({ preventScroll: true });
  savePlace();
}

/** Shows the address's choices: at the saved place, or at the rows if a new link is about them. */
async function openAddress() {
  const place = history.state;
  choices = new URLSearchParams(location.hash.slice(1));
  show(Math.max(place?.drawn ?? 0, ROWS_AT_A_TIME));
  // Wait for the tables' notes on hidden columns, which move what is below them.
  for (let n = 0; n < 2; n++) await new Promise(requestAnimationFrame);
  if (place) scrollTo(0, place.top);
  else if ([...FILTERS, "order", "rows"].some((key) => choices.has(key))) goToRows();
}

document.addEventListener("click", ({ target }) => {
  const wanted = target.closest("[data-show]")?.dataset.show;
  if (wanted === undefined) return;
  navigate(() => {
    const query = new URLSearchParams(wanted);
    for (const key of [...FILTERS, ...query.keys()]) choices.delete(key);
    for (const [key, value] of query) choices.append(key, value);
    followDifference();
  });
  goToRows();
});

byId("to-rows").onclick = () => {
  choose("rows", "");
  goToRows();
};

for (const button of document.querySelectorAll("[data-open]")) {
  button.onclick = () => {
    choose("task", report.tasks[button.dataset.open].name);
    byId("choose-task").focus();
  };
}

// The browser would restore the scrolling before the rows are drawn.
history.scrollRestoration = "manual";
let scrollTimer;
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(savePlace, 150);
});
addEventListener("beforeunload", savePlace);
addEventListener("popstate", () => {
  clearTimeout(scrollTimer);
  openAddress();
});
openAddress();
