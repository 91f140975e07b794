// One value of a row. It is only ever a text node.

import { count, toText } from "../lib/format.js";
import { Fragment, h, useState } from "../lib/preact.js";
import { formatTime } from "../lib/time.js";

/** Up to this length, a value without spaces is never broken over lines. The longest decimal has 40 characters. */
const UNBROKEN_LENGTH = 40;
/** A longer value shows only an excerpt, until it is asked for the rest. */
const LONG_LENGTH = 120;
const EXCERPT_LENGTH = 80;

/**
 * @param {Api.Value} value
 * @param {string | undefined} type
 * @param {string} zone
 * @returns {string}
 */
export function displayText(value, type, zone) {
  if (value === "") return '""';
  return type === "timestamptz" && typeof value === "string" ? formatTime(value, zone) : toText(value);
}

/**
 * @param {string} text
 * @param {string} other
 * @returns {string} a part of the text that has its first difference from the other
 */
function excerpt(text, other) {
  let shared = 0;
  while (shared < text.length && text[shared] === other[shared]) shared++;
  const start = shared < EXCERPT_LENGTH / 2 ? 0 : shared - EXCERPT_LENGTH / 4;
  const end = start + EXCERPT_LENGTH;
  return `${start > 0 ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
}

/**
 * @param {{value: Api.Value, type?: string, zone: string, comparedWith?: Api.Value}} props
 * @returns {Children}
 */
export function Value({ value, type, zone, comparedWith = "" }) {
  const [isExpanded, setExpanded] = useState(false);
  if (value === null || value === "") return h("span", { class: "value absent" }, value === null ? "null" : "empty");

  const text = displayText(value, type, zone);
  if (text.length <= LONG_LENGTH) {
    const isUnbroken = text.length <= UNBROKEN_LENGTH && (type === "timestamptz" || !/\s/.test(text));
    return h("span", { class: isUnbroken ? "value unbroken" : "value" }, text);
  }
  return h(
    Fragment,
    null,
    h(
      "span",
      { class: isExpanded ? "value expanded" : "value" },
      isExpanded ? text : excerpt(text, toText(comparedWith)),
    ),
    h(
      "button",
      { type: "button", class: "link more", "aria-expanded": isExpanded, onClick: () => setExpanded(!isExpanded) },
      isExpanded ? "less" : `all ${count(text.length)} characters`,
    ),
  );
}
