// What the test files share: one browser, an exporter for each test, and ways to read the page.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, before, test } from "node:test";
import { CONTAINER, Exporter, INTERVAL, cells, eventually, launch, openTab } from "./harness.js";

/**
 * @import {Page} from "playwright-core"
 * @import {TestContext} from "node:test"
 */

export const SERVICE = "/system.slice/load.service";
export const HOSTILE = ["/<script>", "/<img src=x onerror=alert(1)>", `/"'&amp;\\x2d`, `/${"w".repeat(255)}`];
const CONTROL = "/a\u001b[31m\u202eb";
export const CONFIG = {
  // No PMU has the last two, on any machine.
  events: ["task-clock", "page-faults", "context-switches", "absent_a/event=1/", "absent_b/event=1/"],
  cgroups: { include: [SERVICE, CONTAINER, "/*"], exclude: ["/system.slice", "/kubepods"] },
};
export const PHONE = { viewport: { width: 360, height: 740 } };

/** @type {import("playwright-core").Browser} */
let browser;
before(async () => void (browser = await launch()));
after(() => browser.close());

/**
 * An exporter and a tab of its own. The test fails if the tab has a fault that `expected` does not match.
 * @param {string} name
 * @param {{config?: object, web?: object, cgroups?: string[], launcher?: string[], flags?: string[], tab?: object, expected?: RegExp}} options
 * @param {(page: Page, exporter: Exporter, t: TestContext) => Promise<void>} body
 */
export function scenario(name, { config, web, cgroups, launcher = [], flags = [], tab, expected }, body) {
  test(name, async (t) => {
    const exporter = Object.assign(new Exporter(cgroups ?? [SERVICE, CONTAINER, CONTROL, ...HOSTILE]), { launcher });
    t.after(() => exporter.remove());
    exporter.configure({ ...CONFIG, ...config });
    if (web) exporter.configureWeb(web);
    await exporter.start(...flags);
    const { page, faults } = await openTab(browser, exporter, tab);
    try {
      await body(page, exporter, t);
    } finally {
      await page.close();
    }
    assert.deepEqual(faults.filter((fault) => !expected?.test(fault)), []);
  });
}

/** @param {Page} page @param {string} selector */
export const text = (page, selector) => page.locator(selector).innerText();

/** @param {Page} page @param {string} id @param {string} start */
export const row = async (page, id, start) =>
  (await cells(page, id)).find(([first]) => first.startsWith(start)) ?? assert.fail(`no row for ${start}`);

/** @param {Page} page */
export const overflow = (page) => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);

/** @param {string} shown Such as `1.2 k/s`. */
export function parseRate(shown) {
  const [, digits, prefix] = shown.match(/([\d.]+) ([kMG]?)\/s/) ?? assert.fail(`no rate in ${shown}`);
  return Number(digits) * 1000 ** ["", "k", "M", "G"].indexOf(prefix);
}

/** @param {number} actual @param {number} expected */
export function assertNear(actual, expected, tolerance = 0.05) {
  assert(Math.abs(actual / expected - 1) < tolerance, `${actual} is not near ${expected}`);
}

/** Polls, and returns the uptime of the reading. @param {Page} page @param {() => Promise<void>} poll */
export async function timed(page, poll) {
  const [response] = await Promise.all([page.waitForResponse(INTERVAL), poll()]);
  return Number((await response.json()).uptime);
}

/** Polls until the text matches. @param {Page} page @param {() => Promise<void>} poll @param {string} selector @param {RegExp} pattern */
export const pollUntil = (page, poll, selector, pattern) =>
  eventually(async () => assert.match(await poll().then(() => text(page, selector)), pattern));

/** A row's cells, by their columns' titles. @param {Page} page @param {string} id @param {string} start */
export async function record(page, id, start) {
  const [titles, values] = [await page.locator(`#${id} th`).allInnerTexts(), await row(page, id, start)];
  return Object.fromEntries(titles.map((title, i) => [title, values[i]]));
}

/** Serves on loopback until the test ends. @param {TestContext} t @param {import("node:http").RequestListener} answer */
export async function serve(t, answer) {
  const server = createServer(answer);
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}
