// A key's history: which version holds at a time, a timeline, and what each version changed.

import { Button, Card, Field, Form, empty, useDraft } from "../components/basics.js";
import { loaded } from "../components/loaded.js";
import { count, plural } from "../lib/format.js";
import { Fragment, h } from "../lib/preact.js";
import { POLL_MS, useResource } from "../lib/resource.js";
import { adjust, link, navigate, offsetOf } from "../lib/route.js";
import { formatTime, toMicroseconds } from "../lib/time.js";
import { Changes } from "./changes.js";
import { Lifetime } from "./lifetime.js";
import { Record } from "./record.js";
import { Timeline } from "./timeline.js";
import { PAGE_SIZE, loadHistory } from "./versions.js";

/** @import { Schema } from "../lib/schema.js" */
/** @import { History } from "./versions.js" */

/**
 * @param {{schema: Schema, route: URLSearchParams}} props
 * @returns {Children}
 */
export function HistoryView({ schema, route }) {
  const rows = h("a", { href: link({ table: schema.table }) }, "find a row");
  return h(
    Fragment,
    null,
    h(KeyForm, { schema, route }),
    route.has("key")
      ? h(KeyHistory, { schema, route })
      : h("div", { class: "card" }, empty("Enter a key, or ", rows, " by any column and click its key.")),
  );
}

/**
 * @param {{schema: Schema, route: URLSearchParams}} props
 * @returns {Children}
 */
function KeyForm({ schema, route }) {
  const [key, setKey] = useDraft(schema.key.map((_, part) => route.getAll("key")[part] ?? ""));
  const [at, setAt] = useDraft(route.get("at") ?? "");
  const [knownAt, setKnownAt] = useDraft(route.get("known_at") ?? "");
  const show = () => navigate({ key, at: at.trim(), known_at: knownAt.trim(), offset: "", zoom: "" });
  return h(
    Form,
    { onSubmit: show },
    schema.key.map((label, part) =>
      h(Field, { label, value: key[part], onInput: (text) => setKey(key.with(part, text)) }),
    ),
    h(Field, { label: "As of", kind: "time", value: at, onInput: setAt, placeholder: `now, in ${schema.zone}` }),
    h(Field, { label: "Known at", kind: "time", value: knownAt, onInput: setKnownAt, placeholder: "now" }),
    h("button", { class: "primary" }, "Show"),
  );
}

/**
 * @param {{schema: Schema, route: URLSearchParams}} props
 * @returns {Children}
 */
function KeyHistory({ schema, route }) {
  const wanted = {
    key: route.getAll("key"),
    at: route.get("at") ?? "",
    knownAt: route.get("known_at") ?? "",
    offset: offsetOf(route),
  };
  const resource = useResource((signal) => loadHistory(schema, wanted, signal), {
    subject: [schema.table, wanted.key, wanted.knownAt],
    view: [wanted.at, wanted.offset],
    every: POLL_MS,
  });

  return loaded(resource, (history) => {
    if (history.total === 0) {
      const when = wanted.knownAt ? ` as known at ${formatTime(wanted.knownAt, schema.zone)}` : "";
      return h("div", { class: "card" }, empty(`The key ${wanted.key.join(", ")} has no version${when}.`));
    }
    // The page stays where it is when a time on it is picked.
    /** @type {(at: string) => void} */
    const onPick = (at) => adjust({ at, offset: history.total > PAGE_SIZE ? history.offset : undefined });
    return [
      h(
        Card,
        {
          title: "Timeline",
          actions: [h("p", { class: "verdict", role: "status" }, verdict(history, schema)), pager(history)],
        },
        history.total > PAGE_SIZE && h(Lifetime, { history, schema, onPage }),
        history.versions.length > 0
          ? h(Timeline, { history, schema, route, onPick })
          : empty("This page is past the last version."),
      ),
      h("div", { class: "columns" }, h(Changes, { history, schema, onPick }), h(Record, { history, schema })),
    ];
  });
}

/** @type {(offset: number) => void} */
const onPage = (offset) => navigate({ offset, zoom: "" });

/**
 * @param {History} history
 * @param {Schema} schema
 * @returns {string}
 */
function verdict({ at, now, valid, nearest, total }, { zone }) {
  const time = at ? `As of ${formatTime(at, zone)}` : "Now";
  if (valid) {
    const deleted = valid.isTombstone ? ", which marks the row as deleted" : "";
    return `${time}: version ${count(valid.number)} of ${count(total)}${deleted}.`;
  }
  const instant = at ? toMicroseconds(at, zone) : now;
  if (nearest && instant < nearest.start) return `${time}: no row yet. It starts at ${formatTime(nearest.from, zone)}.`;
  if (nearest?.deleted && instant >= nearest.end) {
    return `${time}: no row. It was deleted at ${formatTime(nearest.to, zone)}.`;
  }
  return `${time}: no row. The key has ${plural(total, "version")} at other times.`;
}

/**
 * @param {History} history
 * @returns {Children}
 */
function pager({ offset, total, versions }) {
  if (offset === 0 && total <= PAGE_SIZE) return null;
  const last = Math.max(0, total - PAGE_SIZE);
  /** @type {(text: string, target: number, unavailable: boolean) => Children} */
  const button = (text, target, unavailable) => h(Button, { unavailable, onClick: () => onPage(target) }, text);
  return h(
    "div",
    { class: "pager" },
    versions.length > 0 &&
      h("span", { class: "soft" }, `Versions ${count(offset + 1)}–${count(offset + versions.length)}`),
    button("Oldest", 0, offset === 0),
    button("Older", Math.max(0, offset - PAGE_SIZE), offset === 0),
    button("Newer", Math.min(last, offset + PAGE_SIZE), offset >= last),
    button("Newest", last, offset === last),
  );
}
