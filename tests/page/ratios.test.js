// The page must show the same ratios as `stat` and the recording rules.

import assert from "node:assert/strict";
import fs from "node:fs";
import { cells, eventually, loadPaused } from "./harness.js";
import { deriveFrom } from "./replay.js";
import { HOSTILE, PHONE, overflow, scenario } from "./scenario.js";

/** @import {Page} from "playwright-core" */

/**
 * @typedef {Record<string, number>} Figures
 * @typedef {{name: string, labels: Record<string, string>, rates: Figures, partial: string[], ratios: Figures, ratios_of_workloads: Figures}} Case
 * @type {Case[]} The tests of `stat` and of the recording rules read these too.
 */
const CASES = JSON.parse(fs.readFileSync("cases.json", "utf8"));

/** A software event can have any name, so the real exporter sends the ratios of hardware. @param {string[]} names */
const eventsNamed = (names) => names.map((name) => ({ event: "page-faults", name }));

/**
 * Shows the page two readings of the real exporter, with the counts of a case in place of its own.
 * @param {Page} page
 * @param {Pick<Case, "labels" | "rates" | "partial">} known
 * @returns {Promise<import("./replay.js").Scope[]>}
 */
async function showCase(page, { labels, rates, partial }) {
  const json = await eventually(async () => {
    /** @type {import("./replay.js").Status} */
    const reading = await (await page.request.get("/api/v1/status")).json();
    assert.deepEqual(reading.scopes[0].events.map(({ name }) => name), Object.keys(rates));
    return reading;
  });
  json.scopes = json.scopes.filter(({ scope }) => scope !== "uncore");
  /** @param {number} age */
  const advance = (age) => {
    json.uptime = age;
    const counts = Object.values(rates).map((rate) => rate * age);
    for (const scope of json.scopes) {
      /** @type {Record<string, string>[]} */
      const places = scope.scope === "host" ? [{}] : [{ cgroup: "/job" }, { cgroup: "/" }];
      scope.rows = places.map((place) => ({ labels: { ...labels, ...place }, since: 0, ended: false, counts, coverage: [] }));
      scope.unattributed = [];
      // No software event is ever partial.
      for (const ratio of scope.ratios) ratio.uneven = new Set(ratio.events.map((i) => partial.includes(scope.events[i].name))).size > 1;
    }
  };
  advance(8);
  await deriveFrom(page, () => json);
  const poll = await loadPaused(page);
  advance(12);
  await poll();
  return json.scopes;
}

/** @param {string} shown Such as `1.25`, `37.0%` or `3.20 GHz`. */
const parseRatio = (shown) => Number((parseFloat(shown) * (shown.endsWith("%") ? 0.01 : shown.endsWith("GHz") ? 1e9 : 1)).toPrecision(9));

for (const known of CASES) {
  scenario(`ratios: ${known.name}`, { config: { events: eventsNamed(Object.keys(known.rates)) } }, async (page) => {
    const ratios = (await showCase(page, known)).flatMap((scope) => scope.ratios);
    const ofWorkload = { ...known.ratios, ...known.ratios_of_workloads };
    for (const [subject, expected] of Object.entries({ "host": known.ratios, "/": known.ratios, "/job": ofWorkload })) {
      await page.selectOption("#ratio-subject", subject);
      const shown = (await cells(page, "ratio-table")).filter(([, value]) => value !== "–");
      const named = shown.map(([title, value]) => [ratios.find((ratio) => ratio.title === title)?.name, value]);
      assert.deepEqual(named.map(([name]) => name).sort(), Object.keys(expected).sort(), subject);
      // The page shows three digits.
      for (const [name, value] of named) {
        assert.equal(parseRatio(String(value)), Number(expected[String(name)].toPrecision(3)), `${name} of ${subject}`);
      }
    }
  });
}

scenario("level 2 is under its level 1, on a phone", { config: { events: eventsNamed(Object.keys(CASES[0].rates)) }, tab: PHONE }, async (page) => {
  await showCase(page, CASES[0]);
  const lines = (await cells(page, "ratio-table")).map(([title, value]) => `${title} ${value}`).join(", ");
  assert.match(lines, /Back-end bound 49.0%, Memory bound 37.0%, Core bound 12.0%, SMT contention 6.00%/);
  assert.equal(await page.locator("#ratio-table .part").count(), 8);
  const columns = await page.locator("#cgroup-rates th").allInnerTexts();
  assert(columns.includes("Back-end bound") && !columns.some((title) => /memory.bound/i.test(title)), String(columns));
  assert.equal(await overflow(page), 0);
});

const OWN = { config: { events: eventsNamed(["a", "b"]), ratios: { net: "max(a, b) - 3 * b", per_second: "a", none: "min(1, a / (b - b))" } } };
scenario("the user's ratios are shown, as text", OWN, async (page) => {
  const [host] = await showCase(page, { labels: {}, rates: { a: 10, b: 4 }, partial: [] });
  assert.deepEqual(await cells(page, "ratio-table"), [
    ["net", "-2.00", "max(a, b) - 3 * b"], ["per_second", "10.0", "a"], ["none", "–", "min(1, a / (b - b))"],
  ]);
  Object.assign(host.ratios[0], { title: HOSTILE[0], formula: HOSTILE[1] });
  await loadPaused(page);
  assert.deepEqual((await cells(page, "ratio-table"))[0], [HOSTILE[0], "–", HOSTILE[1]]);
  assert.equal(await page.locator("body script, img").count(), 0);
});
