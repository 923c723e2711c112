// A real exporter on loopback, real cgroups, and a browser that reports what it should not have done.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const PATIENCE_MS = 60000;
const POD_UID = "7f3c9a1e52b84d06a9c1e0b47d2f6853";
const CONTAINER_ID = "4be1d09c".repeat(8);
/** The exporter knows it as `app` of the pod `shop/web`. */
export const CONTAINER = `/kubepods/pod${POD_UID}/${CONTAINER_ID}`;

/** Repeats `check` until it does not throw. @template T @param {() => T | Promise<T>} check */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(50);
    }
  }
}

/** @param {string} directory */
function removeCgroup(directory) {
  for (const entry of fs.readdirSync(directory, { withFileTypes: true })) {
    if (entry.isDirectory()) removeCgroup(`${directory}/${entry.name}`);
  }
  fs.rmdirSync(directory);
}

export class Exporter {
  #files = fs.mkdtempSync(`${tmpdir()}/pmu-page-`);
  #root;
  /** @type {import("node:child_process").ChildProcess | undefined} */
  #process;
  address = "127.0.0.1:0";

  /** @param {string[]} cgroups Made under a new root, which is all that the exporter sees. */
  constructor(cgroups) {
    const mount = fs.readFileSync("/proc/mounts", "utf8").match(/^\S+ (\S+) cgroup2 /m);
    assert(mount, "cgroup2 is not mounted");
    this.#root = fs.mkdtempSync(`${mount[1]}/pmu-page-`);
    for (const cgroup of cgroups) fs.mkdirSync(this.#root + cgroup, { recursive: true });
    fs.mkdirSync(`${this.#files}/logs`);
    fs.symlinkSync(`../pods/shop_web_${POD_UID}/app/0.log`, `${this.#files}/logs/web_shop_app-${CONTAINER_ID}.log`);
  }

  /** @param {{cgroups?: object} & Record<string, unknown>} config */
  configure(config) {
    const whole = { min_read_interval: "0s", ...config, cgroups: { root: this.#root, ...config.cgroups } };
    fs.writeFileSync(`${this.#files}/next`, JSON.stringify(whole));
    fs.renameSync(`${this.#files}/next`, `${this.#files}/config`);
    this.#process?.kill("SIGHUP");
  }

  /** @param {string[]} flags */
  async start(...flags) {
    const paths = [`--config=${this.#files}/config`, `--path.container-logs=${this.#files}/logs`];
    // No OTEL_* variable may send a push elsewhere.
    const child = spawn(String(process.env.PMU_EXPORTER), [...paths, `--web.listen-address=${this.address}`, ...flags], { env: {} });
    this.#process = child;
    let log = "";
    child.stderr.on("data", (text) => (log += text));
    this.address = await eventually(() => log.match(/listening address=(\S+)\s/)?.[1] ?? assert.fail(log));
  }

  async stop() {
    const child = this.#process;
    this.#process = undefined;
    if (child?.kill("SIGKILL")) await once(child, "exit");
  }

  /** @param {"faults" | "cpu" | "pingpong"} work @param {number} amount @param {string} cgroup */
  spin(work, amount, cgroup) {
    return promisify(execFile)("./spin", [work, String(amount), this.#root + cgroup]);
  }

  async remove() {
    await this.stop();
    await eventually(() => removeCgroup(this.#root));
    fs.rmSync(this.#files, { recursive: true });
  }
}

export function launch() {
  const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
  const loopbackOnly = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: [...quiet, ...loopbackOnly, "--no-first-run", "--disable-lcd-text"] });
}

/**
 * A tab that gathers its console errors, dialogs and requests to other origins in `faults`.
 * @param {import("playwright-core").Browser} browser
 * @param {Exporter} exporter
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function openTab(browser, exporter, options) {
  const origin = `http://${exporter.address}`;
  const page = await browser.newPage({ baseURL: origin, ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => new URL(request.url()).origin !== origin && faults.push(request.url()));
  return { page, faults };
}

/**
 * Loads the page with its timer in the test's hands, so that no test races a poll.
 * @param {Page} page
 * @returns {Promise<() => Promise<void>>} Makes one poll, and waits until it is shown.
 */
export async function loadPaused(page, url = "/") {
  await page.addInitScript(() => {
    Object.assign(window, { setTimeout: (/** @type {() => void} */ due) => void Object.assign(window, { due }) });
  });
  const settled = () => eventually(async () => assert(await page.evaluate(() => Boolean(Reflect.get(window, "due"))), "no poll is due"));
  await page.goto(url);
  await settled();
  return async () => {
    await page.evaluate(() => {
      const due = Reflect.get(window, "due");
      Reflect.deleteProperty(window, "due");
      return due();
    });
  };
}

/** The text of a table's body. @param {Page} page @param {string} id */
export const cells = (page, id) =>
  page.locator(`#${id} tbody tr`).evaluateAll((rows) =>
    rows.map((row) => [...row.querySelectorAll("td")].map((cell) => cell.innerText.trim())));
