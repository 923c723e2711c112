// Decides when to ask for the next reading, and says when none comes.

import { showLost, showSlowPace } from "./alerts.js";
import { Refusal, messageOf } from "./api.js";

const POLL_MS = 2000;
/** After this long without an answer, the figures are marked as old. */
const LATE_MS = 2000;
const LONGEST_BACK_OFF_MS = 60000;
/** Each answer shortens a longer pause by this factor, so a limit is seldom hit again. */
const RECOVERY = 0.9;
/** Each try makes the exporter check a slow hash. */
const PASSWORD_RETRY_MS = 15000;

let pause = POLL_MS;
/** Whether the last request has brought a reading. */
let isLive = false;

/** @returns How long to wait before the next request. */
function afterAnswer() {
  isLive = true;
  showLost();
  pause = Math.max(POLL_MS, RECOVERY * pause);
  return pause;
}

/** @param {unknown} error @returns How long to wait before the next request. */
function afterFailure(error) {
  const refusal = error instanceof Refusal ? error : undefined;
  const isLimited = refusal?.status === 429;
  // After one refusal, the figures are only as old as the slower pace makes them.
  showLost(isLimited && isLive ? undefined : messageOf(error));
  isLive = false;
  if (isLimited) pause = Math.max(refusal.retryAfterMs, Math.min(2 * pause, LONGEST_BACK_OFF_MS));
  return refusal?.status === 401 ? PASSWORD_RETRY_MS : pause;
}

const markAsLate = () => showLost("The exporter does not answer.");

/** Calls `update` again and again while the tab is visible, one call at a time. @param {() => Promise<void>} update */
export function keepPolling(update) {
  let isAsleep = true;
  async function poll() {
    isAsleep = document.hidden;
    if (isAsleep) return;
    const late = setTimeout(markAsLate, LATE_MS);
    const wait = await update().then(afterAnswer, afterFailure);
    clearTimeout(late);
    showSlowPace(pause > POLL_MS ? pause / 1000 : undefined);
    setTimeout(poll, wait);
  }
  document.addEventListener("visibilitychange", () => isAsleep && poll());
  poll();
}
