// Round values to mark an axis with.

import { fromWallClock, toWallClock } from "./time.js";

/** @typedef {{value: number, label: string}} Tick */

const SECOND = 1e6;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const STEPS = [
  ...[1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]),
  ...[1, 2, 5, 15, 30].map((seconds) => seconds * SECOND),
  ...[1, 2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14].map((days) => days * DAY),
];

/**
 * @param {number} low
 * @param {number} high greater than `low`
 * @returns {Tick[]} about five, from `low` or below to `high` or above
 */
export function numberTicks(low, high) {
  const rough = (high - low) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => {
    const value = (first + index) * step;
    return { value, label: value.toLocaleString("en", { maximumSignificantDigits: 12 }) };
  });
}

/**
 * Times that are round on the zone's clocks.
 * @param {number} start microseconds since 1970
 * @param {number} end
 * @param {number} most how many there is room for
 * @param {string} zone
 * @returns {Tick[]}
 */
export function timeTicks(start, end, most, zone) {
  const [first, last] = [start, end].map((time) => convert(time, zone, toWallClock));
  const least = (end - start) / most;
  const step = STEPS.find((candidate) => candidate >= least);
  const ticks = step ? evenTicks(first, last, step, most) : monthTicks(first, last, least);
  return ticks
    .map(({ value, label }) => ({ value: convert(value, zone, fromWallClock), label }))
    .filter(({ value }) => start <= value && value <= end);
}

/** @type {(time: number, zone: string, by: (milliseconds: number, zone: string) => number) => number} */
function convert(time, zone, by) {
  const milliseconds = Math.floor(time / 1000);
  return time + (by(milliseconds, zone) - milliseconds) * 1000;
}

/** @type {(first: number, last: number, step: number, most: number) => Tick[]} */
function evenTicks(first, last, step, most) {
  const ticks = [];
  for (let value = Math.ceil(first / step) * step; value <= last && ticks.length <= most; value += step) {
    const text = new Date(Math.floor(value / 1000)).toISOString();
    let label = text.slice(11, 16);
    if (step < MINUTE) label = text.slice(11, 19);
    if (step < SECOND) label = text.slice(11, 23);
    if (step < 1000) label = text.slice(16, 23) + String(Math.abs(value % 1000)).padStart(3, "0");
    ticks.push({ value, label: value % DAY === 0 ? text.slice(0, 10) : label });
  }
  return ticks;
}

/** @type {(first: number, last: number, least: number) => Tick[]} */
function monthTicks(first, last, least) {
  const months = [1, 2, 3, 6].find((n) => n * 30 * DAY >= least) ?? 12 * Math.ceil(least / (365 * DAY));
  const date = new Date(0);
  date.setUTCFullYear(new Date(first / 1000).getUTCFullYear());
  const ticks = [];
  for (; date.getTime() * 1000 <= last; date.setUTCMonth(date.getUTCMonth() + months)) {
    ticks.push({ value: date.getTime() * 1000, label: date.toISOString().slice(0, months < 12 ? 7 : 4) });
  }
  return ticks;
}
