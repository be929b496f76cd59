// Moving about in the tables and among the clips, on a narrow screen and by keyboard.

const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

/** Says how many of a table's columns are out of sight on each side. */
function markHiddenColumns(box, hint) {
  const [first, ...others] = [...box.querySelector("tr").cells].map((c) => c.getBoundingClientRect());
  const { right } = box.getBoundingClientRect();
  const before = others.filter((cell) => cell.left < first.right - 2).length;
  const after = others.filter((cell) => cell.right > right + 2).length;
  hint.hidden = box.scrollWidth <= box.clientWidth + 2;
  hint.children[0].textContent = before ? `← ${pluralize(before, "more column")}` : "";
  hint.children[1].textContent = after ? `${pluralize(after, "more column")} →` : "";
  // The first column stays in place, and must not cover a cell that is scrolled to.
  box.style.scrollPaddingLeft = `${first.width}px`;
}

for (const box of document.querySelectorAll(".scroll")) {
  const sides = [element("span"), element("span")];
  const hint = element("p", { className: "more-columns", hidden: true, ariaHidden: "true" }, sides);
  box.before(hint);
  box.onscroll = () => markHiddenColumns(box, hint);
  new ResizeObserver(box.onscroll).observe(box);
}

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
