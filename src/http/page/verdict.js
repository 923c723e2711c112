// One workload's verdict. It is a dialog, so it stands still while the tables behind it change.

import { pathOf, shortened } from "./cgroups.js";
import { $, el, fill } from "./elements.js";
import { openerAt } from "./openers.js";
import { split, stacked } from "./time.js";

/** @import {Cause, Verdict, Verdicts} from "./api.js" */

/** @type {Verdicts | null} */
let latest = null;
/** @type {ReturnType<typeof openerAt>} */
let opened;

/** For the exporter, which would leave it out once it leads in no table. */
export const openedWorkload = () => opened?.id;

/** @param {Cause} cause */
export const size = ({ share, seconds }) => `${Math.round(100 * share)}% lost, ${seconds.toFixed(2)} s`;

/** @param {string[]} sentences */
export const listed = (sentences) => sentences.length > 0 && el("ul.sentences", ...sentences.map((sentence) => el("li", sentence)));

/** @param {Cause} cause */
const causeBox = (cause) =>
  el("div.cause", el("h3", `${cause.kind}: ${size(cause)}`), listed(cause.evidence), el("p", el("strong", "Remedy: "), cause.remedy));

/** @param {Verdict} verdict @param {Verdicts} verdicts */
function draw(verdict, { parts, seconds }) {
  const { name, summary, bar, allowance, causes, notes, next, not_seen } = verdict;
  const rest = bar.complete ? "What is blank is sleep." : "What is hatched is sleep, or is not counted.";
  fill($("verdict-name"), shortened(name), pathOf(verdict));
  fill(
    $("verdict-body"),
    el("p.first-line", summary),
    stacked(parts, bar),
    el("ul.legend", ...split(parts, bar)),
    el("small", `Over ${seconds.toFixed(1)} s. ${rest}`, allowance && ` CPU ${allowance}.`),
    ...causes.map(causeBox),
    listed(notes),
    next && el("p", el("strong", "Next: "), next),
    not_seen.length > 0 && el("div.note", el("h3", "Not seen"), listed(not_seen)),
  );
}

/** @param {Verdicts | null} verdicts @param {string} [asked] The workload that was open when they were asked for. */
export function showVerdict(verdicts, asked) {
  latest = verdicts;
  if (!opened) return;
  const verdict = verdicts?.workloads[opened.id];
  if (verdicts && !verdict && asked !== opened.id) return;
  const isDrawn = $("verdict-body").hasChildNodes();
  // What has ended would soon pass for asleep.
  if (verdicts && verdict && !(verdict.ended && isDrawn)) draw(verdict, verdicts);
  const state = !verdicts ? "Measuring." : !verdict ? "It has ended, or is not counted." : verdict.ended && "It has ended.";
  fill($("verdict-state"), state, state && $("verdict-body").hasChildNodes() && " This was its last verdict.");
}

export function startVerdicts() {
  const dialog = /** @type {HTMLDialogElement} */ ($("verdict"));
  document.addEventListener("click", ({ target }) => {
    const opener = openerAt(target);
    if (!opener) return;
    opened = opener;
    fill($("verdict-name"), opener.name);
    fill($("verdict-body"));
    showVerdict(latest, opener.id);
    dialog.showModal();
  });
  dialog.addEventListener("close", () => {
    // The event comes late, and another may be open by then.
    if (dialog.open) return;
    opened?.refocus();
    opened = undefined;
  });
}
