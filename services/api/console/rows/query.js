// Filters on a table's rows, and the SQL that they stand for.

import { quoteIdentifier, quoteLiteral, quoteTable } from "../lib/query.js";
import { structFields } from "../lib/schema.js";

/** @import { Schema } from "../lib/schema.js" */
/** @typedef {{name: string, type: string, sql: string}} Field a column, or a field within a struct */
/** @typedef {{field: string, operator: string, value: string}} Filter */

const COMPARISONS = ["=", "≠", "<", "≤", ">", "≥"];
export const NULL_TESTS = ["is null", "is not null"];

/**
 * @param {Api.Column[]} columns
 * @param {Field} [parent]
 * @returns {Field[]} all that can be filtered by
 */
export function filterFields(columns, parent) {
  return columns.flatMap(({ name, type }) => {
    const field = parent
      ? { name: `${parent.name}.${name}`, type, sql: `${parent.sql}[${quoteLiteral(name)}]` }
      : { name, type, sql: quoteIdentifier(name) };
    return [field, ...filterFields(structFields(type), field)];
  });
}

/**
 * @param {string} type
 * @returns {string[]}
 */
export function operatorsFor(type) {
  // These cannot be cast to text.
  if (type.includes("struct<") || /<.*(map<|binary)/.test(type)) return NULL_TESTS;
  if (/^(list|map)</.test(type)) return ["contains", ...NULL_TESTS];
  if (/^(binary|fixed|uuid|boolean)/.test(type)) return ["=", "≠", ...NULL_TESTS];
  return [...COMPARISONS, "contains", ...NULL_TESTS];
}

/** @type {(filter: Filter) => string} */
export const encodeFilter = ({ field, operator, value }) => JSON.stringify([field, operator, value]);

/**
 * @param {string} text from the address
 * @returns {Filter} Text that is no filter becomes one on an unknown field, which is reported and can be removed.
 */
export function decodeFilter(text) {
  try {
    const [field, operator, value] = JSON.parse(text).map(String);
    return { field, operator, value: value ?? "" };
  } catch {
    return { field: text, operator: "", value: "" };
  }
}

/**
 * The value is always a text literal, which the server reads as the field's type.
 * @param {Filter} filter
 * @param {Field[]} fields
 * @returns {string}
 */
function condition({ field: name, operator, value }, fields) {
  const field = fields.find((candidate) => candidate.name === name);
  if (!field) throw new Error(`the table has no column ${name} to filter by`);
  if (!operatorsFor(field.type).includes(operator)) throw new Error(`${name} cannot be filtered with ${operator}`);

  const literal = quoteLiteral(value);
  /** @type {(sql: string) => string} */
  const contains = (sql) => `strpos(lower(CAST(${sql} AS varchar)), lower(${literal})) > 0`;
  switch (operator) {
    case "is null":
    case "is not null":
      return `${field.sql} ${operator.toUpperCase()}`;
    case "contains":
      if (!field.type.startsWith("map<")) return contains(field.sql);
      return `(${contains(`map_keys(${field.sql})`)} OR ${contains(`map_values(${field.sql})`)})`;
    case "≠":
      return `(${field.sql} <> ${literal} OR ${field.sql} IS NULL)`;
    default:
      return `${field.sql} ${operator.replace("≤", "<=").replace("≥", ">=")} ${literal}`;
  }
}

/**
 * @typedef {object} Selection
 * @property {string} at empty for now
 * @property {boolean} allVersions in place of those of one time
 * @property {Filter[]} filters
 * @property {import("../components/grid.js").Sort} [sort]
 */

/**
 * The key ends the order, so that pages neither overlap nor leave gaps.
 * @param {Schema} schema
 * @param {Selection} selection
 * @returns {string}
 */
export function rowsQuery(schema, { at, allVersions, filters, sort }) {
  const fields = filterFields(schema.columns);
  const source = allVersions
    ? quoteTable(`${schema.table}__history`)
    : `${quoteTable(schema.table)} FOR SYSTEM_TIME AS OF ${at ? quoteLiteral(at) : "now()"}`;
  const tieBreakers = [...schema.key, ...(allVersions ? [schema.validFrom] : [])];
  const order = [
    ...(sort ? [`${quoteIdentifier(sort.column)}${sort.descending ? " DESC NULLS LAST" : ""}`] : []),
    ...tieBreakers.filter((name) => name !== sort?.column).map(quoteIdentifier),
  ];
  const clauses = [
    `SELECT * FROM ${source}`,
    filters.length > 0 && `WHERE ${filters.map((filter) => condition(filter, fields)).join("\n  AND ")}`,
    `ORDER BY ${order.join(", ")}`,
  ];
  return clauses.filter(Boolean).join("\n");
}
