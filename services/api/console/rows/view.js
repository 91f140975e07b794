// A table's rows at any time, a page at a time. Each key leads to its history.

import { Button, Card, Notice, Pager, empty } from "../components/basics.js";
import { Grid } from "../components/grid.js";
import { Age, loaded } from "../components/loaded.js";
import { displayText } from "../components/value.js";
import { serverNow } from "../lib/api.js";
import { toText } from "../lib/format.js";
import { Fragment, h } from "../lib/preact.js";
import { runQuery } from "../lib/query.js";
import { useResource } from "../lib/resource.js";
import { link, navigate, offsetOf } from "../lib/route.js";
import { formatTime, isOpenEnd, secondsBetween } from "../lib/time.js";
import { Filters } from "./filters.js";
import { decodeFilter, rowsQuery } from "./query.js";

/** @import { Schema } from "../lib/schema.js" */
/** @import { Selection } from "./query.js" */

const PAGE_SIZE = 100;

/**
 * @param {URLSearchParams} route
 * @returns {Selection}
 */
function selectionOf(route) {
  const column = route.get("sort");
  return {
    at: route.get("at") ?? "",
    allVersions: route.get("versions") === "all",
    filters: route.getAll("filter").map(decodeFilter),
    sort: column ? { column, descending: route.has("descending") } : undefined,
  };
}

/**
 * A page may cost a scan, so it is not read again by itself. The view says when the table has moved on instead.
 * @param {{schema: Schema, route: URLSearchParams, lastCommit?: string | null}} props
 * @returns {Children}
 */
export function RowsView({ schema, route, lastCommit }) {
  const selection = selectionOf(route);
  const offset = offsetOf(route) ?? 0;
  const page = useResource(
    async (signal) => {
      const query = rowsQuery(schema, selection);
      const readAt = await serverNow(signal);
      // One row more tells whether there is a next page.
      const result = await runQuery(`${query}\nLIMIT ${PAGE_SIZE + 1} OFFSET ${offset}`, undefined, signal);
      const rows = result.rows.slice(0, PAGE_SIZE);
      return { query, readAt, offset, rows, columns: result.columns, hasMore: result.rows.length > PAGE_SIZE };
    },
    {
      subject: [schema.table, selection.at, selection.allVersions, selection.filters],
      view: [selection.sort, offset],
    },
  );

  const { data, receivedAt } = page;
  const actions = h(
    "div",
    { class: "toolbar" },
    receivedAt && h("span", { class: "soft" }, "Read ", h(Age, { since: receivedAt })),
    h(Button, { onClick: page.refresh }, "Refresh"),
    data && h("a", { class: "button", href: link({ view: "sql", query: data.query }) }, "Open in SQL"),
    data &&
      h(Pager, {
        offset: data.offset,
        shown: data.rows.length,
        size: PAGE_SIZE,
        hasMore: data.hasMore,
        onPage: (next) => navigate({ offset: next }),
      }),
  );
  const hasChanged = data && lastCommit && secondsBetween(data.readAt, lastCommit) > 0;
  const time = selection.at ? `as of ${formatTime(selection.at, schema.zone)}` : "now";

  return h(
    Fragment,
    null,
    h(Filters, { schema, selection }),
    h(
      Card,
      { title: selection.allVersions ? "All versions" : `Rows ${time}`, actions },
      hasChanged && h(Notice, { severity: "note" }, "The table has had a commit since these rows were read."),
      loaded(page, (result) => h(Rows, { schema, selection, result })),
    ),
  );
}

/**
 * @param {{schema: Schema, selection: Selection, result: Api.Result}} props
 * @returns {Children}
 */
function Rows({ schema, selection, result }) {
  const { table, key, zone } = schema;
  if (result.rows.length === 0) {
    const hint = selection.allVersions ? "" : " A row of another time, or a deleted one, is among “All versions”.";
    return empty(selection.filters.length > 0 ? "No row matches." : "There are no rows.", hint);
  }

  /** @type {(row: Api.Row, column: Api.Column) => Children} */
  function cell(row, { name, type }) {
    if (name === schema.validTo && isOpenEnd(toText(row[name]))) return h("span", { class: "value absent" }, "open");
    if (!key.includes(name)) return undefined;
    const at = selection.allVersions ? formatTime(toText(row[schema.validFrom]), zone) : selection.at;
    const href = link({ table, key: key.map((part) => toText(row[part])), at });
    return h("a", { class: "value key", href }, displayText(row[name], type, zone));
  }

  const keyColumns = key.flatMap((name) => result.columns.filter((column) => column.name === name));
  return h(Grid, {
    columns: [...keyColumns, ...result.columns.filter(({ name }) => !key.includes(name))],
    rows: result.rows,
    zone,
    cell,
    sort: selection.sort,
    onSort: (sort) => navigate({ sort: sort.column, descending: sort.descending ? "true" : "", offset: undefined }),
  });
}
