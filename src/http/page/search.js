// The search for events. The exporter does the matching, as `pmu-exporter events` does.

import { Refusal, get, messageOf } from "./api.js";
import { $, control, el, fill, prose, table } from "./elements.js";
import { whole } from "./figures.js";

/** @import {Found} from "./api.js" */

/** So that a word is one request, and not one for each letter. */
const TYPING_MS = 300;

/** @type {(Found & {query: string}) | undefined} What is shown. */
let shown;
let timer = 0;
let isBusy = false;

const typed = () => control("query").value.trim();

/** @param {Found} found */
function verdict({ total, available, hint }) {
  const matches = `${total === 1 ? "1 event matches" : `${whole(total)} events match`}, and this host can count ${whole(available)}`;
  return `${total === 0 ? "No listed event matches" : matches}${hint ? `; ${hint}` : "."}`;
}

function showResults() {
  const { events = [], total = 0 } = shown ?? {};
  const rows = events.map(({ name, aliases, code, description, available, reason }) => [
    el("div.name", el("code", name), el("small", [code, ...aliases].filter(Boolean).join(", "))),
    el(`span.status.${available ? "counting" : "unsupported"}`, available ? "yes" : "no"),
    [prose(description), reason && el("small.name", `Why not: ${reason}`)],
  ]);
  fill($("found"), shown && verdict(shown));
  fill($("results"), table(["Event", "Counts here", "Description"], rows));
  fill($("more"), `Show more (${whole(rows.length)} of ${whole(total)} are shown)`);
  $("more").hidden = rows.length >= total;
}

/** @param {number} delay @param {boolean} wantsMore */
function searchAfter(delay, wantsMore) {
  clearTimeout(timer);
  timer = window.setTimeout(() => search(wantsMore), delay);
}

/** @param {boolean} wantsMore Whether to add to what is shown. */
async function search(wantsMore) {
  if (isBusy) return;
  const query = typed();
  const earlier = wantsMore && shown?.query === query ? shown.events : [];
  isBusy = true;
  try {
    /** @type {Found | undefined} */
    const found = query ? await get(`search?${new URLSearchParams({ q: query, offset: String(earlier.length) })}`) : undefined;
    shown = found && { ...found, query, events: [...earlier, ...found.events] };
    showResults();
  } catch (error) {
    if (earlier.length === 0) shown = undefined;
    showResults();
    const wait = error instanceof Refusal ? error.retryAfterMs : 0;
    fill($("found"), `The search has failed. ${messageOf(error)} ${wait ? "It will be tried again." : "Type to try again."}`);
    if (wait) searchAfter(wait, wantsMore);
  }
  isBusy = false;
  if (query !== typed()) onInput();
}

function onInput() {
  fill($("found"), typed() && "Searching…");
  searchAfter(TYPING_MS, false);
}

export function startSearch() {
  $("query").addEventListener("input", onInput);
  $("more").addEventListener("click", () => search(true));
}
