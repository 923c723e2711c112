// Builds the status page's elements. Text from the exporter enters the document through `el` and `fill` alone.

/** @typedef {Node | string | null | undefined | false} Child */

/** Spells out control and direction characters, which would hide or reorder text. @param {string} text */
const printable = (text) =>
  text.replace(/(?!\n)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

/** @param {Child[]} children */
const nodes = (children) =>
  children.flatMap((child) => (child ? [typeof child === "string" ? new Text(printable(child)) : child] : []));

/** @param {string} selector A tag, and classes after dots. @param {Child[]} children */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length > 0) node.className = classes.join(" ");
  node.append(...nodes(children));
  return node;
}

/** @param {string} tag @param {Record<string, string>} attributes */
export function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Keeps what has not changed, and with it the reader's selection. @param {Node} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const [old, fresh] = [[...parent.childNodes], nodes(children)];
  fresh.forEach((node, i) => {
    if (!old[i]) parent.appendChild(node);
    else if (old[i].isEqualNode(node)) return;
    else if (old[i].cloneNode().isEqualNode(node.cloneNode())) fill(old[i], ...node.childNodes);
    else old[i].replaceWith(node);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

/** @param {string} id */
export const $ = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const control = (id) => /** @type {HTMLSelectElement | HTMLInputElement} */ ($(id));

/** @param {HTMLElement} node @param {string} title */
export const titled = (node, title) => Object.assign(node, { title: printable(title) });

/** @param {string} text @param {string} tag */
export const prose = (text, tag = "div") => titled(el(`${tag}.prose`, text), text);

/** @param {HTMLElement} node @param {number} part @param {number} whole */
export function shaded(node, part, whole) {
  node.style.setProperty("--share", `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`);
  return node;
}

/**
 * @param {Child[]} titles
 * @param {(Child | Child[])[][]} rows
 * @param {number} firstNumber The first of the columns that are aligned right.
 */
export function table(titles, rows, firstNumber = Infinity) {
  /** @param {string} tag @param {(Child | Child[])[]} cells */
  const tr = (tag, cells) => el("tr", ...cells.map((cell, i) => el(i < firstNumber ? tag : `${tag}.number`, ...[cell].flat())));
  return rows.length > 0 && el("table", el("thead", tr("th", titles)), el("tbody", ...rows.map((row) => tr("td", row))));
}

/** @param {string} term @param {Child} value @param {Child} [detail] */
export const fact = (term, value, detail) => value && el("div", el("dt", term), el("dd", value, detail && el("small", detail)));

/** For the items that share a row. @template T @param {Iterable<T>} items @param {(item: T) => string} key */
export function grouped(items, key) {
  /** @type {Map<string, T[]>} */
  const groups = new Map();
  for (const item of items) groups.set(key(item), [...(groups.get(key(item)) ?? []), item]);
  return groups;
}
