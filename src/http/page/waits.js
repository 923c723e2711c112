// The section of the cgroups that wait for a CPU, and of the neighbours that had it.

import { shortened, workload } from "./cgroups.js";
import { $, el, fill, table } from "./elements.js";
import { bar, figure, highest, ratioFigure, whole } from "./figures.js";

/** @param {import("./api.js").Line} cgroup */
const longestWait = ({ longest_wait }) => longest_wait && el("small", `longest ${longest_wait}`);

/** @param {import("./api.js").Cgroups | undefined} scope */
export function showWaits(scope) {
  $("waits").hidden = !scope?.waiting;
  if (!scope?.waiting) return;
  const { events, counted, cgroups, waiting: { event: column, all, longest } } = scope;
  const [event, top] = [events[column], highest(longest.map(([number]) => cgroups[number].rates[column]))];
  const ratios = [...scope.ratios.entries()].filter(([, { name, part_of }]) => name === "wait" || part_of === "wait");
  const hasPairs = counted.some((column) => events[column].name === "run_queue_wait_others_seconds");
  const rows = longest.map(([number, neighbours]) => [
    workload(cgroups[number]),
    [bar(cgroups[number].rates[column], top), figure(cgroups[number].rates[column], event), longestWait(cgroups[number])],
    ...ratios.map(([i, ratio]) => ratioFigure(ratio, cgroups[number].ratios[i])),
    ...(hasPairs ? [neighbours.map(([name, rate]) => el("div.name.neighbour", el("span", shortened(name)), " ", figure(rate, event)))] : []),
  ]);
  const waited = event.name === "run_queue_wait_seconds" ? "Waited" : event.name;
  fill($("wait-rates"), table(["Cgroup", waited, ...ratios.map(([, { title }]) => title), ...(hasPairs ? ["Behind whom"] : [])], rows, 1));
  const sentences = [
    rows.length === 0 && (all === null ? "There are no rates yet." : "No cgroup has waited."),
    all !== null && all > rows.length && `The ${rows.length} that waited longest, of ${whole(all)}.`,
    rows.length > 0 && ratios.length > 0 && "A percentage is of the time in which the cgroup wanted a CPU.",
  ];
  fill($("wait-note"), sentences.filter(Boolean).join(" "));
}
