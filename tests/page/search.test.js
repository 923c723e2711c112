// The search for events. tests/e2e/http.rs has what the exporter finds.

import assert from "node:assert/strict";
import { cells, loadPaused } from "./harness.js";
import { PHONE, overflow, scenario, text } from "./scenario.js";

/** @import {Page} from "playwright-core" */

/** Types, and returns the rows. @param {Page} page @param {string} query */
async function search(page, query) {
  await page.getByLabel("Search", { exact: true }).fill(query);
  await page.locator("#found", { hasText: /match|failed/ }).waitFor();
  return cells(page, "results");
}

scenario("the search says what this host counts, and shows every match", { tab: PHONE }, async (page) => {
  await loadPaused(page);
  const [[name, counts]] = await search(page, "page_faults");
  assert.deepEqual([name.split("\n")[0], counts], ["page-faults", "yes"]);
  await search(page, "<b>no such event");
  assert.deepEqual([await text(page, "#found"), await cells(page, "results")], ["No listed event matches.", []]);
  await search(page, "page-fualts");
  assert.match(await text(page, "#found"), /^No listed event matches; .*page-faults/);

  assert.equal((await search(page, "c")).length, 100);
  await page.getByRole("button", { name: "Show more" }).click();
  await page.locator("#results tbody tr").nth(100).waitFor();
  const names = (await cells(page, "results")).map(([name]) => name);
  assert.equal(new Set(names).size, names.length);
  assert.equal(await overflow(page), 0);
});

scenario("the search says why an event does not count", { launcher: ["./spin", "seccomp", "1"] }, async (page) => {
  await loadPaused(page);
  const [[name, counts, description]] = await search(page, "PAPI_TOT_INS");
  assert.deepEqual([name.split("\n")[0], counts], ["instructions", "no"]);
  assert.match(await text(page, "#found"), /this host can count 0/);
  assert.match(description, /Why not: .*(perf_event_open|PMU)/);
});

scenario("a search that a rate limit refuses is tried again", { expected: /429/ }, async (page) => {
  await loadPaused(page);
  await page.route("**/search?*", (route) => route.fulfill({ status: 429, headers: { "Retry-After": "1" } }), { times: 1 });
  await page.fill("#query", "major-faults");
  await page.locator("#results", { hasText: "major-faults" }).waitFor();
});
