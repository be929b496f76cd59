// Shows one table at a time. The address holds the menus' choices and the order of the rows.

const MENUS = { task: "Task", lang: "Language", label: "Label", score: "Score" };
const collator = new Intl.Collator(undefined, { numeric: true });
const views = [...document.querySelectorAll(".view")].map((box) => ({
  box,
  choices: { lang: [""], label: [""], score: [""], ...JSON.parse(box.dataset.choices) },
}));
const address = () => new URLSearchParams(location.hash.slice(1));
let current;

const menus = Object.entries(MENUS).map(([key, title]) => {
  const select = element("select", { id: `choose-${key}` });
  select.onchange = () => choose(key, select.value);
  const field = element("div", { className: "field" }, element("label", { htmlFor: select.id }, title), select);
  byId("menus").append(field);
  return { key, select, field };
});

function choose(key, value) {
  const wanted = key === "task" ? new URLSearchParams() : address();
  wanted.set(key, value);
  if (!value) wanted.delete(key);
  if (key === "score") for (const name of ["sort", "order"]) wanted.delete(name);
  history.pushState(null, "", `#${wanted}`);
  show();
}

/** Fills each menu with what the menus before it leave, and returns the view that they lead to. */
function updateMenus(wanted) {
  let fitting = views;
  for (const { key, select, field } of menus) {
    const options = new Map(fitting.map(({ choices }) => choices[key]));
    const chosen = options.has(wanted.get(key)) ? wanted.get(key) : fitting[0].choices[key][0];
    select.replaceChildren(...[...options].map(([value, words]) => element("option", { value }, words)));
    select.value = chosen;
    field.hidden = options.size < 2;
    fitting = fitting.filter(({ choices }) => choices[key][0] === chosen);
  }
  return fitting[0];
}

async function show() {
  const view = (current = updateMenus(address()));
  await (view.ready ??= prepare(view));
  if (view !== current) return;
  for (const part of document.querySelectorAll(".view, section:has(.view)")) part.hidden = !part.contains(view.box);
  if (view.rows) sortRows(view, address());
}

/** Readies a view when it is first shown. Its markup was escaped when the page was written. */
async function prepare(view) {
  const { box } = view;
  if (box.dataset.packed) box.innerHTML = await unpacked(box.dataset.packed).text();
  else if (box.firstChild.localName === "noscript") box.innerHTML = box.firstChild.textContent;
  if (!box.querySelector("table")) return;
  view.rows = [...box.querySelector("tbody").rows];
  view.headings = [...box.querySelectorAll("th[data-name]")];
  for (const heading of view.headings) heading.querySelector("button").onclick = () => sortBy(heading);
  watchColumns(box.querySelector(".scroll"));
}

/** A click on a heading sorts by its column, the best first, and a second click reverses it. */
function sortBy(heading) {
  const wanted = address();
  const reversed = { ascending: "descending", descending: "ascending" }[heading.getAttribute("aria-sort")];
  wanted.set("sort", heading.dataset.name);
  wanted.set("order", reversed ?? heading.dataset.first);
  history.replaceState(null, "", `#${wanted}`);
  sortRows(current, wanted);
}

function sortRows({ box, headings, rows }, wanted) {
  const column = headings.findIndex(({ dataset }) => dataset.name === wanted.get("sort"));
  const order = wanted.get("order") === "descending" ? "descending" : "ascending";
  if (column < 0 && !box.querySelector("[aria-sort]")) return;
  for (const heading of headings) heading.removeAttribute("aria-sort");
  headings[column]?.setAttribute("aria-sort", order);

  const keyOf = (cell) => ("key" in cell.dataset ? Number(cell.dataset.key) : cell.querySelector("bdi").textContent);
  // Equal rows keep the order of the ranking, whatever was clicked before.
  const sorted = rows
    .map((row) => [column < 0 ? "" : keyOf(row.cells[column]), row])
    .sort(([a], [b]) => {
      // Empty cells stay at the end either way.
      if (a === "" || b === "") return (a === "") - (b === "");
      return (order === "ascending" ? 1 : -1) * (typeof a === "number" ? a - b : collator.compare(a, b));
    });
  box.querySelector("tbody").append(...sorted.map(([, row]) => row));
}

// A page on disk may not download the files beside it, so it holds a copy of each.
for (const link of document.querySelectorAll("a[download]")) {
  link.onclick = async (event) => {
    event.preventDefault();
    const href = URL.createObjectURL(await unpacked(link.dataset.packed).blob());
    element("a", { href, download: link.download }).click();
  };
}

addEventListener("popstate", show);
show();
