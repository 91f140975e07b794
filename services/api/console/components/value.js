// One value of a row. It is only ever a text node.

import { count, toText } from "../lib/format.js";
import { Fragment, h, useState } from "../lib/preact.js";
import { formatTime } from "../lib/time.js";

/** Up to this length, a value without spaces is never broken over lines. The longest decimal has 40 characters. */
const UNBROKEN_LENGTH = 40;
const PREVIEW_LENGTH = 120;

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
 * A long value shows its start, and a button for the rest.
 * @param {{value: Api.Value, type?: string, zone: string}} props
 * @returns {Children}
 */
export function Value({ value, type, zone }) {
  const [isExpanded, setExpanded] = useState(false);
  if (value === null || value === "") return h("span", { class: "value absent" }, value === null ? "null" : "empty");

  const text = displayText(value, type, zone);
  if (text.length <= PREVIEW_LENGTH) {
    const isUnbroken = text.length <= UNBROKEN_LENGTH && (type === "timestamptz" || !/\s/.test(text));
    return h("span", { class: isUnbroken ? "value unbroken" : "value" }, text);
  }
  return h(
    Fragment,
    null,
    h("span", { class: isExpanded ? "value expanded" : "value" }, isExpanded ? text : `${text.slice(0, 80)}…`),
    h(
      "button",
      { type: "button", class: "link more", "aria-expanded": isExpanded, onClick: () => setExpanded(!isExpanded) },
      isExpanded ? "less" : `all ${count(text.length)} characters`,
    ),
  );
}
