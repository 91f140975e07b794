// The whole row at the picked time, a column to a line, so that any number of columns can be read.

import { Card, Field, empty } from "../components/basics.js";
import { Value } from "../components/value.js";
import { count } from "../lib/format.js";
import { h, useState } from "../lib/preact.js";
import { formatToSecond } from "../lib/time.js";

/** With more columns than this, they can be searched. */
const MANY_COLUMNS = 15;

/**
 * @param {{history: import("./versions.js").History, schema: import("../lib/schema.js").Schema}} props
 * @returns {Children}
 */
export function Record({ history: { valid }, schema }) {
  const [search, setSearch] = useState("");
  if (!valid) return h(Card, { title: "Row" }, empty("The key has no row at this time."));

  const { zone } = schema;
  const lines = schema.columns
    .filter(({ name }) => name.toLowerCase().includes(search.toLowerCase()))
    .map(({ name, type }) => {
      const isOpen = name === schema.validTo && valid.end === Infinity;
      const value = isOpen
        ? h("span", { class: "value absent" }, "open")
        : h(Value, { value: valid.row[name] ?? null, type, zone });
      return h("div", { key: name }, h("dt", { title: type }, name), h("dd", null, value));
    });
  const actions =
    schema.columns.length > MANY_COLUMNS && h(Field, { label: "Find a column", value: search, onInput: setSearch });
  const committed = valid.committed ? `, committed ${formatToSecond(valid.committed, zone)}` : "";
  return h(
    Card,
    { title: "Row", actions },
    lines.length > 0 ? h("dl", { class: "record scroll", tabIndex: 0 }, lines) : empty("No column has such a name."),
    h("footer", null, `Version ${count(valid.number)}${committed}`),
  );
}
