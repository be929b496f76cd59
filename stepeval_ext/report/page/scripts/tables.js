// Moving about in the tables and among the clips, on a narrow screen and by keyboard.

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

document.querySelectorAll(".scroll").forEach(watchColumns);

// The toolbar and the player cover the page's edges, and their heights depend on their texts.
function measureEdges() {
  for (const id of ["toolbar", "dock"])
    document.documentElement.style.setProperty(`--${id}-height`, `${byId(id).offsetHeight}px`);
}
for (const id of ["toolbar", "dock"]) new ResizeObserver(measureEdges).observe(byId(id));

function uncover(button) {
  measureEdges();
  button.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// A browser does not scroll to a focused element that is partly in view.
document.addEventListener("focusin", ({ target }) => {
  if (target.matches("main button:focus-visible")) uncover(target);
});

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
