// A click on a heading sorts by its column, the best first, and a second click reverses it.
const collator = new Intl.Collator(undefined, { numeric: true });

function keyOf(cell) {
  return "key" in cell.dataset ? Number(cell.dataset.key) : cell.querySelector("bdi").textContent;
}

function sortBy(heading, rows) {
  const before = heading.getAttribute("aria-sort");
  const reversed = before === "ascending" ? "descending" : "ascending";
  const order = before ? reversed : heading.dataset.first;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", order);

  const sign = order === "ascending" ? 1 : -1;
  const sorted = [...rows].sort((one, other) => {
    const [a, b] = [one, other].map((row) => keyOf(row.cells[heading.cellIndex]));
    // Empty cells stay at the end either way.
    if (a === "" || b === "") return (a === "") - (b === "");
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  heading.closest("table").tBodies[0].append(...sorted);
}

for (const table of document.querySelectorAll("table")) {
  // Equal rows keep the order of the ranking, whatever was clicked before.
  const rows = [...table.tBodies[0].rows];
  for (const heading of table.tHead.rows[0].cells) {
    heading.querySelector("button").addEventListener("click", () => sortBy(heading, rows));
  }
}
