// A key's versions as the views need them: numbered, placed in time, and compared with the one before.

import { request, serverNow } from "../lib/api.js";
import { toJson, toText } from "../lib/format.js";
import { DELETED_FLAG, structFields } from "../lib/schema.js";
import { isOpenEnd, toMicroseconds } from "../lib/time.js";

/** @import { Schema } from "../lib/schema.js" */

export const PAGE_SIZE = 100;

/**
 * @typedef {object} Placement
 * @property {number} number from 1, among all of the key's
 * @property {string} from as the server gave it
 * @property {string} to
 * @property {number} start microseconds
 * @property {number} end Infinity if it is open
 * @property {boolean} isTombstone whether it is the version that marks a delete, under `on-delete=flag`
 */
/** @typedef {Api.Version & Placement} Version */

/**
 * @typedef {object} History
 * @property {number} total
 * @property {number} offset
 * @property {Version[]} versions one page, oldest first
 * @property {Version} [previous] the one before the page
 * @property {{offset: number, start: number}[]} samples evenly spaced among all versions
 * @property {number} now microseconds, by the server's clock
 * @property {string} at the time that was asked for; empty for now
 * @property {Version} [valid] the version of that time, which may be on another page
 * @property {Version} [nearest] without one, the last before that time, or else the first
 */

/**
 * @param {Schema} schema
 * @param {{key: string[], at: string, knownAt: string, offset?: number}} wanted
 * @param {AbortSignal} signal
 * @returns {Promise<History>}
 */
export async function loadHistory(schema, { key, at, knownAt, offset }, signal) {
  /** @type {(parameters: import("../lib/api.js").Parameters) => Promise<Api.Timeline>} */
  const timeline = (parameters) =>
    request(["tables", schema.table, "timeline"], { parameters: { key, known_at: knownAt, ...parameters }, signal });

  // "Now" is asked for as a time, since the open version may start tomorrow.
  const now = await serverNow(signal);
  const [page, picked] = await Promise.all([
    timeline({ limit: PAGE_SIZE, ...(offset === undefined ? { at } : { offset }) }),
    timeline({ limit: 1, at: at || now }),
  ]);
  const nearest = picked.versions[0] && place(picked.versions[0], picked.offset, schema);
  return {
    total: page.total,
    offset: page.offset,
    versions: page.versions.map((version, index) => place(version, page.offset + index, schema)),
    previous: page.previous ? place(page.previous, page.offset - 1, schema) : undefined,
    samples: page.index.map(([index, from]) => ({ offset: index, start: toMicroseconds(from, schema.zone) })),
    now: toMicroseconds(now, schema.zone),
    at,
    valid: picked.found === null ? undefined : nearest,
    nearest,
  };
}

/** @type {(version: Api.Version, index: number, schema: Schema) => Version} */
function place(version, index, schema) {
  const from = toText(version.row[schema.validFrom]);
  const to = toText(version.row[schema.validTo]);
  return {
    ...version,
    number: index + 1,
    from,
    to,
    start: toMicroseconds(from, schema.zone),
    end: isOpenEnd(to) ? Infinity : toMicroseconds(to, schema.zone),
    isTombstone: schema.flagsDeletes && version.row[DELETED_FLAG] === true,
  };
}

/**
 * @typedef {object} Change
 * @property {string} path such as `address.geo.lat` or `tags[2]`
 * @property {string} [type]
 * @property {Api.Value} [before] absent if the field or element is new
 * @property {Api.Value} [after] absent if it has gone
 */

/**
 * @param {Api.Row | undefined} before
 * @param {Api.Row} after
 * @param {Schema} schema
 * @returns {Change[]} the fields that differ; without a row before, the columns that have a value
 */
export function changesBetween(before, after, schema) {
  const columns = schema.values.filter(({ name }) => !(schema.flagsDeletes && name === DELETED_FLAG));
  return columns.flatMap(({ name, type }) => {
    const value = after[name] ?? null;
    if (before) return differences({ path: name, type, before: before[name] ?? null, after: value });
    return value === null ? [] : [{ path: name, type, after: value }];
  });
}

/** @type {(value: Api.Value | undefined) => value is Api.Row} */
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * @param {Change} change
 * @returns {Change[]} its innermost parts that differ
 */
function differences(change) {
  const { path, type = "", before, after } = change;
  if (before === undefined || after === undefined) return [change];
  if (toJson(before) === toJson(after)) return [];

  if (isObject(before) && isObject(after)) {
    const types = new Map(structFields(type).map((field) => [field.name, field.type]));
    const [old, current] = [before, after].map((object) => new Map(Object.entries(object)));
    return [...new Set([...old.keys(), ...current.keys()])].flatMap((name) =>
      differences({ path: `${path}.${name}`, type: types.get(name), before: old.get(name), after: current.get(name) }),
    );
  }
  if (Array.isArray(before) && Array.isArray(after)) return listDifferences(path, type, before, after);
  return [change];
}

/**
 * The elements at the end that both lists share are left out, or one insertion would change all that follow it.
 * @type {(path: string, type: string, before: Api.Value[], after: Api.Value[]) => Change[]}
 */
function listDifferences(path, type, before, after) {
  const [old, current] = [[...before], [...after]];
  while (old.length > 0 && current.length > 0 && toJson(old[old.length - 1]) === toJson(current[current.length - 1])) {
    old.pop();
    current.pop();
  }
  const elementType = type.slice("list<".length, -1);
  return Array.from({ length: Math.max(old.length, current.length) }, (_, index) =>
    differences({ path: `${path}[${index}]`, type: elementType, before: old[index], after: current[index] }),
  ).flat();
}
