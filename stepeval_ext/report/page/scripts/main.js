// Updates the page to match the choices. Only a few rows are drawn at a time.

const ROWS_AT_A_TIME = 20;
let taskWithControls = null;

function show() {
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
  const where = [
    task.runs.length > 1 && `run ${report.runs[inView.run].letter}`,
    task.iterations.length > 1 && iterationName(inView.iteration),
  ].filter(Boolean);
  const byResult = where.length && (choices.has("result") || choices.has("question"));
  byId("count").textContent =
    `${rows.length.toLocaleString("en")} of ${pluralize(task.rows.length, "row")}` +
    (byResult ? ` (${where.join(", ")})` : "");
  byId("rows").replaceChildren();
  drawMore(rows, view);
  byId("more").onclick = () => {
    const [first] = drawMore(rows, view);
    first.tabIndex = -1;
    first.focus();
  };
}

function drawMore(rows, view) {
  const drawn = byId("rows").childElementCount;
  const cards = rows.slice(drawn, drawn + ROWS_AT_A_TIME).map((row) => rowCard(row, view));
  byId("rows").append(...cards);
  byId("more").hidden = drawn + cards.length === rows.length;
  return cards;
}

document.addEventListener("click", ({ target }) => {
  const wanted = target.closest("[data-show]")?.dataset.show;
  if (wanted === undefined) return;
  for (const key of FILTERS) choices.delete(key);
  for (const [key, value] of new URLSearchParams(wanted)) choices.append(key, value);
  saveChoices({ asNewStep: true });
  show();
  byId("listen").scrollIntoView();
  byId("listen-title").focus({ preventScroll: true });
});

for (const button of document.querySelectorAll("[data-open]")) {
  button.onclick = () => {
    choose("task", report.tasks[button.dataset.open].name);
    saveChoices();
    byId("choose-task").focus();
  };
}

addEventListener("popstate", () => {
  choices = new URLSearchParams(location.hash.slice(1));
  show();
});

show();
