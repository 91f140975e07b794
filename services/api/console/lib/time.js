// Times in a zone. Text is converted to text, so that no microsecond is lost; numbers are only for placing on an axis.

const TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d+))?)? ?(Z|[+-]\d\d:\d\d)?$/;
const MINUTE_MS = 60_000;

export const BROWSER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @type {Map<string, Intl.DateTimeFormat>} */
const offsetFormats = new Map();

/**
 * @param {string} zone
 * @returns {Intl.DateTimeFormat} for UTC if the browser does not know the zone; the shown offset then says so
 */
function offsetFormat(zone) {
  try {
    return new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
  } catch {
    return offsetFormat("UTC");
  }
}

/**
 * @param {number} milliseconds since 1970
 * @param {string} zone
 * @returns {number} the whole minutes by which the zone's clocks are then ahead of UTC
 */
function offsetMinutes(milliseconds, zone) {
  const format = offsetFormats.get(zone) ?? offsetFormat(zone);
  offsetFormats.set(zone, format);
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(milliseconds)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes));
}

/**
 * @param {number} milliseconds since 1970
 * @param {string} zone
 * @returns {number} what the zone's clocks show then, as if that were UTC
 */
export function toWallClock(milliseconds, zone) {
  return milliseconds + offsetMinutes(milliseconds, zone) * MINUTE_MS;
}

/**
 * @param {number} wallClock
 * @param {string} zone
 * @returns {number} the inverse of `toWallClock`
 */
export function fromWallClock(wallClock, zone) {
  const guess = wallClock - offsetMinutes(wallClock, zone) * MINUTE_MS;
  return wallClock - offsetMinutes(guess, zone) * MINUTE_MS;
}

/**
 * @param {string} text a date or a time
 * @param {string} zone for text without an offset
 * @returns {{milliseconds: number, fraction: string} | undefined} its whole second, and six more digits
 */
function parse(text, zone) {
  const [, date, clock = "00:00", seconds = ":00", digits = "", offset] = TIME.exec(text) ?? [];
  const parsed = date ? Date.parse(`${date}T${clock}${seconds}${offset ?? "Z"}`) : NaN;
  if (Number.isNaN(parsed)) return undefined;
  return { milliseconds: offset ? parsed : fromWallClock(parsed, zone), fraction: digits.padEnd(6, "0").slice(0, 6) };
}

/**
 * @param {string} text a date or a time
 * @param {string} zone for text without an offset
 * @returns {number} microseconds since 1970, or NaN
 */
export function toMicroseconds(text, zone) {
  const parsed = parse(text, zone);
  return parsed ? parsed.milliseconds * 1000 + Number(parsed.fraction) : NaN;
}

/**
 * @param {number} microseconds since 1970
 * @returns {string} RFC 3339
 */
export function fromMicroseconds(microseconds) {
  const seconds = Math.floor(Math.round(microseconds) / 1e6);
  const fraction = String(Math.round(microseconds) - seconds * 1e6).padStart(6, "0");
  return `${new Date(seconds * 1000).toISOString().slice(0, 19)}.${fraction}Z`;
}

/** @type {(time: string) => boolean} */
export const isOpenEnd = (time) => time.startsWith("9999-12-31");

/**
 * A time as the zone's clocks show it, with its offset: `2025-03-01 18:00:00.123456 +08:00`. The server reads that back
 * as the same instant. A date stays a date.
 * @param {string} text
 * @param {string} zone
 * @returns {string}
 */
export function formatTime(text, zone) {
  const parsed = text.includes(":") && parse(text, zone);
  if (!parsed) return text;
  // East of Greenwich, the end of time would fall in the year 10000.
  const offset = isOpenEnd(text) ? 0 : offsetMinutes(parsed.milliseconds, zone);
  const clock = new Date(parsed.milliseconds + offset * MINUTE_MS).toISOString().slice(0, 19).replace("T", " ");
  const fraction = `.${parsed.fraction}`.replace(/\.000000$|000$/, "");
  const hoursAndMinutes = new Date(Math.abs(offset) * MINUTE_MS).toISOString().slice(11, 16);
  return `${clock}${fraction} ${offset < 0 ? "-" : "+"}${hoursAndMinutes}`;
}

/**
 * For the times of the server's own doings, whose fractions are noise.
 * @type {(text: string, zone: string) => string}
 */
export const formatToSecond = (text, zone) => formatTime(text, zone).replace(/\.\d+/, "");

/** @type {(earlier: string, later: string) => number} */
export const secondsBetween = (earlier, later) => (Date.parse(later) - Date.parse(earlier)) / 1000;
