// The section of each cgroup's time: a bar, and a figure for each of its parts.

import { remainder, workload } from "./cgroups.js";
import { $, el, fill, table, titled } from "./elements.js";
import { whole } from "./figures.js";

/** @import {Cgroups, TimeBar, TimePart} from "./api.js" */

/** @param {number} share */
function percent(share) {
  if (share === 0) return "0%";
  return share < 0.00005 ? "<0.01%" : `${(100 * share).toFixed(share < 0.01 ? 2 : share < 1 ? 1 : 0)}%`;
}

/** Its letter tells it from the others without colour. @param {TimePart} part */
const mark = ({ name }) => el(`span.mark.time-${name}`, el("span", name[0].toUpperCase()));

/** @param {TimePart[]} parts */
export const legend = (parts) => parts.map((part) => el("li", mark(part), part.title));

/** @param {TimePart} part */
const heading = (part) => titled(el("div", part.title, Object.assign(mark(part), { ariaHidden: "true" })), part.meaning);

/** The split in words, which is legible however little time there is. @param {TimePart[]} parts @param {TimeBar} bar */
function description(parts, { shares, complete }) {
  const words = parts.flatMap(({ title }, i) => (shares[i] ? [`${title} ${percent(shares[i])}`] : []));
  if (words.length === 0) return complete ? "Asleep" : "Asleep, or in a part that is not counted";
  return `Of its time ${complete ? "awake" : "that is counted"}: ${words.join(", ")}`;
}

/** @param {TimePart[]} parts @param {TimeBar} bar */
export function stacked(parts, bar) {
  const marks = parts.map((part, i) => {
    const [node, rate] = [mark(part), bar.rates[i]];
    node.style.setProperty("--width", `${((100 * (rate ?? 0)) / bar.scale).toFixed(2)}%`);
    return rate ? node : null;
  });
  const text = description(parts, bar);
  return Object.assign(titled(el(bar.complete ? "div.time-bar" : "div.time-bar.incomplete", ...marks), text), { role: "img", ariaLabel: text });
}

/** A legend that gives each part's share of the time that was counted. @param {TimePart[]} parts @param {TimeBar} bar */
export function split(parts, { shares }) {
  return parts.flatMap((part, i) => (shares[i] ? [titled(el("li", mark(part), `${part.title} ${percent(shares[i])}`), part.meaning)] : []));
}

/** @param {Cgroups | undefined} scope */
export function showTime(scope) {
  $("time").hidden = !scope?.time;
  if (!scope?.time) return;
  const { all, cgroups, time: { parts, counted, most, unattributed } } = scope;
  const shown = [...parts.entries()].filter(([, { name }]) => counted.includes(name));
  /** @param {number | null} rate */
  const figure = (rate) => el(rate ? "span" : "span.absent", rate === null ? "not counted" : percent(rate));
  /** @param {TimeBar} bar @param {string} [allowance] */
  const cells = (bar, allowance) => [
    [stacked(parts, bar), allowance && el("small.name", `CPU ${allowance}`)],
    ...shown.map(([i]) => figure(bar.rates[i])),
  ];
  const rows = most.map(([number, bar]) => [workload(cgroups[number]), ...cells(bar, cgroups[number].allowance)]);
  if (unattributed) rows.push([remainder(), ...cells(unattributed)]);
  fill($("time-parts"), table(["Cgroup", "Time", ...shown.map(([, part]) => heading(part))], rows, 2));
  fill($("time-legend"), ...legend(shown.map(([, part]) => part)));
  const lacking = parts.filter(({ name }) => !counted.includes(name)).map(({ title }) => title.toLowerCase());
  const bars = [...most.map(([, bar]) => bar), ...(unattributed ? [unattributed] : [])];
  const sentences = [
    rows.length === 0 ? "There are no rates yet." : "100% is one thread's time. A full bar is that, or all the time of a cgroup that has more.",
    bars.some(({ complete }) => complete) && "What is blank is sleep.",
    bars.some(({ complete }) => !complete) && "What is hatched is sleep, or is not counted.",
    lacking.length > 0 && `Not counted: ${lacking.join(", ")}. The events of set: time count them.`,
    most.length > 0 && all > most.length && `The ${most.length} with most time, of ${whole(all)}.`,
  ];
  fill($("time-note"), sentences.filter(Boolean).join(" "));
}
