// A key's history: a lane for each column that ever changed, a time to pick, and the versions with their changes marked.

import { call } from "./api.js";
import { byId, element, note, percent, redraw, table } from "./dom.js";
import { count, isOpen, plural, text, ticks, time } from "./format.js";

const MOST_VERSIONS = 300;
const MOST_LANES = 8;
const TINTS = 6;
const STEPS = 1000;

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const shown = (value) => (value === null ? element("i.null", "null") : text(value));

/** Counts the requests, so that a slow reply cannot overwrite a later one. */
let asked = 0;

/** Shows what `place` asks for. `go` moves to another key or time. */
export async function showHistory(status, place, go) {
  const turn = ++asked;
  try {
    const draw = await (place.key.length ? loadKey : loadSuggestions)(status, place, go);
    if (turn === asked) draw();
  } catch (error) {
    if (turn === asked) showOnly(error.message, () => element("p.error", error.message));
  }
}

function showOnly(data, draw) {
  redraw(byId("timeline"), data, draw);
  for (const id of ["verdict", "versions"]) redraw(byId(id), null, () => []);
}

async function loadSuggestions(status, _, go) {
  const { events } = await call([status.table, "changes"], [["limit", 50]]).catch(() => ({ events: [] }));
  const keys = events.map((event) => status.key.map((column) => event[column])).filter((key) => !key.includes(null));
  const distinct = [...new Map(keys.map((key) => [text(key), key.map(text)])).values()].slice(0, 8);
  const offer = (key) => element("button.chip", key.join(", "), { onclick: () => go({ key, at: "" }) });
  const invitation = `Enter a key to see all its versions${distinct.length ? ", or try one of these:" : "."}`;
  return () => showOnly([status.table, distinct], () => [note(invitation), element("div.chips", distinct.map(offer))]);
}

async function loadKey(status, place, go) {
  const key = place.key.map((part) => ["key", part]);
  const [rows, picked] = await Promise.all([
    call([status.table, "history"], key),
    call([status.table, "row"], place.at ? [...key, ["at", place.at]] : key).catch((error) => error),
  ]);
  if (!rows.length) return () => showOnly(null, () => note("This key has no history."));
  const history = describe(status, rows);
  return () => {
    redraw(byId("timeline"), [status.table, rows], () => timeline(history, go));
    redraw(byId("versions"), [status.table, rows], () => versionTable(history, go));
    mark(history, picked, place.at);
  };
}

function describe(status, rows) {
  const [from, to] = status.rules["valid-columns"].split(",");
  const columns = Object.keys(rows[0]).filter((column) => ![from, to, ...status.key].includes(column));
  const all = rows.map((row, index) => ({
    row,
    number: index + 1,
    from: row[from],
    to: row[to],
    afterGap: index > 0 && rows[index - 1][to] !== row[from],
    changed: columns.filter((column) => index > 0 && !same(row[column], rows[index - 1][column])),
  }));
  const versions = all.slice(-MOST_VERSIONS);
  const last = versions.at(-1);
  const [start, latest] = [versions[0].from, isOpen(last.to) ? last.from : last.to].map(Date.parse);
  const daily = status.rules.grain === "day";
  // The open version has no end, so it gets a share of the whole.
  const end = latest + Math.max((latest - start) / 7, daily ? 86400e3 : 1000);
  const share = (at) => (Math.min(at, end) - start) / (end - start);
  return { versions, columns, total: all.length, fromColumn: from, daily, start, end, share };
}

