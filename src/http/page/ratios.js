// Ratios on the status page. The exporter defines them, and sends each scope's with every reading.

import { el, shaded, table, titled } from "./elements.js";

/**
 * @typedef {number | string | {event: number}} Step A number, an operator, or an index into the ratio's `events`.
 * @typedef {{name: string, title: string, meaning: string | null, unit: string, formula: string, events: number[],
 *   steps: Step[], part_of: string | null, topdown: boolean, workloads_only: boolean, uneven: boolean}} Ratio
 * @typedef {import("./page.js").Series} Series
 */

/** A row with one of these labels has the counts of one kind of core. */
const LABELS_OF_ONE_CORE = ["cpu", "core", "core_type"];

/** @type {Record<string, (a: number, b: number) => number>} */
const OPERATORS = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (b === 0 ? NaN : a / b),
  min: Math.min,
  max: Math.max,
};

/** @param {Step[]} steps In postfix order. @param {number[]} rates */
function evaluate(steps, rates) {
  /** @type {number[]} */
  const stack = [];
  for (const step of steps) {
    if (typeof step === "string") {
      const [a, b] = stack.splice(-2);
      stack.push(OPERATORS[step](a, b));
    } else {
      stack.push(typeof step === "number" ? step : rates[step.event]);
    }
  }
  return stack[0];
}

/**
 * The ratio of the sums of those rows that have all its events, so that both sides cover the same work.
 * @param {Ratio} ratio
 * @param {Series[]} rows
 */
export function valueOf({ events, steps, workloads_only, uneven }, rows) {
  /** @param {Series} row */
  const isUsable = ({ labels, rates }) =>
    events.every((column) => typeof rates[column] === "number") &&
    !(workloads_only && labels.cgroup === "/") &&
    (!uneven || LABELS_OF_ONE_CORE.some((name) => name in labels));
  const usable = rows.filter(isUsable);
  const sums = events.map((column) => usable.reduce((sum, { rates }) => sum + Number(rates[column]), 0));
  const value = evaluate(steps, sums);
  // Adding 0 turns -0 into 0.
  return usable.length > 0 && Number.isFinite(value) ? value + 0 : null;
}

const compact = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3, useGrouping: false });

/** @param {number} value */
function digits(value) {
  const size = Math.abs(value);
  return size === 0 ? "0" : size < 1e-4 || size >= 1e6 ? value.toExponential(2) : compact.format(value);
}

/** @param {Ratio} ratio @param {number | null} value */
export function ratioFigure({ unit }, value) {
  if (value === null) return el("span.absent", "–");
  if (unit === "share") return el("span", `${digits(100 * value)}%`);
  return el("span", unit === "hertz" ? `${digits(value / 1e9)} GHz` : digits(value));
}

/** A line for each ratio, with a part indented under its whole. @param {Ratio[]} ratios @param {Series[]} rows */
export function ratioTable(ratios, rows) {
  const lines = ratios.map((ratio) => {
    const value = valueOf(ratio, rows);
    const isPart = ratios.some(({ name }) => name === ratio.part_of);
    const bar = ratio.unit === "share" && value !== null && shaded(el("span.bar"), value, 1);
    return [
      el(isPart ? "div.part" : "div", ratio.title),
      [bar, ratioFigure(ratio, value)],
      titled(el(ratio.meaning ? "div.note" : "div.prose.note", ratio.meaning ?? ratio.formula), `${ratio.name} = ${ratio.formula}`),
    ];
  });
  return table(["Ratio", "Value", "Meaning"], lines);
}
