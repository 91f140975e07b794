// The indexes and the sort order that a table's queries call for, and the button that applies that order.

import { Button, Card, Notice, badge } from "../components/basics.js";
import { loaded } from "../components/loaded.js";
import { ApiError, request } from "../lib/api.js";
import { sentence } from "../lib/format.js";
import { h, useState } from "../lib/preact.js";
import { POLL_MS, useResource } from "../lib/resource.js";

/** @typedef {{severity: Api.Severity, text: string}} Outcome */

/**
 * The server is told which order was shown, and refuses if its advice is another by now.
 * @param {string} table
 * @param {string} sort
 * @returns {Promise<Outcome>}
 */
async function applySort(table, sort) {
  try {
    await request(["tables", table, "advice"], { method: "POST", parameters: { sort } });
    return { severity: "ok", text: `The sort order is now ${sort}. The worker will sort the files.` };
  } catch (error) {
    const reason = sentence(/** @type {Error} */ (error).message);
    if (!(error instanceof ApiError) || error.status >= 500) {
      return { severity: "failing", text: `${reason} The order may or may not have been applied.` };
    }
    return { severity: "warning", text: `Nothing was applied. ${reason}` };
  }
}

/**
 * @param {{table: string, mayWrite: boolean}} props
 * @returns {Children}
 */
export function Advice({ table, mayWrite }) {
  /** @type {import("../lib/resource.js").Resource<Api.Advice>} */
  const advice = useResource((signal) => request(["tables", table, "advice"], { signal }), {
    subject: [table],
    every: 2 * POLL_MS,
  });
  const [outcome, setOutcome] = useState(/** @type {Outcome | null} */ (null));
  const [isApplying, setApplying] = useState(false);

  /** @param {string} sort */
  async function apply(sort) {
    setApplying(true);
    setOutcome(await applySort(table, sort));
    setApplying(false);
    advice.refresh();
  }

  const sort = advice.data?.sort;
  const button =
    mayWrite &&
    sort &&
    h(Button, { unavailable: isApplying || advice.busy, onClick: () => apply(sort) }, `Apply: sort by ${sort}`);
  return h(
    Card,
    { title: "Advice", actions: button },
    outcome && h(Notice, { severity: outcome.severity }, outcome.text),
    loaded(advice, entries),
  );
}

/**
 * @param {Api.Advice} advice
 * @returns {Children}
 */
function entries({ present, sort, reason, columns }) {
  /** @type {(kind: Children, heading: string, text?: string) => Children} */
  const entry = (kind, heading, text) =>
    h("li", null, kind, h("div", null, h("b", null, heading), text && h("p", { class: "soft" }, sentence(text))));
  return h(
    "ul",
    { class: "entries scroll", tabIndex: 0 },
    entry(badge("order"), `Present order: ${present}`, sort ? undefined : reason),
    sort && entry(badge("order", "ok"), `Advised order: ${sort}`, reason),
    columns.map((column) => entry(badge(column.index ?? "no index"), column.column, column.reason)),
  );
}
