// A table's page: its rules, problems and figures, over one of three views.

import { Notice, badge, figure } from "../components/basics.js";
import { lagAge, oldFiguresNotice, problemText, relativeTime } from "../components/health.js";
import { loaded } from "../components/loaded.js";
import { HistoryView } from "../history/view.js";
import { request } from "../lib/api.js";
import { bytes, count } from "../lib/format.js";
import { Fragment, h } from "../lib/preact.js";
import { POLL_MS, useResource } from "../lib/resource.js";
import { link } from "../lib/route.js";
import { schemaOf } from "../lib/schema.js";
import { formatToSecond } from "../lib/time.js";
import { RowsView } from "../rows/view.js";
import { UpkeepView } from "../upkeep/view.js";

/** @import { Resource } from "../lib/resource.js" */

const VIEWS = { rows: "Rows", history: "History", upkeep: "Upkeep" };
const SHOWN_RULES = ["grain", "timezone", "on-delete", "rollover", "untracked", "exclude-columns", "hash-columns"];

/**
 * The two requests are apart, so that the problems are shown also when the table itself cannot be read.
 * @param {{table: string, route: URLSearchParams}} props
 * @returns {Children}
 */
export function TablePage({ table, route }) {
  const polling = { subject: [table], every: POLL_MS };
  /** @type {Resource<Api.Status>} */
  const status = useResource((signal) => request(["tables", table], { signal }), polling);
  /** @type {Resource<Api.Overview>} */
  const overview = useResource((signal) => request(["overview"], { parameters: { table }, signal }), polling);
  const health = overview.data?.tables[0];
  const view = route.get("view") ?? (route.has("key") ? "history" : "rows");

  const tabs = Object.entries(VIEWS).map(([name, text]) => {
    // The key and the time go along, so that a look at another view does not lose them.
    const href = link({ table, view: name, key: route.getAll("key"), at: route.get("at") ?? "" });
    return h("a", { href, "aria-current": name === view ? "page" : undefined }, text);
  });

  /** @type {(data: Api.Status) => Children} */
  function content(data) {
    if (view === "upkeep") return h(UpkeepView, { status: data, route, mayWrite: health?.may_write ?? false });
    if (view === "history") return h(HistoryView, { schema: schemaOf(data), route });
    return h(RowsView, { schema: schemaOf(data), route, lastCommit: health?.last_commit });
  }

  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "title" },
      h("h1", null, table),
      health && health.severity !== "ok" && badge(health.severity, health.severity),
      status.data && rules(status.data),
    ),
    (health || !status.error) && loaded(overview, (data) => summary(data, status.data?.rules.timezone ?? "UTC")),
    h("nav", { class: "tabs", "aria-label": "Views" }, tabs),
    loaded(status, content),
  );
}

/**
 * @param {Api.Status} status
 * @returns {Children}
 */
function rules(status) {
  const all = [["key", status.key.join(", ")], ...SHOWN_RULES.map((name) => [name, status.rules[name]])];
  const chips = all
    .filter(([, value]) => value && value !== "none")
    .map(([name, value]) => h("li", { class: "chip" }, `${name} `, h("b", null, value)));
  return h("ul", { class: "chips", "aria-label": "Rules" }, chips);
}

/**
 * @param {Api.Overview} overview of one table
 * @param {string} zone
 * @returns {Children}
 */
function summary(overview, zone) {
  const { now, tables } = overview;
  if (tables.length === 0) return oldFiguresNotice(overview);
  const [table] = tables;
  const age = lagAge(table, now);
  const isReadable = !table.problems.some(({ kind }) => kind === "unreadable");
  return [
    oldFiguresNotice(overview),
    table.problems.map((problem) =>
      h(Notice, { key: problem.kind, severity: problem.severity }, problemText(table, problem, now)),
    ),
    isReadable &&
      h(
        "dl",
        { class: "card figures" },
        figure("Versions", count(table.versions)),
        figure("Pending events", count(table.pending_events), age && `for ${age}`),
        figure("Stored", bytes(table.bytes)),
        figure("Last commit", relativeTime(table.last_commit, now)),
        table.source && figure("Source", table.source.name),
        figure("Watermark", table.watermark ? formatToSecond(table.watermark, zone) : "none"),
      ),
  ];
}
