// What the report and the leaderboard share. A page's scripts are joined into one module.

const byId = (id) => document.getElementById(id);
const pluralize = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Builds an element. Strings become text nodes, so a record's text is never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return bytes;
}

/** Undoes `packed` of theme.py. */
function unpacked(base64) {
  return new Response(new Blob([decoded(base64)]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** Says, above a table that scrolls, how many of its columns are out of sight on each side. */
function watchColumns(box) {
  const sides = [element("span"), element("span")];
  const hint = element("p", { className: "more-columns", hidden: true, ariaHidden: "true" }, sides);
  box.before(hint);
  box.onscroll = () => {
    const { cells } = box.querySelector("tbody tr") ?? box.querySelector("tr");
    const [first, ...others] = [...cells].map((cell) => cell.getBoundingClientRect());
    const { right } = box.getBoundingClientRect();
    const before = others.filter((cell) => cell.left < first.right - 2).length;
    const after = others.filter((cell) => cell.right > right + 2).length;
    hint.hidden = box.scrollWidth <= box.clientWidth + 2;
    sides[0].textContent = before ? `← ${pluralize(before, "more column")}` : "";
    sides[1].textContent = after ? `${pluralize(after, "more column")} →` : "";
    // The first column stays in place, and must not cover a cell that is scrolled to.
    box.style.scrollPaddingLeft = `${first.width}px`;
  };
  new ResizeObserver(box.onscroll).observe(box);
}
