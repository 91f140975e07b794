// The small parts that every view is made of.

import { count, sentence } from "../lib/format.js";
import { h, useLayoutEffect, useState } from "../lib/preact.js";

/**
 * @param {{title: string, actions?: Children, children?: Children}} props
 * @returns {Children}
 */
export function Card({ title, actions, children }) {
  return h(
    "section",
    { class: "card", "aria-label": title },
    h("header", null, h("h2", null, title), actions),
    children,
  );
}

/**
 * @param {{severity: Api.Severity, children?: Children}} props
 * @returns {Children}
 */
export function Notice({ severity, children }) {
  return h("div", { class: `notice ${severity}`, role: severity === "failing" ? "alert" : "status" }, children);
}

/** @type {(text: string, severity?: Api.Severity, title?: string) => Children} */
export const badge = (text, severity = "note", title) => h("span", { class: `badge ${severity}`, title }, text);

/**
 * @param {string} message of the server's, which puts commands between backticks
 * @returns {Children} a sentence, with those as code
 */
export function prose(message) {
  const parts = sentence(message).split(/`(ziplake [^`]*)`/);
  return parts.map((part, index) => (index % 2 === 1 ? h("code", null, part) : part));
}

/** @type {(...children: Children[]) => Children} */
export const empty = (...children) => h("p", { class: "empty" }, ...children);

/**
 * A button that keeps the keyboard's focus when it becomes unavailable, as "Next" does on the last page.
 * @param {{onClick: () => void, unavailable?: boolean, label?: string, children?: Children}} props
 * @returns {Children}
 */
export function Button({ onClick, unavailable = false, label, children }) {
  const naming = { "aria-label": label, title: label };
  return h(
    "button",
    { type: "button", ...naming, "aria-disabled": unavailable, onClick: () => unavailable || onClick() },
    children,
  );
}

/**
 * Buttons of which one is pressed.
 * @param {{label: string, choices: Record<string, string>, chosen: string, onChoose: (choice: string) => void}} props
 * @returns {Children}
 */
export function Switch({ label, choices, chosen, onChoose }) {
  const buttons = Object.entries(choices).map(([choice, text]) =>
    h("button", { type: "button", "aria-pressed": choice === chosen, onClick: () => onChoose(choice) }, text),
  );
  return h("div", { class: "switch", role: "group", "aria-label": label }, buttons);
}

/**
 * @param {{label: string, value: string, onInput: (value: string) => void, placeholder?: string, kind?: string}} props
 * @returns {Children}
 */
export function Field({ label, value, onInput, placeholder, kind = "" }) {
  const input = h("input", {
    value,
    placeholder,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    onInput: (event) => onInput(event.currentTarget.value),
  });
  return h("label", { class: `field ${kind}` }, h("span", { title: label }, label), input);
}

/**
 * @param {{label: string, choices: string[], chosen: string, onChoose: (choice: string) => void}} props
 * @returns {Children}
 */
export function Select({ label, choices, chosen, onChoose }) {
  /** @param {Event} event */
  const onChange = (event) => onChoose(/** @type {HTMLSelectElement} */ (event.currentTarget).value);
  return h(
    "select",
    { "aria-label": label, value: chosen, onChange },
    choices.map((choice) => h("option", { value: choice }, choice)),
  );
}

/**
 * @param {{onSubmit: () => void, kind?: string, children?: Children}} props
 * @returns {Children}
 */
export function Form({ onSubmit, kind = "toolbar", children }) {
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    onSubmit();
  }
  return h("form", { class: kind, onSubmit: submit }, children);
}

/**
 * What is being typed over a value from the address. It starts again when that value changes.
 * @template T
 * @param {T} value
 * @returns {[T, (draft: T) => void]}
 */
export function useDraft(value) {
  const [draft, setDraft] = useState(value);
  useLayoutEffect(() => setDraft(value), [JSON.stringify(value)]);
  return [draft, setDraft];
}

/**
 * @param {object} props
 * @param {number} props.offset
 * @param {number} props.shown how many this page has
 * @param {number} props.size how many a full page has
 * @param {number} [props.total] unless it is unknown
 * @param {boolean} [props.hasMore] in place of the total
 * @param {(offset: number) => void} props.onPage
 * @returns {Children}
 */
export function Pager({ offset, shown, size, total, hasMore = offset + shown < (total ?? 0), onPage }) {
  if (offset === 0 && !hasMore) return null;
  const range = shown ? `${count(offset + 1)}–${count(offset + shown)}` : "none";
  return h(
    "div",
    { class: "pager" },
    h("span", { class: "soft" }, total === undefined ? range : `${range} of ${count(total)}`),
    h(Button, { unavailable: offset === 0, onClick: () => onPage(Math.max(0, offset - size)) }, "Previous"),
    h(Button, { unavailable: !hasMore, onClick: () => onPage(offset + size) }, "Next"),
  );
}

/**
 * @param {string[]} names
 * @param {string[]} [numeric] those of them that head numbers
 * @returns {Children}
 */
export function tableHead(names, numeric = []) {
  const cells = names.map((name) => h("th", { scope: "col", class: numeric.includes(name) ? "number" : "" }, name));
  return h("thead", null, h("tr", null, cells));
}

/** @type {(name: string, value: Children, detail?: Children) => Children} */
export const figure = (name, value, detail) =>
  h("div", null, h("dt", null, name), h("dd", null, h("b", null, value), detail && h("small", null, " ", detail)));
