// How a table is kept: its figures, its partitions against the compaction trigger, the worker's jobs, and advice.

import { byId, element, note, percent, redraw, table } from "./dom.js";
import { bytes, count, duration, plural, time } from "./format.js";

const MOST_BARS = 28;

export function showSummary(status) {
  byId("name").textContent = status.table;
  const names = ["grain", "timezone", "on-delete", "rollover", "untracked", "exclude-columns", "hash-columns"];
  const rules = names.map((name) => [name, status.rules[name]]);
  const chips = [["key", status.key.join(", ")], ...rules].filter(([, value]) => value && value !== "none");
  redraw(byId("rules"), chips, () => chips.map(([name, value]) => element("span.chip", name, element("b", value))));

  const files = status.partitions.reduce((sum, partition) => sum + partition.files, 0);
  const figures = [
    ["Versions", count(status.versions)],
    ["Events", count(status.events)],
    ["Pending", count(status.pending_events)],
    ["Stored", bytes(status.bytes)],
    ["History files", count(files)],
    ["Watermark (UTC)", status.watermark ? time(status.watermark).slice(0, 16) : "none"],
  ];
  const figure = ([name, value]) => element("div", element("dt", name), element("dd", value));
  redraw(byId("figures"), figures, () => figures.map(figure));
}

/** `list` is the field of the status to show: the history's partitions or the log's. */
export function showPartitions(status, list) {
  const { threshold, min_files: minFiles, target_file_bytes: target } = status;
  const line = (partition) => {
    const due = partition.deviation >= threshold && partition.small_files >= minFiles;
    const meter = element(
      `div.meter${due ? ".due" : ""}`,
      { title: `${plural(partition.small_files, "small file")}; the threshold is ${threshold}` },
      element("div.fill", { style: { width: percent(partition.deviation) } }),
      element("div.threshold", { style: { left: percent(threshold) } }),
    );
    return element(
      "tr",
      element("td.time", { title: partition.partition }, partitionName(partition.partition)),
      element("td", sizes(partition.file_sizes, target)),
      element("td.number", count(partition.files)),
      element("td.number", count(partition.indexed_files)),
      element("td.number", bytes(partition.bytes)),
      element("td", element("div.deviation", meter, partition.deviation.toFixed(2))),
    );
  };
  const headings = () => [
    ...["partition", "file sizes"].map((name) => element("th", name)),
    ...["files", "indexed", "size"].map((name) => element("th.number", name)),
    element("th", "deviation"),
  ];
  const partitions = status[list].toSorted((a, b) => b.partition.localeCompare(a.partition));
  redraw(byId("partitions"), [partitions, threshold, minFiles, target], () =>
    partitions.length ? table(headings(), partitions.map(line)) : note("No files yet."),
  );
  byId("trigger").textContent =
    `A full bar is the target size, ${bytes(target)}. ` +
    `Compaction is due at a deviation of ${threshold} with ${plural(minFiles, "small file")}.`;
}

function partitionName(label) {
  const values = label.split("/").map((part) => part.slice(part.indexOf("=") + 1));
  return values.map((value) => (value.startsWith("9999-12") ? "open" : value)).join(" / ") || "all";
}

function sizes(all, target) {
  const sorted = all.toSorted((a, b) => b - a);
  // Evenly spaced, so that the bars of a partition with very many files still have its shape.
  const bars = Math.min(sorted.length, MOST_BARS);
  const sample = Array.from({ length: bars }, (_, bar) => sorted[Math.floor((bar * sorted.length) / bars)]);
  const bar = (size) =>
    element(size < 0.75 * target ? "div.small" : "div", { title: bytes(size), style: { height: percent(size / target) } });
  return element("div.sizes", sample.map(bar));
}

export function showJobs(status, jobs) {
  const entry = (job, when) => {
    const place = [job.table === status.table ? "history" : "log", job.partition && partitionName(job.partition)];
    return element(
      "li",
      element(`span.kind${job.finished ? "" : ".due"}`, job.job),
      element("div", element("b", place.filter(Boolean).join(" · ")), " ", job.reason),
      element("span.when", when),
    );
  };
  const done = (job) => entry(job, `${duration(job.seconds)} · ${time(job.finished).slice(11, 19)}`);
  redraw(byId("jobs"), [status.due, jobs], () => {
    const entries = [...status.due.map((job) => entry(job, "due")), ...jobs.map(done)];
    return entries.length ? element("ul", entries) : note("Nothing is due, and this server has run no job here yet.");
  });
}

export function showAdvice(advice) {
  const entry = (kind, subject, reason) =>
    element("li", element("span.kind", kind), element("div", element("b", subject), " ", reason));
  byId("apply").hidden = advice.applied || !advice.sort;
  redraw(byId("advice"), advice, () => {
    const entries = advice.columns.map((column) => entry(column.index ?? "no index", column.column, column.reason));
    const list = element("ul", entry("sort", advice.sort ?? "unchanged", advice.reason), entries);
    return advice.applied ? [list, note("Applied. The worker will sort the files.")] : list;
  });
}
