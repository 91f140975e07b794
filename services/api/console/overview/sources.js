// The overview's list of sources.

import { badge, prose, tableHead } from "../components/basics.js";
import { nextTryText, relativeTime } from "../components/health.js";
import { count, duration, plural } from "../lib/format.js";
import { h } from "../lib/preact.js";

const NUMBERS = ["Lag", "Complete through"];

/**
 * @param {{sources: Api.SourceHealth[], now: string}} props
 * @returns {Children}
 */
export function Sources({ sources, now }) {
  const lines = sources.map((source) =>
    h(
      "tr",
      { key: source.source },
      h("th", { scope: "row" }, source.source, " ", h("span", { class: "soft" }, source.kind)),
      h("td", { class: "state" }, badge(state(source), source.severity)),
      h("td", { class: "problems" }, h("ul", null, details(source, now))),
      h("td", { class: "number", "data-label": "Lag" }, lag(source)),
      h("td", { class: "number", "data-label": "Complete through" }, relativeTime(source.complete_through, now)),
    ),
  );
  return h(
    "table",
    { class: "list" },
    tableHead(["Source", "State", "Problems", ...NUMBERS], NUMBERS),
    h("tbody", null, lines),
  );
}

/**
 * @param {Api.SourceHealth} source
 * @returns {string} what its severity is due to, where that is not its own state
 */
function state(source) {
  if (!["running", "elsewhere"].includes(source.state)) return source.state;
  if (source.parked.length > 0) return `${count(source.parked.length)} parked`;
  return source.severity === "ok" ? source.state : "behind";
}

/**
 * @param {Api.SourceHealth} source
 * @param {string} now
 * @returns {Children}
 */
function details(source, now) {
  /** @type {(severity: Api.Severity, ...content: Children[]) => Children} */
  const item = (severity, ...content) => h("li", { class: `dot ${severity}` }, h("div", null, ...content));
  const retry = h(
    "span",
    { class: "soft block" },
    source.failing_since && ["It began to fail ", relativeTime(source.failing_since, now), ". "],
    source.next_try && nextTryText(source.next_try, now),
  );
  // The cause of a source that still runs only repeats those of its parked tables.
  const cause = source.state !== "failed" && source.parked.length > 0 ? null : source.cause;
  return [
    cause && item(source.severity, prose(cause), " ", retry),
    source.parked.map((parked) => item("failing", h("b", null, parked.table), ` is parked: ${parked.cause}`)),
    source.loading.map(({ table, rows, share }) => {
      const progress = share === null ? "" : `, about ${Math.round(100 * share)}%`;
      return item("note", h("b", null, table), ` is loading: ${plural(rows, "row")}${progress}`);
    }),
    source.state === "elsewhere" && item("note", "Another process reads it. This is what that has recorded."),
  ];
}

/**
 * @param {Api.SourceHealth} source
 * @returns {string}
 */
function lag({ lag_records: records, lag_seconds: seconds }) {
  const parts = [records === null ? "" : plural(records, "record"), seconds === null ? "" : duration(seconds)];
  return parts.filter(Boolean).join(", ") || "–";
}
