// What is wrong with a table, and with the figures themselves. The overview and a table's page both say it.

import { ago, duration } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { quoteTable } from "../lib/query.js";
import { link } from "../lib/route.js";
import { BROWSER_ZONE, formatToSecond, secondsBetween } from "../lib/time.js";
import { Notice, prose } from "./basics.js";

/** The server reads the tables every few seconds. Older figures mean that its catalog or store is slow. */
const OLD_SECONDS = 15;

/**
 * @param {string | null} time
 * @param {string} now by the server's clock
 * @returns {Children} how long ago it was, with the time itself as a tooltip
 */
export function relativeTime(time, now) {
  if (!time) return h("span", { class: "soft" }, "–");
  return h("time", { dateTime: time, title: formatToSecond(time, BROWSER_ZONE) }, ago(secondsBetween(time, now)));
}

/**
 * @param {string} nextTry
 * @param {string} now
 * @returns {string}
 */
export function nextTryText(nextTry, now) {
  const seconds = secondsBetween(now, nextTry);
  return seconds >= 1 ? `Next try in ${duration(seconds)}.` : "Next try now.";
}

/**
 * @param {Api.TableHealth} table
 * @param {string} now
 * @returns {string | undefined} how long the oldest pending event has waited
 */
export function lagAge(table, now) {
  return table.pending_since ? duration(Math.max(1, secondsBetween(table.pending_since, now))) : undefined;
}

/**
 * @param {Api.TableHealth} table
 * @param {Api.Problem} problem
 * @param {string} now
 * @returns {Children}
 */
export function problemText({ table, failure }, { kind, message }, now) {
  if (kind === "job" && failure) {
    return [
      prose(message),
      h(
        "span",
        { class: "soft block" },
        "It began to fail ",
        relativeTime(failure.since, now),
        `. ${nextTryText(failure.next_try, now)}`,
      ),
    ];
  }
  if (kind === "rejects") {
    const query = `SELECT * FROM ${quoteTable(`${table}__rejects`)}`;
    return [prose(message), " ", h("a", { class: "block", href: link({ view: "sql", query }) }, "See the rejects")];
  }
  return prose(message);
}

/**
 * The server answers from memory, so a prompt reply may still hold old figures.
 * @param {Api.Overview} overview
 * @returns {Children}
 */
export function oldFiguresNotice({ now, as_of: asOf, error }) {
  const age = secondsBetween(asOf, now);
  if (!error && age < OLD_SECONDS) return null;
  return h(
    Notice,
    { severity: error ? "failing" : "warning" },
    h("b", null, `These figures are from ${ago(Math.max(1, age))}. `),
    error ? `The server cannot read them again: ${error}` : "The server's catalog or store is slow to answer.",
  );
}
