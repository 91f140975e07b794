// What each version changed, newest first. A delete is an entry of its own, at its own time.

import { Card, badge } from "../components/basics.js";
import { Value } from "../components/value.js";
import { count, plural } from "../lib/format.js";
import { h, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { formatTime, formatToSecond } from "../lib/time.js";
import { changesBetween } from "./versions.js";

/** @import { Schema } from "../lib/schema.js" */
/** @import { Change, History, Version } from "./versions.js" */
/** @typedef {{history: History, schema: Schema, onPick: (at: string) => void}} Props */

/** An entry shows so many fields until it is asked for all. */
const PREVIEW_FIELDS = 8;
const LATE = "It was committed after an event of this key with a later time.";

/**
 * @param {Props} props
 * @returns {Children}
 */
export function Changes({ history, schema, onPick }) {
  const list = useRef(/** @type {HTMLOListElement | null} */ (null));
  // Only when the user moves, never on a refresh.
  useLayoutEffect(() => revealPicked(list.current), [history.at]);

  const entries = history.versions.flatMap((version, index) => {
    const props = { history, schema, onPick, version };
    const previous = history.versions[index - 1] ?? history.previous;
    return [
      h(VersionEntry, { key: version.from, ...props, previous }),
      ...(version.deleted ? [h(DeleteEntry, { key: `deleted ${version.to}`, ...props })] : []),
    ];
  });
  const zone = h("span", { class: "soft" }, `${schema.isDaily ? "Days" : "Times"} in ${schema.zone}`);
  return h(
    Card,
    { title: "Changes", actions: zone },
    h("ol", { class: "changes scroll", ref: list }, entries.reverse()),
  );
}

/** @param {HTMLElement | null} list It is scrolled to the picked version. The page itself stays where it is. */
function revealPicked(list) {
  const entry = list?.querySelector("[aria-current]");
  if (!list || !entry) return;
  const top = entry.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (top < 0 || top > list.clientHeight - 60) list.scrollTop += top;
}

/** @type {(time: string, props: Pick<Props, "schema" | "onPick">) => Children} */
function timeButton(time, { schema, onPick }) {
  const text = formatTime(time, schema.zone);
  return h("button", { type: "button", class: "link time", onClick: () => onPick(text) }, text);
}

/**
 * @param {Props & {version: Version}} props
 * @returns {Children}
 */
function DeleteEntry(props) {
  const { version, history } = props;
  return h(
    "li",
    { class: "delete" },
    h("span", { class: "ordinal", "aria-hidden": true }, "×"),
    h(
      "header",
      null,
      timeButton(version.to, props),
      badge("deleted", "failing"),
      version.deleted_late && badge("late", "warning", LATE),
      version.end > history.now && badge("in the future"),
    ),
  );
}

/**
 * @param {Props & {version: Version, previous?: Version}} props
 * @returns {Children}
 */
function VersionEntry(props) {
  const { version, previous, history, schema } = props;
  const [showsAll, setShowsAll] = useState(false);
  const changes = changesBetween(previous?.row, version.row, schema);
  const shown = showsAll ? changes : changes.slice(0, PREVIEW_FIELDS);
  const wasDeleted = previous && (previous.deleted || previous.isTombstone) && !version.isTombstone;

  return h(
    "li",
    { "aria-current": history.valid?.number === version.number ? "true" : undefined },
    h("span", { class: "ordinal" }, count(version.number)),
    h(
      "header",
      null,
      timeButton(version.from, props),
      !previous && badge("first version", "ok"),
      wasDeleted && badge("inserted again", "ok"),
      version.isTombstone && badge("deleted", "failing"),
      version.late && badge("late", "warning", LATE),
      version.late &&
        version.committed &&
        h("span", { class: "soft" }, `arrived ${formatToSecond(version.committed, schema.zone)}`),
      version.start > history.now && badge("in the future"),
    ),
    shown.length > 0 &&
      h(
        "dl",
        null,
        shown.map((change) => changeLine(change, schema.zone)),
      ),
    previous && changes.length === 0 && !version.isTombstone && h("p", { class: "soft" }, "No visible column changed."),
    changes.length > PREVIEW_FIELDS &&
      h(
        "button",
        { type: "button", class: "link", "aria-expanded": showsAll, onClick: () => setShowsAll(!showsAll) },
        showsAll ? "Show fewer" : `Show all ${plural(changes.length, "field")}`,
      ),
  );
}

/** @type {(change: Change, zone: string) => Children} */
function changeLine({ path, type, before, after }, zone) {
  return h(
    "div",
    { key: path },
    h("dt", null, path),
    h(
      "dd",
      null,
      before !== undefined && [
        h("del", null, h(Value, { value: before, comparedWith: after, type, zone })),
        h("span", { class: "soft" }, " → "),
      ],
      after === undefined
        ? h("span", { class: "value absent" }, "removed")
        : h("ins", null, h(Value, { value: after, comparedWith: before, type, zone })),
    ),
  );
}
