// The first section: the workloads that are held back, the worst first.

import { opener, workload } from "./cgroups.js";
import { $, el, fill } from "./elements.js";
import { whole } from "./figures.js";
import { legend, stacked } from "./time.js";
import { listed, size } from "./verdict.js";

/** @import {Verdicts} from "./api.js" */

/** @param {Verdicts["counts"]} counts */
const cleared = ({ running = 0, asleep = 0 }) => running + asleep;

/** What stands in the place of an empty list. @param {Verdicts} verdicts */
function insteadOfList({ counts, refusal }) {
  if (cleared(counts) > 0) return counts.unknown ? "No workload that can be judged is held back." : "No workload is held back.";
  return counts.unknown ? "Cannot tell whether a workload is held back." : `Cannot tell: ${refusal ?? "no workload is counted"}.`;
}

/** The reasons why some have no verdict, and what to turn on if none is cleared. @param {Verdicts} verdicts */
function doubts({ unknown, workloads, counts }) {
  if (!counts.unknown) return [];
  const examples = unknown.map((id) => workloads[id]);
  const lead = counts.unknown === 1 ? "1 workload has no verdict:" : `${whole(counts.unknown)} workloads have no verdict, such as:`;
  return [
    el("p", lead),
    ...examples.map((example) => el("p", opener(example), `: ${example.summary}`)),
    cleared(counts) === 0 && listed(examples[0].not_seen),
  ];
}

/** @param {Verdicts | null} verdicts */
export function showHeldBack(verdicts) {
  const [worst, parts] = [verdicts?.held_back.map((id) => verdicts.workloads[id]) ?? [], verdicts?.parts ?? []];
  const entries = worst.map((one) => el("li", workload(one), el("div", el("strong", one.summary), el("small", size(one.causes[0]))), stacked(parts, one.bar)));
  const more = (verdicts?.counts["held-back"] ?? 0) - worst.length;
  const sentences = [
    more > 0 && `${whole(more)} more ${more === 1 ? "is" : "are"} held back.`,
    worst.length > 0 && "A loss is a share of the time in which the workload wanted to work. A name opens the evidence and the remedy.",
  ];
  fill($("held-back-span"), verdicts && `over the last ${verdicts.seconds.toFixed(1)} s`);
  fill($("held-back-state"), verdicts ? worst.length === 0 && insteadOfList(verdicts) : "Measuring. A verdict needs a second reading.");
  fill($("held-back-list"), ...entries);
  fill($("held-back-legend"), ...legend(parts.filter((_, i) => worst.some(({ bar }) => bar.rates[i]))));
  fill($("held-back-note"), sentences.filter(Boolean).join(" "));
  fill($("held-back-doubts"), ...(verdicts ? doubts(verdicts) : []));
}
