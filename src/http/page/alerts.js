// What is wrong. It stays at the top of the window, however far the page is scrolled.

import { $, el, fill } from "./elements.js";
import { whole } from "./figures.js";

/** @type {Set<string>} The kinds of problem whose cause the reader has folded away. */
const folded = new Set();

/** @param {import("./api.js").Reading} reading */
function problemsOf({ reload_errors, otlp, cgroups, cgroups_error, cgroups_drop_reason }) {
  const problems = [
    ...Object.entries(reload_errors).map(([file, cause]) => ({ kind: `${file} ${cause}`, title: `${file} is saved but not in use.`, cause })),
    { kind: "cgroups", title: "No cgroup is counted.", cause: cgroups_error },
    { kind: "otlp", title: "The last OTLP push failed.", cause: otlp?.error },
    { kind: "otlp warning", title: "The last OTLP push has a warning.", cause: otlp?.warning },
    { kind: "dropped", title: `Dropped cgroups: ${whole(cgroups?.dropped ?? 0)}.`, cause: cgroups_drop_reason !== cgroups_error && cgroups_drop_reason },
  ];
  return problems.filter(({ cause }) => cause);
}

/** @param {import("./api.js").Reading} reading */
export function showProblems(reading) {
  for (const shown of $("problems").querySelectorAll("details")) folded[shown.open ? "delete" : "add"](String(shown.dataset.kind));
  const alerts = problemsOf(reading).map(({ kind, title, cause }) => {
    const alert = Object.assign(el("details.alert", el("summary", title), cause), { open: !folded.has(kind) });
    alert.dataset.kind = kind;
    return alert;
  });
  fill($("problems"), ...alerts);
}

/** Says why the figures are old, and dims them; without a `cause`, they are live. @param {string} [cause] */
export function showLost(cause) {
  $("lost").hidden = !cause;
  fill($("lost"), cause && el("strong", cause), cause && " Any figures below are old. Trying again.");
}

/** @param {number} [seconds] Between two requests, while a rate limit makes that longer than usual. */
export function showSlowPace(seconds) {
  fill($("pace"), seconds !== undefined && `A rate limit has refused a request, so the page now asks every ${Math.round(seconds)} s.`);
}
