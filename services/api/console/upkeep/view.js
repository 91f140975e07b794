// How a table is kept: its files against the compaction policy, advice on its order, and the worker's jobs.

import { h } from "../lib/preact.js";
import { Advice } from "./advice.js";
import { Jobs } from "./jobs.js";
import { Partitions } from "./partitions.js";

/**
 * @param {{status: Api.Status, route: URLSearchParams, mayWrite: boolean}} props
 * @returns {Children}
 */
export function UpkeepView({ status, route, mayWrite }) {
  return h(
    "div",
    { class: "columns" },
    h(Partitions, { status, showsLog: route.get("files") === "log" }),
    h("div", { class: "stack" }, h(Advice, { table: status.table, mayWrite }), h(Jobs, { status })),
  );
}
