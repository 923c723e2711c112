// Spells rates and ratios for people.

import { el, shaded } from "./elements.js";

/** @import {Labels, PmuEvent, Rate, Ratio} from "./api.js" */

export const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const exactlyThreeDigits = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3, useGrouping: false });
/** @type {Labels} */
const PER_SECOND = { "": "/s", seconds: "s/s", bytes: "B/s", joules: "W" };

/** @param {Rate} rate @param {PmuEvent} event */
export function spell(rate, { unit, kind }) {
  if (rate === null) return "not counted";
  if (rate === "pending") return "…";
  const rounded = Number(rate.toPrecision(3));
  const power = unit === "seconds" ? 0 : Math.max(0, Math.min(5, Math.floor(Math.log10(rounded) / 3)));
  const digits = unit === "seconds" ? rate.toFixed(3) : threeDigits.format(rounded / 1000 ** power);
  const ending = PER_SECOND[unit] ?? `${unit}/s`;
  return `${digits} ${["", "k", "M", "G", "T", "P"][power]}${kind === "gauge" ? ending.replace(/\/s$/, "") : ending}`;
}

/** @param {Rate} rate @param {PmuEvent} event */
export const figure = (rate, event) => el(typeof rate === "number" ? "span" : "span.absent", spell(rate, event));

/** The end of a scale. @param {(Rate | undefined)[]} rates */
export const highest = (rates) => rates.filter((rate) => typeof rate === "number").reduce((a, b) => Math.max(a, b), 0);

/** @param {Rate} part @param {number} whole */
export const bar = (part, whole) => typeof part === "number" && shaded(el("span.bar"), part, whole);

/** @param {number} value */
function digits(value) {
  const size = Math.abs(value);
  return size === 0 ? "0" : size < 1e-4 || size >= 1e6 ? value.toExponential(2) : exactlyThreeDigits.format(value);
}

/** @param {Pick<Ratio, "unit">} ratio @param {number | null} value */
export function ratioFigure({ unit }, value) {
  if (value === null) return el("span.absent", "–");
  if (unit === "share") return el("span", `${digits(100 * value)}%`);
  return el("span", unit === "hertz" ? `${digits(value / 1e9)} GHz` : digits(value));
}

/** A column's title says that its event leaves some work out, or is a histogram's sum. @param {PmuEvent} event */
export const eventTitle = ({ name, kind, status }) => `${name}${kind === "histogram" ? " (sum)" : ""}${status === "partial" ? " (partial)" : ""}`;

/** @param {number} count */
export const whole = (count) => count.toLocaleString("en");
