// A simple chart of a result: one column of numbers, as bars or as a line, against another column.

import { TICK_PIXELS, tickLabels, useWidth } from "../components/axis.js";
import { Select, empty } from "../components/basics.js";
import { displayText } from "../components/value.js";
import { count, isNumeric, percent, plural, toText } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { adjust } from "../lib/route.js";
import { numberTicks, timeTicks } from "../lib/ticks.js";
import { toMicroseconds } from "../lib/time.js";

/** @typedef {{rows: Api.Row[], x: Api.Column, y: Api.Column}} Series */

const MAX_BARS = 50;
/** With more points, a line has no dots. */
const MAX_DOTS = 200;

/** @type {(type: string) => boolean} */
const isTime = (type) => /^(date|timestamp)/.test(type);

/**
 * @param {Api.Value} value
 * @param {string} type
 * @returns {number} its place on an axis, or NaN. Labels come from the value itself, and keep all its digits.
 */
function position(value, type) {
  if (value === null) return NaN;
  return isTime(type) ? toMicroseconds(toText(value), "UTC") : Number(value);
}

/**
 * @param {{result: Api.Result, route: URLSearchParams}} props
 * @returns {Children}
 */
export function Chart({ result: { columns, rows }, route }) {
  const isLine = route.get("chart") === "line";
  const yChoices = columns.filter(({ type }) => isNumeric(type));
  const xChoices = isLine ? columns.filter(({ type }) => isNumeric(type) || isTime(type)) : columns;
  const y = yChoices.find(({ name }) => name === route.get("y")) ?? yChoices.at(-1);
  if (!y) return empty("A chart needs a column of numbers.");
  const x = xChoices.find(({ name }) => name === route.get("x")) ?? xChoices.find((column) => column !== y) ?? y;

  /** @type {(axis: string, label: string, choices: Api.Column[], chosen: Api.Column) => Children} */
  const select = (axis, label, choices, chosen) =>
    h(Select, {
      label,
      choices: choices.map(({ name }) => name),
      chosen: chosen.name,
      onChoose: (name) => adjust({ [axis]: name }),
    });
  return h(
    "div",
    { class: "padded stack" },
    h("div", { class: "toolbar" }, select("y", "Values", yChoices, y), "by", select("x", "Labels", xChoices, x)),
    h(isLine ? Line : Bars, { rows, x, y }),
  );
}

/**
 * @param {Series} props
 * @returns {Children}
 */
function Bars({ rows, x, y }) {
  const shown = rows.slice(0, MAX_BARS);
  const values = shown.map((row) => position(row[y.name], y.type)).map((n) => (Number.isFinite(n) ? n : 0));
  const low = Math.min(0, ...values);
  const extent = Math.max(0, ...values) - low || 1;
  const bars = shown.map((row, index) => {
    const label = displayText(row[x.name], x.type, "UTC");
    const value = values[index];
    const style = {
      marginLeft: percent((Math.min(0, value) - low) / extent),
      width: percent(Math.abs(value) / extent),
    };
    return h(
      "li",
      null,
      h("span", { class: "lane-name", title: label }, label),
      h("div", null, h("div", { class: "fill", style })),
      h("span", { class: "number" }, toText(row[y.name])),
    );
  });
  return [
    h("ol", { class: "bars", "aria-label": `${y.name} by ${x.name}` }, bars),
    rows.length > MAX_BARS && h("p", { class: "soft" }, `The first ${MAX_BARS} of ${count(rows.length)} rows.`),
  ];
}

/**
 * @param {number[]} values
 * @returns {{start: number, end: number}} from the least to the greatest, and never empty
 */
function extentOf(values) {
  const [start, end] = values.length > 0 ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const margin = start === end ? Math.max(1, Math.abs(start) * 1e-6) : 0;
  return { start: start - margin, end: end + margin };
}

/**
 * @param {Series} props
 * @returns {Children}
 */
function Line({ rows, x, y }) {
  const [axis, width] = useWidth();
  const points = rows
    .map((row) => ({ row, x: position(row[x.name], x.type), y: position(row[y.name], y.type) }))
    .filter((point) => Number.isFinite(point.x) && Number.isFinite(point.y))
    .sort((a, b) => a.x - b.x);

  const across = extentOf(points.map((point) => point.x));
  const xTicks = isTime(x.type)
    ? timeTicks(across.start, across.end, Math.max(2, width / TICK_PIXELS), "UTC")
    : numberTicks(across.start, across.end);
  const values = extentOf([0, ...points.map((point) => point.y)]);
  const yTicks = numberTicks(values.start, values.end);
  const [bottom, top] = [yTicks[0].value, yTicks[yTicks.length - 1].value];

  const placed = points.map((point) => ({
    left: (point.x - across.start) / (across.end - across.start),
    top: (top - point.y) / (top - bottom),
    title: `${displayText(point.row[x.name], x.type, "UTC")}: ${toText(point.row[y.name])}`,
  }));
  const dots = (placed.length <= MAX_DOTS ? placed : []).map((point) =>
    h("span", { class: "point", title: point.title, style: { left: percent(point.left), top: percent(point.top) } }),
  );
  const line = h(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    yTicks.map((_, index) => h("path", { class: "rule", d: `M0 ${index / (yTicks.length - 1)}H1` })),
    h("polyline", { points: placed.map((point) => `${point.left},${point.top}`).join(" ") }),
  );
  const omitted = rows.length - points.length;
  return [
    h(
      "div",
      { class: "line-chart", role: "img", "aria-label": `${y.name} by ${x.name}` },
      h(
        "div",
        { class: "scale" },
        yTicks.toReversed().map(({ label }) => h("span", null, label)),
      ),
      h("div", { class: "plot" }, line, dots),
      h("span", { class: "soft" }, x.type === "timestamptz" ? "UTC" : ""),
      h("div", { class: "axis", ref: axis }, tickLabels(xTicks, across, width)),
    ),
    omitted > 0 && h("p", { class: "soft" }, `Not drawn: ${plural(omitted, "row")} without a finite value.`),
  ];
}
