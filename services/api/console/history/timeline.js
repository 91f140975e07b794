// The timeline of a page of versions. Dragging over its lanes picks a time, and dragging over its axis zooms.

import { TICK_PIXELS, tickLabels, useWidth } from "../components/axis.js";
import { Button } from "../components/basics.js";
import { count, percent, plural } from "../lib/format.js";
import { Fragment, h, useMemo, useState } from "../lib/preact.js";
import { adjust } from "../lib/route.js";
import { timeTicks } from "../lib/ticks.js";
import { formatTime, fromMicroseconds, toMicroseconds } from "../lib/time.js";
import { columnLanes, drawLane, versionLane } from "./lanes.js";
import { DAY, confine, decodeRange, encodeRange, fullRange, scale, shareOf, shift } from "./range.js";

/** @import { Schema } from "../lib/schema.js" */
/** @import { Range } from "./range.js" */
/** @import { History } from "./versions.js" */
/** @typedef {{purpose: "pick" | "zoom", range: Range, from: number, to: number}} Drag with shares of the range */

/** A drag over the axis that is shorter is a slip of the hand. */
const LEAST_ZOOM_PIXELS = 4;
/** With at most this many columns, those that do not change have lanes from the start. */
const FEW_COLUMNS = 6;

/**
 * @param {{history: History, schema: Schema, route: URLSearchParams, onPick: (at: string) => void}} props
 * @returns {Children}
 */
export function Timeline({ history, schema, route, onPick }) {
  const { versions } = history;
  const [axis, width] = useWidth();
  const [drag, setDrag] = useState(/** @type {Drag | null} */ (null));
  const [showsUnchanged, setShowsUnchanged] = useState(schema.values.length <= FEW_COLUMNS);

  const bounds = fullRange(versions, history.now);
  const zoom = decodeRange(route.get("zoom"));
  // A refresh may bring new versions, which must not move the axis under the pointer.
  const range = drag?.range ?? (zoom ? confine(zoom, bounds) : bounds);
  const at = route.get("at");
  const picked = at ? toMicroseconds(at, schema.zone) : history.now;

  const columns = useMemo(() => columnLanes(versions, schema), [versions]);
  const lanes = [versionLane(history), ...columns.filter((lane) => lane.changes || showsUnchanged)];
  const drawnLanes = useMemo(
    () => lanes.map((lane) => drawLane(lane, range, width)),
    [history, showsUnchanged, range.start, range.end, width],
  );

  /** @type {(share: number) => number} */
  const timeAt = (share) => range.start + share * (range.end - range.start);
  /** @type {(share: number) => string} */
  const textAt = (share) => roundedTime(timeAt(share), (range.end - range.start) / width, schema);

  /** @param {Range} wanted */
  function setRange(wanted) {
    const isAll = wanted.end - wanted.start >= bounds.end - bounds.start - 1;
    adjust({ zoom: isAll ? "" : encodeRange(confine(wanted, bounds)) });
  }

  /** @param {Drag} finished */
  function finishDrag({ purpose, from, to }) {
    if (purpose === "pick") onPick(textAt(to));
    else if (Math.abs(to - from) * width >= LEAST_ZOOM_PIXELS) {
      setRange({ start: timeAt(Math.min(from, to)), end: timeAt(Math.max(from, to)) });
    }
  }

  /** @type {(purpose: Drag["purpose"]) => Record<string, (event: PointerEvent) => void>} */
  const dragging = (purpose) => ({
    onPointerDown(event) {
      if (event.button !== 0) return;
      /** @type {Element} */ (event.currentTarget).setPointerCapture(event.pointerId);
      setDrag({ purpose, range, from: pointerShare(event), to: pointerShare(event) });
    },
    onPointerMove: (event) => drag && setDrag({ ...drag, to: pointerShare(event) }),
    onPointerUp: (event) => drag && finishDrag({ ...drag, to: pointerShare(event) }),
    onLostPointerCapture: () => setDrag(null),
  });

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    /** @param {import("./versions.js").Version | undefined} version */
    function pick(version) {
      if (!version) return;
      onPick(formatTime(version.from, schema.zone));
      const share = shareOf(range, version.start);
      if (share < 0 || share > 1) setRange(shift(range, share - 0.5));
    }
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => pick(versions.findLast(({ end }) => end <= picked)),
      ArrowRight: () => pick(versions.find(({ start }) => start > picked)),
      Home: () => pick(versions[0]),
      End: () => pick(versions.at(-1)),
      "+": () => setRange(scale(range, 0.5, picked)),
      "-": () => setRange(scale(range, 2, picked)),
      0: () => setRange(bounds),
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  const cursor = drag?.purpose === "pick" ? drag.to : shareOf(range, picked);
  const tracks = h(
    "div",
    { class: "tracks", tabIndex: 0, ...sliderAttributes(history), ...dragging("pick"), onKeyDown },
    drawnLanes,
    cursor >= 0 && cursor <= 1 && h("div", { class: "cursor", style: { left: percent(cursor) } }),
  );
  const names = lanes.map(({ name }) => h("div", { class: "lane-name", title: name }, name));
  const ticks = timeTicks(range.start, range.end, Math.max(2, width / TICK_PIXELS), schema.zone);
  const unchanged = columns.filter((lane) => !lane.changes).length;

  return h(
    Fragment,
    null,
    h(
      "div",
      { class: "timeline scroll" },
      h("div", null, names),
      tracks,
      h("div", { class: "axis-name lane-name soft", title: schema.zone }, axisName(range, schema.zone)),
      h(
        "div",
        { class: "axis", ref: axis, title: "Drag to zoom", ...dragging("zoom") },
        tickLabels(ticks, range, width),
        drag?.purpose === "zoom" && selection(drag),
      ),
    ),
    h(
      "footer",
      { class: "toolbar spread" },
      h(
        "span",
        null,
        drag?.purpose === "pick" ? textAt(drag.to) : "Drag over the lanes to pick a time, or over the axis to zoom.",
      ),
      h(
        "div",
        { class: "toolbar" },
        unchanged > 0 &&
          h(
            Button,
            { onClick: () => setShowsUnchanged(!showsUnchanged) },
            `${showsUnchanged ? "Hide" : "Show"} ${plural(unchanged, "unchanged field")}`,
          ),
        zoomButtons(range, bounds, picked, setRange),
      ),
    ),
  );
}

