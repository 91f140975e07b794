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
 * @param {number} now
 * @returns {{reason: string, receivedAt: number} | undefined} what is wrong, and when the oldest figures came
 */
function findTrouble(now) {
  const all = [...polls];
  const receivedAt = Math.min(...all.map((poll) => poll.receivedAt ?? Infinity));

  const failure = all.find((poll) => poll.error instanceof ConnectionError)?.error;
  if (failure) return { reason: failure.message, receivedAt };
  if (all.some((poll) => poll.sentAt && now - poll.sentAt > SLOW_MS)) {
    return { reason: "The server is not answering.", receivedAt };
  }
  if (all.some((poll) => !poll.error && poll.receivedAt && now - poll.receivedAt > OLD_MS)) {
    return { reason: "This page was paused.", receivedAt };
  }
  return undefined;
}

/** @returns {Children} */
export function Banner() {
  const now = useClock();
  const trouble = findTrouble(now);
  if (!trouble) return null;
  const age = Number.isFinite(trouble.receivedAt) && ago(Math.max(1, (now - trouble.receivedAt) / 1000));
  // Only the reason is an alert, so that a screen reader does not announce each second.
  return h(
    "p",
    { class: "banner" },
    h("b", { role: "alert" }, trouble.reason),
    age && ` The figures below are from ${age}.`,
    " The console keeps trying.",
  );
}

/** @returns {Children} */
export function Connection() {
  const trouble = findTrouble(useClock());
  const text = trouble ? "Not connected" : "Connected";
  return h("span", { class: `connection dot ${trouble ? "failing" : "ok"}`, title: text }, h("span", null, text));
}
