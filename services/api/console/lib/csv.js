// A result as a CSV file that is safe to open in a spreadsheet.

import { isNumeric, toText } from "./format.js";

/** What a spreadsheet would run as a formula. */
const FORMULA = /^([\t\r]|\s*[=+\-@])/;

/**
 * Text that looks like a formula gets an apostrophe. Empty text is quoted, which tells it from null.
 * @param {Api.Value} value
 * @param {string} type
 * @returns {string}
 */
function field(value, type) {
  if (value === null) return "";
  const text = toText(value);
  const guarded = !isNumeric(type) && FORMULA.test(text) ? `'${text}` : text;
  return /^$|[",;\t\r\n]/.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

/**
 * @param {Api.Result} result
 * @param {string} name of the file
 */
export function downloadCsv({ columns, rows }, name) {
  const header = columns.map((column) => field(column.name, "string"));
  const records = rows.map((row) => columns.map((column) => field(row[column.name], column.type)));
  const lines = [header, ...records].map((fields) => `${fields.join(",")}\r\n`);

  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" }));
  anchor.download = name;
  anchor.click();
  // Some browsers read the blob only after the click has returned.
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}
