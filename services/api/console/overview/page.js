// The overview: every source and table, worst first.

import { Card, Field, Notice, Switch, figure } from "../components/basics.js";
import { oldFiguresNotice } from "../components/health.js";
import { loaded } from "../components/loaded.js";
import { request, serverUrl } from "../lib/api.js";
import { bytes, count } from "../lib/format.js";
import { Fragment, h, useEffect } from "../lib/preact.js";
import { POLL_MS, useResource } from "../lib/resource.js";
import { adjust, offsetOf } from "../lib/route.js";
import { Sources } from "./sources.js";
import { Tables } from "./tables.js";
import { Welcome } from "./welcome.js";

/**
 * @param {{route: URLSearchParams, session: Api.Session}} props
 * @returns {Children}
 */
export function OverviewPage({ route, session }) {
  /** @type {import("../lib/resource.js").Resource<Api.Overview>} */
  const overview = useResource((signal) => request(["overview"], { signal }), { subject: [], every: POLL_MS });
  useEffect(() => {
    addEventListener("keydown", focusSearchOnSlash);
    return () => removeEventListener("keydown", focusSearchOnSlash);
  }, []);

  return h(
    Fragment,
    null,
    h("h1", { class: "unseen" }, "Overview"),
    loaded(overview, (data) => h(Overview, { overview: data, route, session })),
    h(
      "footer",
      { class: "soft" },
      `ziplake ${session.version} · Iceberg REST catalog at `,
      h("code", null, serverUrl("iceberg").href),
    ),
  );
}

/** @param {KeyboardEvent} event */
function focusSearchOnSlash(event) {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  /** @type {HTMLElement | null} */ (document.querySelector(".search input"))?.focus();
}

/**
 * @param {{overview: Api.Overview, route: URLSearchParams, session: Api.Session}} props
 * @returns {Children}
 */
function Overview({ overview, route, session }) {
  const { now } = overview;
  const search = route.get("search") ?? "";
  const show = route.get("show") ?? "";
  const words = search.toLowerCase().split(/\s+/);
  /** @type {(severity: Api.Severity, texts: (string | null | undefined)[]) => boolean} */
  const isWanted = (severity, texts) => {
    const text = texts.join(" ").toLowerCase();
    return (show !== "problems" || severity !== "ok") && words.every((word) => text.includes(word));
  };
  const tables = overview.tables.filter(({ severity, table, source, problems }) =>
    isWanted(severity, [table, source?.name, ...problems.map(({ message }) => message)]),
  );
  const sources = overview.sources.filter(({ severity, source, kind, state, cause, parked }) =>
    isWanted(severity, [source, kind, state, cause, ...parked.map((entry) => `parked ${entry.table} ${entry.cause}`)]),
  );

  const toolbar = h(
    "div",
    { class: "toolbar", role: "search" },
    h(Field, {
      label: "Search",
      kind: "search",
      placeholder: "a table, a source or a problem",
      value: search,
      onInput: (text) => adjust({ search: text, offset: undefined }),
    }),
    h(Switch, {
      label: "Show",
      choices: { "": "All", problems: "With problems" },
      chosen: show,
      onChoose: (choice) => adjust({ show: choice, offset: undefined }),
    }),
  );
  const hasTables = overview.tables.length > 0;
  return h(
    Fragment,
    null,
    oldFiguresNotice(overview),
    overview.worker === "none" && hasTables && noWorkerNotice(),
    hasTables && summary(overview),
    hasTables && toolbar,
    sources.length > 0 && h(Card, { title: "Sources" }, h(Sources, { sources, now })),
    hasTables ? h(Tables, { tables, now, offset: offsetOf(route) ?? 0 }) : h(Welcome, { session }),
  );
}

/** @returns {Children} */
function noWorkerNotice() {
  return h(
    Notice,
    { severity: "warning" },
    h("b", null, "No worker is running. "),
    "Pushed events are not zipped, and files are not compacted. Start ",
    h("code", null, "ziplake worker"),
    ", or serve without ",
    h("code", null, "--no-worker"),
    ".",
  );
}

/**
 * @param {Api.Overview} overview
 * @returns {Children}
 */
function summary({ tables, sources, worker }) {
  /** @type {(field: "pending_events" | "rejected" | "bytes") => number} */
  const total = (field) => tables.reduce((sum, table) => sum + table[field], 0);
  return h(
    "dl",
    { class: "card figures" },
    figure("Tables", count(tables.length), severities(tables)),
    figure("Sources", count(sources.length), severities(sources)),
    figure("Pending events", count(total("pending_events"))),
    figure("Rejects", count(total("rejected"))),
    figure("Stored", bytes(total("bytes"))),
    figure("Worker", worker),
  );
}

/**
 * @param {{severity: Api.Severity}[]} entries
 * @returns {Children} how many are failing, and how many have a warning
 */
function severities(entries) {
  return ["failing", "warning"].map((severity) => {
    const found = entries.filter((entry) => entry.severity === severity).length;
    return found > 0 && h("span", { class: `dot ${severity}` }, `${count(found)} ${severity}`);
  });
}
