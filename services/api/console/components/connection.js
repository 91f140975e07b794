// Says when the page has stopped following the server, and how old its figures are.

import { ConnectionError } from "../lib/api.js";
import { ago } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { polls } from "../lib/resource.js";
import { useClock } from "./loaded.js";

/** A request that takes longer is reported, though it may still be answered. */
const SLOW_MS = 5000;
/** Figures get this old without a failure only while the tab is hidden or the computer sleeps. */
const OLD_MS = 30_000;

/**
 * @typedef {object} Trouble
 * @property {string} reason
 * @property {"failing" | "warning"} severity a warning if only some of the page is affected, or only for a moment
 * @property {number} receivedAt when the oldest of the affected figures came; Infinity if there are none
 */

/**
 * @param {number} now
 * @returns {Trouble | undefined}
 */
function findTrouble(now) {
  const all = [...polls];
  /** @type {(affected: typeof all) => number} */
  const oldest = (affected) => Math.min(...affected.map((poll) => poll.receivedAt ?? Infinity));

  const failure = all.find((poll) => poll.error instanceof ConnectionError)?.error;
  if (failure) return { reason: failure.message, severity: "failing", receivedAt: oldest(all) };

  const slow = all.filter((poll) => poll.sentAt && now - poll.sentAt > SLOW_MS);
  if (slow.length > 0) {
    const answersOthers = all.some((poll) => poll.receivedAt && now - poll.receivedAt < SLOW_MS);
    return answersOthers
      ? { reason: "The server is slow to answer.", severity: "warning", receivedAt: oldest(slow) }
      : { reason: "The server is not answering.", severity: "failing", receivedAt: oldest(all) };
  }

  const paused = all.filter((poll) => !poll.error && poll.receivedAt && now - poll.receivedAt > OLD_MS);
  if (paused.length > 0) return { reason: "This page was paused.", severity: "warning", receivedAt: oldest(paused) };
  return undefined;
}

/** @returns {Children} */
export function Banner() {
  const now = useClock();
  const trouble = findTrouble(now);
  if (!trouble) return null;
  const { reason, severity, receivedAt } = trouble;
  const figures = severity === "failing" ? "The figures" : "Some figures";
  // Only the reason is an alert, so that a screen reader does not announce each second.
  return h(
    "p",
    { class: `banner ${severity}` },
    h("b", { role: "alert" }, reason),
    Number.isFinite(receivedAt) && ` ${figures} below are from ${ago(Math.max(1, (now - receivedAt) / 1000))}.`,
    " The console keeps trying.",
  );
}

/** @returns {Children} */
export function Connection() {
  const severity = findTrouble(useClock())?.severity ?? "ok";
  const text = { ok: "Connected", warning: "Waiting", failing: "Not connected" }[severity];
  return h("span", { class: `connection dot ${severity}`, title: text }, h("span", null, text));
}
