// The timeline's lanes: one for the versions, and one for each column or field of a struct.

import { displayText } from "../components/value.js";
import { count, percent, toJson } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { structFields } from "../lib/schema.js";
import { shareOf } from "./range.js";

/** @import { Schema } from "../lib/schema.js" */
/** @import { Range } from "./range.js" */
/** @import { History, Version } from "./versions.js" */
/** @typedef {{start: number, end: number, text: string, kind: string}} Bar */
/** @typedef {{name: string, bars: Bar[], changes: boolean}} Lane */

const COLOURS = 6;
const LABEL_LENGTH = 200;
/** A narrower bar has no room for a label. */
const LABELLED_PIXELS = 22;

/**
 * @param {History} history
 * @returns {Lane}
 */
export function versionLane({ versions, valid }) {
  const bars = versions.flatMap((version, index) => {
    const { start, end, number } = version;
    const kinds = [
      version.isTombstone ? "deleted" : "version",
      version.late && "late",
      number === valid?.number && "picked",
    ];
    const text = version.isTombstone ? `${count(number)} deleted` : count(number);
    const bar = { start, end, text, kind: kinds.filter(Boolean).join(" ") };
    if (!version.deleted) return [bar];
    return [bar, { start: end, end: versions[index + 1]?.start ?? Infinity, text: "deleted", kind: "deleted" }];
  });
  return { name: "version", bars, changes: true };
}

/**
 * @param {Api.Column[]} columns
 * @returns {{path: string[], type: string}[]} with each struct replaced by its fields
 */
function leafFields(columns) {
  return columns.flatMap(({ name, type }) => {
    const fields = leafFields(structFields(type));
    return fields.length > 0
      ? fields.map((field) => ({ ...field, path: [name, ...field.path] }))
      : { path: [name], type };
  });
}

/** @type {(value: Api.Value, path: string[]) => Api.Value} */
function valueAt(value, [name, ...rest]) {
  if (name === undefined || value === null) return value;
  return valueAt(/** @type {Api.Row} */ (value)[name] ?? null, rest);
}

/**
 * A bar is a run of one value. A value has the same colour wherever it comes back in its lane.
 * @param {Version[]} versions
 * @param {Schema} schema
 * @returns {Lane[]}
 */
export function columnLanes(versions, schema) {
  return leafFields(schema.values).map(({ path, type }, laneIndex) => {
    /** @type {Map<string, string>} */
    const colours = new Map();
    /** @type {(Bar & {json: string})[]} */
    const bars = [];
    for (const { row, start, end } of versions) {
      const value = valueAt(row, path);
      const json = toJson(value);
      const last = bars.at(-1);
      if (last?.json === json && last.end === start) {
        last.end = end;
        continue;
      }
      const colour = colours.get(json) ?? `colour-${(laneIndex + colours.size) % COLOURS}`;
      colours.set(json, colour);
      const text = displayText(value, type, schema.zone).slice(0, LABEL_LENGTH);
      bars.push({ start, end, json, text, kind: value === null ? "absent" : colour });
    }
    return { name: path.join("."), bars, changes: colours.size > 1 };
  });
}

/**
 * @param {Lane} lane
 * @param {Range} range
 * @param {number} width of the range, in pixels
 * @returns {Children}
 */
export function drawLane({ bars }, range, width) {
  const drawn = bars
    .filter(({ start, end }) => end > range.start && start < range.end)
    .map(({ start, end, text, kind }) => {
      const left = Math.max(0, shareOf(range, start));
      const share = Math.min(1, shareOf(range, end)) - left;
      const style = { left: percent(left), width: percent(share) };
      const hasRoom = share * width >= LABELLED_PIXELS;
      const classes = `span ${kind}${end === Infinity ? " open" : ""}${hasRoom ? "" : " narrow"}`;
      return h("div", { key: start, class: classes, style, title: text }, hasRoom && text);
    });
  return h("div", { class: "lane" }, drawn);
}
