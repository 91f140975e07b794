// What a table's status says about its columns and times.

/**
 * @typedef {object} Schema
 * @property {string} table
 * @property {string[]} key
 * @property {Api.Column[]} columns the key's first, and the validity columns last
 * @property {Api.Column[]} values those that are neither
 * @property {string} validFrom
 * @property {string} validTo
 * @property {string} zone
 * @property {boolean} isDaily
 * @property {boolean} flagsDeletes whether a delete is a version with `DELETED_FLAG` set
 */

export const DELETED_FLAG = "is_deleted";

/**
 * @param {Api.Status} status
 * @returns {Schema}
 */
export function schemaOf({ table, key, columns, rules }) {
  const validity = rules["valid-columns"].split(",");
  const named = (/** @type {string[]} */ names) => names.flatMap((name) => columns.filter((c) => c.name === name));
  const values = columns.filter(({ name }) => !key.includes(name) && !validity.includes(name));
  return {
    table,
    key,
    columns: [...named(key), ...values, ...named(validity)],
    values,
    validFrom: validity[0],
    validTo: validity[1],
    zone: rules.timezone,
    isDaily: rules.grain === "day",
    flagsDeletes: rules["on-delete"] === "flag",
  };
}

/**
 * @param {string} type such as `struct<zip: string, geo: struct<x: double, y: double>>`
 * @returns {Api.Column[]} its own fields; none unless it is a struct
 */
export function structFields(type) {
  if (!type.startsWith("struct<")) return [];
  const declarations = [""];
  let depth = 0;
  for (const character of type.slice("struct<".length, -1)) {
    if ("<(".includes(character)) depth++;
    if (">)".includes(character)) depth--;
    if (character === "," && depth === 0) declarations.push("");
    else declarations[declarations.length - 1] += character;
  }
  return declarations.flatMap((declaration) => {
    const [, name, fieldType] = /^ ?(.*?): (.*)$/s.exec(declaration) ?? [];
    return name ? [{ name, type: fieldType }] : [];
  });
}
