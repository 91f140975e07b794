// The stretch of time that the timeline shows, and the ways to move it. Times are microseconds since 1970.

/** @typedef {{start: number, end: number}} Range */

export const DAY = 86_400e6;
const SHORTEST = 10;

/**
 * All of a page. An open version gets a share of the width, not all the time until now, which could dwarf the rest.
 * @param {import("./versions.js").Version[]} versions at least one
 * @param {number} now
 * @returns {Range}
 */
export function fullRange(versions, now) {
  const { start } = versions[0];
  const last = versions[versions.length - 1];
  if (last.end !== Infinity) return { start, end: last.end + (last.deleted ? (last.end - start) / 12 : 0) };
  if (versions.length === 1) return { start, end: start + Math.max(1, Math.ceil((1.1 * (now - start)) / DAY)) * DAY };
  return { start, end: last.start + Math.max(SHORTEST, (last.start - start) / 6) };
}

/**
 * @param {Range} range
 * @param {Range} bounds
 * @returns {Range} moved, and if need be shortened, to lie within the bounds
 */
export function confine(range, bounds) {
  const length = Math.min(bounds.end - bounds.start, Math.max(SHORTEST, range.end - range.start));
  const start = Math.max(bounds.start, Math.min(range.start, bounds.end - length));
  return { start, end: start + length };
}

/**
 * @param {Range} range
 * @param {number} factor by which it gets longer
 * @param {number} time It stays in its place if it is in the range; otherwise the middle does.
 * @returns {Range}
 */
export function scale({ start, end }, factor, time) {
  const fixed = start <= time && time <= end ? time : (start + end) / 2;
  return { start: fixed - (fixed - start) * factor, end: fixed + (end - fixed) * factor };
}

/** @type {(range: Range, share: number) => Range} */
export const shift = ({ start, end }, share) => ({
  start: start + (end - start) * share,
  end: end + (end - start) * share,
});

/** @type {(range: Range, time: number) => number} */
export const shareOf = ({ start, end }, time) => (time - start) / (end - start);

/** @type {(range: Range) => string} */
export const encodeRange = ({ start, end }) => `${Math.round(start)}_${Math.round(end)}`;

/**
 * @param {string | null} text
 * @returns {Range | undefined}
 */
export function decodeRange(text) {
  const [, start, end] = /^(-?\d{1,18})_(-?\d{1,18})$/.exec(text ?? "") ?? [];
  return start ? { start: Number(start), end: Number(end) } : undefined;
}
