// Rows and columns, for a table's rows and for a query's result.

import { isNumeric } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { Value } from "./value.js";

/** @typedef {{column: string, descending: boolean}} Sort */

/**
 * @param {object} props
 * @param {Api.Column[]} props.columns
 * @param {Api.Row[]} props.rows
 * @param {string} props.zone
 * @param {Sort} [props.sort]
 * @param {(sort: Sort) => void} [props.onSort]
 * @param {(row: Api.Row, column: Api.Column) => Children} [props.cell] in place of the plain value, if it gives one
 * @returns {Children}
 */
export function Grid({ columns, rows, zone, sort, onSort, cell }) {
  const classes = columns.map(({ type }) => (isNumeric(type) ? "number" : ""));

  const headings = columns.map(({ name, type }, index) => {
    const direction = sort?.column === name ? (sort.descending ? "descending" : "ascending") : undefined;
    const onClick = () => onSort?.({ column: name, descending: direction === "ascending" });
    const canSort = onSort && !/^(struct|list|map)</.test(type);
    return h(
      "th",
      { scope: "col", class: classes[index], "aria-sort": direction },
      canSort ? h("button", { type: "button", title: name, onClick }, name) : h("span", { title: name }, name),
      h("small", { title: type }, type),
    );
  });

  const lines = rows.map((row) => {
    const cells = columns.map((column, index) => {
      const content = cell?.(row, column) ?? h(Value, { value: row[column.name], type: column.type, zone });
      return h("td", { class: classes[index] }, content);
    });
    return h("tr", null, cells);
  });

  return h(
    "div",
    { class: "grid scroll", tabIndex: 0, role: "group", "aria-label": "Grid" },
    h("table", null, h("thead", null, h("tr", null, headings)), h("tbody", null, lines)),
  );
}
