// A cell for each CPU. The pointer, a tap or the arrow keys choose the one whose figure is spelt out.

import { $, el, fill, shaded, titled } from "./elements.js";

/** @typedef {{short: string, text: string, rate: import("./api.js").Rate}} Cell */

/** One stop for the Tab key, however many CPUs there are. */
const list = Object.assign(el("ul.heat"), { role: "listbox", tabIndex: 0, ariaLabel: "Rate of each CPU" });
const readout = Object.assign(el("p"), { id: "heat-readout" });
$("heat").append(list, readout);

/** @type {Cell[]} */
let cells = [];
let top = 0;
/** @type {number | undefined} Until the reader chooses, the busiest is spelt out. */
let picked;

const chosen = () => Math.min(cells.length - 1, picked ?? Math.max(0, cells.findIndex(({ rate }) => rate === top)));

function draw() {
  const index = chosen();
  const items = cells.map(({ short, text, rate }, i) => {
    const item = titled(typeof rate === "number" ? shaded(el("li", short), rate, top) : el("li.absent", short), text);
    return Object.assign(item, { id: `heat-${i}`, role: "option", ariaLabel: text, ariaSelected: String(i === index) });
  });
  fill(list, ...items);
  list.setAttribute("aria-activedescendant", `heat-${index}`);
  fill(readout, el("strong", cells[index]?.text), el("span.note", " · Tap a cell, or use the arrow keys"));
}

/** @param {number} index */
function pick(index) {
  if (index < 0 || index >= cells.length) return;
  picked = index;
  draw();
}

list.addEventListener("click", ({ target }) => pick([...list.children].findIndex((item) => item === target)));
list.addEventListener("keydown", (event) => {
  const [index, columns] = [chosen(), getComputedStyle(list).gridTemplateColumns.split(" ").length];
  /** @type {Record<string, number>} */
  const moves = { ArrowLeft: index - 1, ArrowRight: index + 1, ArrowUp: index - columns, ArrowDown: index + columns, Home: 0, End: cells.length - 1 };
  if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  pick(moves[event.key]);
  list.children[chosen()]?.scrollIntoView({ block: "nearest" });
});

/** @param {Cell[]} fresh @param {number} highest The rate of the hottest colour. */
export function showHeatMap(fresh, highest) {
  if (fresh.length !== cells.length) picked = undefined;
  [cells, top] = [fresh, highest];
  draw();
}
