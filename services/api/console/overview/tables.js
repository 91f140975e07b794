// The overview's list of tables.

import { Card, Pager, badge, empty, tableHead } from "../components/basics.js";
import { lagAge, problemText, relativeTime } from "../components/health.js";
import { bytes, count } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { link, navigate } from "../lib/route.js";

const PAGE_SIZE = 100;
const NUMBERS = ["Pending", "Versions", "Stored", "Last commit"];

/**
 * @param {{tables: Api.TableHealth[], now: string, offset: number}} props
 * @returns {Children}
 */
export function Tables({ tables, now, offset: wanted }) {
  const offset = wanted < tables.length ? wanted : 0;
  const page = tables.slice(offset, offset + PAGE_SIZE);
  const pager = h(Pager, {
    offset,
    shown: page.length,
    size: PAGE_SIZE,
    total: tables.length,
    onPage: (next) => navigate({ offset: next }),
  });
  const lines = page.map((table) => h(Line, { key: table.table, table, now }));
  return h(
    Card,
    { title: "Tables", actions: pager },
    page.length === 0
      ? empty("No table matches.")
      : h(
          "table",
          { class: "list" },
          tableHead(["Table", "State", "Problems", ...NUMBERS], NUMBERS),
          h("tbody", null, lines),
        ),
  );
}

/**
 * @param {{table: Api.TableHealth, now: string}} props
 * @returns {Children}
 */
function Line({ table, now }) {
  const isUnreadable = table.problems.some(({ kind }) => kind === "unreadable");
  /** @type {(label: string, ...content: Children[]) => Children} */
  const number = (label, ...content) => h("td", { class: "number", "data-label": label }, isUnreadable ? "–" : content);
  const problems = table.problems.map((problem) =>
    h("li", { key: problem.kind, class: `dot ${problem.severity}` }, h("div", null, problemText(table, problem, now))),
  );
  const age = lagAge(table, now);
  return h(
    "tr",
    null,
    h("th", { scope: "row" }, h("a", { href: link({ table: table.table }) }, table.table)),
    h("td", { class: "state" }, badge(table.severity, table.severity)),
    h("td", { class: "problems" }, problems.length > 0 && h("ul", null, problems)),
    number("Pending", count(table.pending_events), age && h("span", { class: "soft" }, ` for ${age}`)),
    number("Versions", count(table.versions)),
    number("Stored", bytes(table.bytes)),
    number("Last commit", relativeTime(table.last_commit, now)),
  );
}
