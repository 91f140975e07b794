// The SQL page: an editor, and the result of the query that the address holds.

import { Button, Field, Form, Notice, empty, useDraft } from "../components/basics.js";
import { ApiError, serverNow } from "../lib/api.js";
import { sentence } from "../lib/format.js";
import { Fragment, h, useState } from "../lib/preact.js";
import { runQuery } from "../lib/query.js";
import { useResource } from "../lib/resource.js";
import { link, navigate } from "../lib/route.js";
import { Result } from "./result.js";

/**
 * @param {{route: URLSearchParams}} props
 * @returns {Children}
 */
export function SqlPage({ route }) {
  const query = route.get("query") ?? "";
  const at = route.get("at") ?? "";
  const [draft, setDraft] = useDraft(query);
  const [draftAt, setDraftAt] = useDraft(at);
  const [runs, setRuns] = useState(0);
  const run = JSON.stringify([query, at, runs]);
  const [cancelledRun, setCancelledRun] = useState("");

  function submit() {
    if (draft === query && draftAt.trim() === at) setRuns(runs + 1);
    else navigate({ query: draft, at: draftAt.trim() });
  }

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit();
  }

  const editor = h("textarea", {
    "aria-label": "Query",
    value: draft,
    rows: Math.min(16, Math.max(5, draft.split("\n").length + 1)),
    placeholder: "SELECT tier, count(*) FROM shop.users GROUP BY tier",
    spellcheck: false,
    autocapitalize: "off",
    onInput: (event) => setDraft(/** @type {HTMLTextAreaElement} */ (event.currentTarget).value),
    onKeyDown,
  });
  const controls = h(
    "div",
    { class: "toolbar" },
    h("button", { class: "primary" }, "Run"),
    h(Field, { label: "As of", kind: "time", value: draftAt, onInput: setDraftAt, placeholder: "now" }),
    h("span", { class: "soft" }, "Ctrl+Enter or ⌘+Enter runs the query. It can only read."),
  );

  let outcome = help();
  if (cancelledRun === run) outcome = h(Notice, { severity: "note" }, "The query was cancelled.");
  else if (query.trim()) {
    const isEdited = draft !== query || draftAt.trim() !== at;
    outcome = h(Run, { key: run, query, at, route, isEdited, onCancel: () => setCancelledRun(run) });
  }

  return h(
    Fragment,
    null,
    h("h1", { class: "unseen" }, "SQL"),
    h(Form, { kind: "card editor", onSubmit: submit }, editor, controls),
    outcome,
  );
}

/**
 * One run of a query. When it leaves the page its request is aborted, which ends the query on the server.
 * @param {{query: string, at: string, route: URLSearchParams, isEdited: boolean, onCancel: () => void}} props
 * @returns {Children}
 */
function Run({ query, at, route, isEdited, onCancel }) {
  const { data, error, receivedAt } = useResource(
    async (signal) => {
      // Without a time, a table would give its open versions, which may start tomorrow.
      const time = at || (await serverNow(signal));
      const began = performance.now();
      const result = await runQuery(query, time, signal);
      return { result, seconds: (performance.now() - began) / 1000 };
    },
    { subject: [query, at] },
  );
  if (error) return h(Notice, { severity: "failing" }, sentence(error.message), excerpt(query, error));
  if (data && receivedAt) return h(Result, { ...data, receivedAt, route, isEdited });
  return h("div", { class: "card" }, empty("Running… ", h(Button, { onClick: onCancel }, "Cancel")));
}

/**
 * @param {string} query
 * @param {Error} error
 * @returns {Children} the line that the error is in, with a mark under its place
 */
function excerpt(query, error) {
  if (!(error instanceof ApiError && error.position)) return null;
  const { line, column } = error.position;
  const prefix = `line ${line}: `;
  const text = prefix + (query.split("\n")[line - 1] ?? "");
  const indent = text.slice(0, prefix.length + column - 1).replace(/[^\t]/g, " ");
  return h("pre", null, `${text}\n${indent}^`);
}

/** @returns {Children} */
function help() {
  const forms = [
    ["shop.users", "the rows now, or at the time in “As of”"],
    ["shop.users FOR SYSTEM_TIME AS OF '2025-03-01'", "the rows at that time, also in a join"],
    ["shop.users__history", "every version, with the times between which it was valid"],
    ["shop.users__changes", "the events of the log"],
    ["shop.users__rejects", "the records that were set aside"],
  ];
  const lines = forms.map(([form, meaning]) =>
    h("div", null, h("dt", null, h("code", null, form)), h("dd", null, meaning)),
  );
  const showTables = h("a", { href: link({ view: "sql", query: "SHOW TABLES" }) }, "SHOW TABLES");
  return h(
    "div",
    { class: "card" },
    h("header", null, h("h2", null, "What can follow FROM")),
    h("dl", { class: "record help" }, lines),
    h("footer", null, showTables, " lists the tables, and DESCRIBE shop.users the columns of one."),
  );
}