function timeline({ versions, columns, daily, start, end, share }, go) {
  const span = (tag, first, last, ...content) => {
    const [left, right] = [first.from, last.to].map((at) => share(Date.parse(at)));
    const style = { left: percent(left), width: percent(right - left) };
    return element(`${tag}${isOpen(last.to) ? ".open" : ""}`, { style }, element("span", content));
  };
  const lane = (column) => {
    const [runs, tints] = [[], new Map()];
    for (const version of versions) {
      if (!runs.length || version.afterGap || version.changed.includes(column)) runs.push([version]);
      else runs.at(-1).push(version);
    }
    return runs.map((run) => {
      const value = run[0].row[column];
      if (!tints.has(text(value))) tints.set(text(value), (columns.indexOf(column) * 2 + tints.size) % TINTS);
      return span(`div.run.tint-${value === null ? "none" : tints.get(text(value))}`, run[0], run.at(-1), shown(value));
    });
  };
  const changing = columns.filter((column) => versions.some((version) => version.changed.includes(column)));
  const lanes = (changing.length ? changing : columns).slice(0, MOST_LANES);
  const tick = ([at, label]) => element("span", label, { style: { left: percent(share(at)) } });
  const oninput = (event) => {
    const at = new Date(start + ((end - start) * event.target.value) / STEPS).toISOString();
    go({ at: daily ? at.slice(0, 10) : end - start > 600e3 ? `${at.slice(0, 19)}Z` : at });
  };
  return element(
    "div.timeline",
    element("div.names", element("div.own", "version"), lanes.map((column) => element("div", column))),
    element(
      "div.lanes",
      element("div.lane", versions.map((version) => span("div.run.version", version, version, version.number))),
      lanes.map((column) => element("div.lane", lane(column))),
      element("div.axis", ticks(start, end, 12).map(tick)),
      element("input", { type: "range", min: 0, max: STEPS, ariaLabel: "Time", oninput }),
      element("div.cursor"),
    ),
  );
}

function versionTable({ versions, columns }, go) {
  const line = (version) => {
    const cell = (column) => {
      const value = shown(version.row[column]);
      return element("td.value", version.changed.includes(column) ? element("mark", value) : value);
    };
    return element(
      "tr",
      { onclick: () => go({ at: version.from }) },
      element("td", element("button.badge", version.number)),
      element("td.time", time(version.from), version.afterGap && element("span.chip", "after a delete")),
      element("td.time", isOpen(version.to) ? element("span.chip.live", "open") : time(version.to)),
      columns.map(cell),
    );
  };
  const own = ["", "from", "to"].map((heading) => element("th", heading));
  return table([...own, ...columns.map((column) => element("th.column", column))], versions.map(line).reverse());
}

/** Points at the version that the server gave for the picked time, since only the server knows the table's zone. */
function mark({ versions, total, fromColumn, start, end, share }, picked, at) {
  // Under a monthly rollover, the row may be a later piece of its version.
  const version = picked instanceof Error ? null : versions.findLast((version) => begunBy(version, picked[fromColumn]));
  const index = versions.indexOf(version);
  byId("timeline").querySelectorAll(".version").forEach((node, i) => node.classList.toggle("picked", i === index));
  const lines = [...byId("versions").querySelectorAll("tbody tr")].reverse();
  if (version && !lines[index].classList.contains("picked")) reveal(lines[index], byId("versions"));
  lines.forEach((node, i) => node.classList.toggle("picked", i === index));

  const zoned = at.length <= 10 || /(Z|[+-]\d\d:?\d\d)$/i.test(at);
  let position = at ? Date.parse(zoned ? at : `${at.replace(" ", "T")}Z`) : end;
  if (version) position = Math.min(Math.max(position, Date.parse(version.from)), Date.parse(version.to));
  const cursor = byId("timeline").querySelector(".cursor");
  cursor.hidden = Number.isNaN(position);
  cursor.style.left = percent(share(position));
  const slider = byId("timeline").querySelector("input");
  if (document.activeElement !== slider) slider.value = STEPS * share(Math.max(position, start));

  const when = at ? `As of ${time(at)}` : "Now";
  let verdict = version ? `${when}: version ${count(version.number)} of ${count(total)}.` : `${when}: no row.`;
  if (!version && !(picked instanceof Error)) verdict = `${when}: an earlier version.`;
  if (total > versions.length) verdict += ` The latest ${plural(versions.length, "version")} are shown.`;
  const wrong = picked instanceof Error && picked.type !== "NoSuchRowException";
  redraw(byId("verdict"), wrong ? picked.message : verdict, () => (wrong ? element("span.error", picked.message) : verdict));
}

/** Not `scrollIntoView`, which would also move the page under a dragging pointer. */
function reveal(line, list) {
  const [top, room] = [line.offsetTop - line.offsetHeight, list.clientHeight - 2 * line.offsetHeight];
  list.scrollTop = Math.min(Math.max(list.scrollTop, top - room), top);
}

/** As text, since a `Date` has no microseconds. */
const begunBy = (version, instant) => time(version.from) <= time(instant);
