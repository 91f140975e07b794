// What a warehouse without tables shows: a command that makes the first one on this very server.

import { Card } from "../components/basics.js";
import { serverUrl } from "../lib/api.js";
import { h } from "../lib/preact.js";

const EXAMPLE_TABLE = "shop.users";

/** @type {(text: string) => string} */
const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * @param {string} pattern such as `*`, `sales.*` or `sales.orders`
 * @returns {string} a name that it matches
 */
function exampleTable(pattern) {
  if (pattern === "*") return EXAMPLE_TABLE;
  const name = pattern.replaceAll("*", "users");
  return name.includes(".") ? name : `${name}.users`;
}

/**
 * @param {Api.Session} session
 * @returns {string}
 */
function pushCommand(session) {
  const url = serverUrl(`api/v1/tables/${encodeURIComponent(exampleTable(session.write[0]))}/events`);
  url.search = "key=id&at=2025-03-01";
  const lines = [
    `curl ${quoteForShell(url.href)}`,
    session.token !== null && `--header "Authorization: Bearer $ZIPLAKE_TOKEN"`,
    `--data '{"id": 42, "tier": "silver"}'`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

/**
 * @param {{session: Api.Session}} props
 * @returns {Children}
 */
export function Welcome({ session }) {
  if (session.write.length === 0) {
    const text = "There is no table that this token may read. One will appear here as soon as there is.";
    return h(Card, { title: "No tables yet" }, h("p", { class: "padded soft" }, text));
  }
  return h(
    Card,
    { title: "No tables yet" },
    h(
      "div",
      { class: "padded stack" },
      h(
        "p",
        null,
        "Push a first event to this server, and its table will appear here.",
        session.token !== null && [" Set ", h("code", null, "ZIPLAKE_TOKEN"), " to your token first."],
      ),
      h("pre", { class: "command", tabIndex: 0 }, pushCommand(session)),
      h(
        "p",
        { class: "soft" },
        "To follow PostgreSQL, MySQL or Kafka, declare a source in the file of ",
        h("code", null, "ziplake serve --config"),
        ".",
      ),
    ),
  );
}
