// Counts, sizes, durations and values as people read them.

/** @type {(number: number) => string} */
export const count = (number) => number.toLocaleString("en");

/** @type {(number: number, noun: string) => string} */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(share: number) => string} */
export const percent = (share) => `${100 * Math.min(1, Math.max(0, share))}%`;

/**
 * The server's messages start in lower case and have no full stop.
 * @type {(message: string) => string}
 */
export const sentence = (message) =>
  message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase()).replace(/(?<![.!?])$/, ".");

/**
 * @param {number} size
 * @returns {string}
 */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, size)) / 10));
  const scaled = size / 1024 ** power;
  return `${scaled < 10 ? Number(scaled.toFixed(1)) : Math.round(scaled)} ${units[power]}`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86_400))} d`;
}

/**
 * @param {number} seconds into the past; negative for the future
 * @returns {string}
 */
export function ago(seconds) {
  if (Math.abs(seconds) < 1) return "just now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/** @type {(type: string) => boolean} */
export const isNumeric = (type) => /^(tinyint|smallint|int|bigint|float|double|decimal)\b/.test(type);

/**
 * @param {Api.Value} value
 * @returns {string} JSON, which `JSON.stringify` cannot make of a bigint
 */
export function toJson(value) {
  if (typeof value === "bigint") return String(value);
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(toJson).join(", ")}]`;
  const fields = Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}: ${toJson(field)}`);
  return `{${fields.join(", ")}}`;
}

/** @type {(value: Api.Value) => string} */
export const toText = (value) => (typeof value === "string" ? value : toJson(value));
