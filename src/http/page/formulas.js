// Works out a ratio. The exporter defines them, and sends each scope's with every reading.

/**
 * @import {Ratio, Step} from "./api.js"
 * @import {Series} from "./rates.js"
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
