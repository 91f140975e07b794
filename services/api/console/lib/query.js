// SQL for the server: quoting, and running a query without reading more of its result than a page can hold.

import { request } from "./api.js";

const MAX_ROWS = 10_000;
const MAX_CHARACTERS = 32 * 1024 * 1024;

/** @type {(name: string) => string} */
export const quoteIdentifier = (name) => `"${name.replaceAll('"', '""')}"`;

/** @type {(text: string) => string} */
export const quoteLiteral = (text) => `'${text.replaceAll("'", "''")}'`;

/** @type {(table: string) => string} */
export const quoteTable = (table) => table.split(".").map(quoteIdentifier).join(".");

/**
 * @param {string} sql
 * @param {string | undefined} at the time of the tables that the query gives none
 * @param {AbortSignal} signal
 * @returns {Promise<Api.Result & {truncated?: true}>}
 */
export function runQuery(sql, at, signal) {
  return request(["sql"], { method: "POST", body: sql, parameters: { columns: [""], at }, signal, read: readRows });
}

/**
 * Reads `{"columns": [...], "rows": [...]}` as it arrives. At a row beyond the limits it hangs up, which ends the query
 * on the server, and closes the JSON itself, adding `"truncated": true`.
 * @param {Response} reply
 * @returns {Promise<string>}
 */
async function readRows(reply) {
  if (!reply.body) return "";
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  let depth = 0;
  let arrays = 0;
  let rows = 0;
  let inString = false;
  let escaped = false;

  for (;;) {
    const { done, value: chunk } = await reader.read();
    if (done) return text;
    for (let index = 0; index < chunk.length; index++) {
      const character = chunk[index];
      if (escaped) {
        escaped = false;
      } else if (inString) {
        escaped = character === "\\";
        inString = character !== '"';
      } else if (character === '"') {
        inString = true;
      } else if (character === "{" || character === "[") {
        depth++;
        if (depth === 2) arrays++;
      } else if (character === "}" || character === "]") {
        depth--;
      } else if (character === "," && depth === 2 && arrays === 2) {
        // Between two rows: the first array holds the columns, and the second the rows.
        rows++;
        if (rows === MAX_ROWS || text.length + index > MAX_CHARACTERS) {
          await reader.cancel();
          return `${text}${chunk.slice(0, index)}], "truncated": true}`;
        }
      }
    }
    text += chunk;
  }
}
