// A table's partitions. The meter shows what the table's own trigger measures, and only the server says what is due.

import { Card, Switch, badge, empty, tableHead } from "../components/basics.js";
import { bytes, count, percent, plural } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { adjust } from "../lib/route.js";

const MAX_BARS = 16;
/** A file under this share of the target size is small. */
const SMALL = 0.75;
const NUMBERS = ["Files", "Indexed", "Size"];

/**
 * @param {string} label such as `valid_to_month=2025-03`
 * @returns {string}
 */
export function partitionName(label) {
  const values = label.split("/").map((part) => part.slice(part.indexOf("=") + 1));
  return values.map((value) => (value.startsWith("9999-12") ? "open" : value)).join(" / ") || "all";
}

/**
 * @param {{status: Api.Status, showsLog: boolean}} props
 * @returns {Children}
 */
export function Partitions({ status, showsLog }) {
  const partitions = showsLog ? status.log_partitions : status.partitions;
  const table = showsLog ? `${status.table}__changes` : status.table;
  const compactions = status.due.filter((job) => job.job === "compact" && job.table === table);

  const lines = partitions
    .toSorted((a, b) => b.partition.localeCompare(a.partition))
    .map((partition) => {
      const due = compactions.find((job) => job.partition === partition.partition);
      return h(
        "tr",
        { key: partition.partition },
        h("th", { scope: "row", title: partition.partition }, partitionName(partition.partition)),
        h("td", null, compaction(partition, status, due)),
        h("td", null, fileSizes(partition.file_sizes, status.target_file_bytes)),
        h("td", { class: "number" }, count(partition.files)),
        h("td", { class: "number" }, count(partition.indexed_files)),
        h("td", { class: "number" }, bytes(partition.bytes)),
      );
    });
  const actions = h(Switch, {
    label: "Files of",
    choices: { "": "History", log: "Log" },
    chosen: showsLog ? "log" : "",
    onChoose: (files) => adjust({ files }),
  });
  const head = tableHead(["Partition", "Compaction", "File sizes", ...NUMBERS], NUMBERS);
  return h(
    Card,
    { title: "Partitions", actions },
    lines.length > 0
      ? h("div", { class: "partitions scroll", tabIndex: 0 }, h("table", null, head, h("tbody", null, lines)))
      : empty("No files yet."),
    h(
      "footer",
      null,
      policyText(status),
      ` A full bar is a file of the target size, ${bytes(status.target_file_bytes)}.`,
    ),
  );
}

/**
 * @param {Api.Status} status
 * @returns {string}
 */
function policyText(status) {
  if (status.trigger === "off") return "The compaction trigger is off for this table.";
  const trigger =
    status.trigger === "commits"
      ? `after ${plural(status.trigger_commits, "commit")}`
      : `from ${plural(status.min_files, "small file")} with a deviation of ${status.threshold}, if they are worth merging`;
  return `A partition is compacted ${trigger}; also when its month ends, or for deleted or unsorted rows.`;
}

/**
 * @param {Api.Partition} partition
 * @param {Api.Status} status
 * @param {Api.DueJob} [due]
 * @returns {Children}
 */
function compaction(partition, status, due) {
  if (!due && status.trigger === "off") return h("span", { class: "soft" }, "off");

  const { small_files: smallFiles, deviation, commits } = partition;
  const byCommits = status.trigger === "commits";
  // The variance trigger has two conditions, so it is as far along as the one that lags.
  const progress = byCommits
    ? commits / status.trigger_commits
    : Math.min(smallFiles / status.min_files, status.threshold > 0 ? deviation / status.threshold : 1);
  const measure = byCommits
    ? `${count(commits)} of ${plural(status.trigger_commits, "commit")}`
    : `${count(smallFiles)} of ${plural(status.min_files, "small file")}, deviation ${deviation.toFixed(2)}`;
  // The policy can decline what the trigger's figures allow. So the meter is full only when the job is due.
  const width = percent(due ? 1 : 0.9 * Math.min(1, progress));
  return h(
    "div",
    { class: "compaction" },
    h("div", { class: due ? "meter due" : "meter" }, h("div", { class: "fill", style: { width } })),
    due ? badge("due", "warning") : h("span", null, "not due"),
    h("small", { class: "soft" }, due ? due.reason : measure),
  );
}

/**
 * @param {number[]} sizes
 * @param {number} target
 * @returns {Children} a bar for each file; of many files an even sample, which keeps their shape
 */
function fileSizes(sizes, target) {
  const sorted = sizes.toSorted((a, b) => b - a);
  const length = Math.min(sorted.length, MAX_BARS);
  const bars = Array.from({ length }, (_, index) => {
    const size = sorted[Math.floor((index * sorted.length) / length)];
    const style = { height: percent(size / target) };
    return h("div", { title: bytes(size) }, h("div", { class: size < SMALL * target ? "fill small" : "fill", style }));
  });
  return h("div", { class: "sizes" }, bars);
}
