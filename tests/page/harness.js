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

/** The route that the page polls. */
export const INTERVAL = /\/api\/v1\/interval\b/;
const PATIENCE_MS = 60000;
/** @param {string} pod @param {string} id Both are eight hexadecimal digits. */
export const containerPath = (pod, id) => `/kubepods/pod${pod.repeat(4)}/${id.repeat(8)}`;
/** The exporter knows it as `app` of the pod `shop/web`. */
export const CONTAINER = containerPath("7f3c9a1e", "4be1d09c");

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
  /** @type {(() => Promise<void>)[]} */
  #hogs = [];
  address = "127.0.0.1:0";
  /** @type {string[]} A command that runs the exporter. */
  launcher = [];

  /** @param {string[]} cgroups Made under a new root, which is all that the exporter sees. */
  constructor(cgroups) {
    const mount = fs.readFileSync("/proc/mounts", "utf8").match(/^\S+ (\S+) cgroup2 /m);
    assert(mount, "cgroup2 is not mounted");
    this.#root = fs.mkdtempSync(`${mount[1]}/pmu-page-`);
    cgroups.forEach((cgroup) => this.addCgroup(cgroup));
    fs.mkdirSync(`${this.#files}/logs`);
    this.nameContainer(CONTAINER, "shop", "web", "app");
  }

  get root() {
    return this.#root;
  }

  /** @param {string} cgroup */
  addCgroup(cgroup) {
    fs.mkdirSync(this.#root + cgroup, { recursive: true });
  }

  /** @param {string} cgroup */
  removeCgroup(cgroup) {
    return eventually(() => removeCgroup(this.#root + cgroup));
  }

  /** Makes the kubelet's link. @param {string} cgroup @param {string} namespace @param {string} pod @param {string} name */
  nameContainer(cgroup, namespace, pod, name) {
    const [uid, id] = cgroup.replace("/kubepods/pod", "").split("/");
    fs.symlinkSync(`../pods/${namespace}_${pod}_${uid}/${name}/0.log`, `${this.#files}/logs/${pod}_${namespace}_${name}-${id}.log`);
  }

  /** @param {NodeJS.Signals} signal */
  signal(signal) {
    this.#process?.kill(signal);
  }

  /** @param {object} config */
  configureWeb(config) {
    this.#replace("web", config);
  }

  /** @param {{cgroups?: object} & Record<string, unknown>} config */
  configure(config) {
    this.#replace("config", { min_read_interval: "0s", ...config, cgroups: { root: this.#root, ...config.cgroups } });
  }

  /** @param {string} file @param {object} content */
  #replace(file, content) {
    fs.writeFileSync(`${this.#files}/next`, JSON.stringify(content));
    fs.renameSync(`${this.#files}/next`, `${this.#files}/${file}`);
    this.signal("SIGHUP");
  }

  /** @param {string[]} flags */
  async start(...flags) {
    const paths = [`--config=${this.#files}/config`, `--path.container-logs=${this.#files}/logs`];
    if (fs.existsSync(`${this.#files}/web`)) paths.push(`--web.config.file=${this.#files}/web`);
    const [program, ...words] = [...this.launcher, String(process.env.PMU_EXPORTER)];
    // No OTEL_* variable may send a push elsewhere.
    const child = spawn(program, [...words, ...paths, `--web.listen-address=${this.address}`, ...flags], { env: {} });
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

  /** Burns a CPU until the function that it returns is called. All hogs have the same one. @param {string} cgroup */
  hog(cgroup) {
    const cpu = String(fs.readFileSync("/proc/self/status", "utf8").match(/^Cpus_allowed_list:\s*(\d+)/m)?.[1]);
    const child = spawn("taskset", ["-c", cpu, "./spin", "cpu", String(PATIENCE_MS), this.#root + cgroup]);
    const ended = once(child, "exit");
    const end = async () => void (child.kill() && (await ended));
    this.#hogs.push(end);
    return end;
  }

  async remove() {
    await Promise.all(this.#hogs.map((end) => end()));
    await this.stop();
    await this.removeCgroup("");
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

/** Runs in the page. Keeps the timers of the polling in `window.held`, by their functions' names. */
function holdTimers() {
  /** @type {Record<string, {run: () => unknown, delay: number}>} */
  const held = {};
  const [set, clear] = [setTimeout, clearTimeout];
  Object.assign(window, {
    held,
    setTimeout: (/** @type {() => unknown} */ run, /** @type {number} */ delay) => {
      if (!["poll", "markAsLate"].includes(run.name)) return set(run, delay);
      held[run.name] = { run, delay };
      return run.name;
    },
    clearTimeout: (/** @type {string | number} */ id) => (typeof id === "string" ? delete held[id] : clear(id)),
  });
  AbortSignal.timeout = () => new AbortController().signal;
}

/** Waits until the page has set this timer, and returns its delay. @param {Page} page @param {"poll" | "markAsLate"} name */
export const delayOf = (page, name) =>
  eventually(async () => Number((await page.evaluate((name) => Reflect.get(window, "held")[name]?.delay, name)) ?? assert.fail(`no ${name} is due`)));

/** Lets a timer run out, and waits until its work is done. @param {Page} page @param {"poll" | "markAsLate"} name */
export async function fire(page, name) {
  await page.evaluate((name) => {
    const held = Reflect.get(window, "held");
    const { run } = held[name];
    delete held[name];
    return run();
  }, name);
}

/**
 * Loads the page with its timers in the test's hands, so that no test races a poll.
 * @param {Page} page
 * @returns {Promise<() => Promise<void>>} Makes one poll, and waits until it is shown.
 */
export async function loadPaused(page, url = "/") {
  if (page.url() === "about:blank") await page.addInitScript(holdTimers);
  await page.goto(url);
  await delayOf(page, "poll");
  await page.locator("#cpu:visible, #lost:visible").first().waitFor();
  return () => fire(page, "poll");
}

/** The text of a table's body. @param {Page} page @param {string} id */
export const cells = (page, id) =>
  page.locator(`#${id} tbody tr`).evaluateAll((rows) =>
    rows.map((row) => [...row.querySelectorAll("td")].map((cell) => cell.innerText.trim())));