/**
 * @param {Range} range
 * @param {string} zone
 * @returns {string} the zone; or for a range whose ticks may name no date, its first day with the zone's offset
 */
function axisName({ start, end }, zone) {
  const [date, , offset] = formatTime(fromMicroseconds(start), zone).split(" ");
  return end - start < DAY ? `${date} ${offset}` : zone;
}

/** @type {(event: PointerEvent) => number} */
function pointerShare(event) {
  const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
  return Math.min(1, Math.max(0, (event.clientX - box.left) / box.width));
}

/**
 * @param {number} time microseconds
 * @param {number} precision the microseconds of one pixel; the time gets no more digits than that calls for
 * @param {Schema} schema
 * @returns {string}
 */
function roundedTime(time, precision, schema) {
  const unit = [60e6, 1e6, 1e3].find((candidate) => candidate <= precision) ?? 1;
  const text = formatTime(fromMicroseconds(Math.ceil(time / unit) * unit), schema.zone);
  return schema.isDaily ? text.slice(0, 10) : text;
}

/** @type {(history: History) => object} */
const sliderAttributes = ({ total, valid, nearest }) => ({
  role: "slider",
  "aria-label": "Version",
  "aria-valuemin": 1,
  "aria-valuemax": total,
  "aria-valuenow": nearest?.number ?? 1,
  "aria-valuetext": valid ? `version ${count(valid.number)}` : "no row",
});

/** @type {(drag: Drag) => Children} */
const selection = ({ from, to }) =>
  h("div", { class: "selection", style: { left: percent(Math.min(from, to)), width: percent(Math.abs(to - from)) } });

/** @type {(range: Range, bounds: Range, picked: number, setRange: (range: Range) => void) => Children} */
function zoomButtons(range, bounds, picked, setRange) {
  const isAtStart = range.start <= bounds.start;
  const isAtEnd = range.end >= bounds.end - 1;
  /** @type {(label: string, text: string, target: Range, unavailable: boolean) => Children} */
  const button = (label, text, target, unavailable) =>
    h(Button, { label, unavailable, onClick: () => setRange(target) }, text);
  return h(
    "div",
    { class: "joined", role: "group", "aria-label": "Zoom" },
    button("Earlier", "←", shift(range, -0.5), isAtStart),
    button("Zoom out", "−", scale(range, 2, picked), isAtStart && isAtEnd),
    button("Fit", "Fit", bounds, isAtStart && isAtEnd),
    button("Zoom in", "+", scale(range, 0.5, picked), false),
    button("Later", "→", shift(range, 0.5), isAtEnd),
  );
}
