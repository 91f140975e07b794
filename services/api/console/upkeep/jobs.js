// The jobs that are due on a table, and those that this server's worker has run: why, and with what result.

import { Card, badge, empty } from "../components/basics.js";
import { loaded } from "../components/loaded.js";
import { request } from "../lib/api.js";
import { bytes, count, duration, plural } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { POLL_MS, useResource } from "../lib/resource.js";
import { formatToSecond } from "../lib/time.js";
import { partitionName } from "./partitions.js";

/**
 * @param {{status: Api.Status}} props
 * @returns {Children}
 */
export function Jobs({ status }) {
  const { table } = status;
  /** @type {import("../lib/resource.js").Resource<Api.Job[]>} */
  const finished = useResource((signal) => request(["tables", table, "jobs"], { signal }), {
    subject: [table],
    every: POLL_MS,
  });

  const parts = { [table]: "history", [`${table}__changes`]: "log", [`${table}__rejects`]: "rejects" };
  /** @type {(job: Api.DueJob) => string} */
  const place = (job) => [parts[job.table], job.partition && partitionName(job.partition)].filter(Boolean).join(", ");

  const due = status.due.map((job) =>
    h(
      "li",
      null,
      badge(job.job, "warning"),
      h("div", null, h("b", null, `Due on the ${place(job)}`), h("p", { class: "soft" }, `Reason: ${job.reason}`)),
    ),
  );

  /** @type {(job: Api.Job) => Children} */
  const entry = (job) =>
    h(
      "li",
      { key: `${job.finished} ${job.job}` },
      badge(job.job),
      h(
        "div",
        null,
        h("b", null, outcome(job)),
        h("p", null, `Reason: ${job.reason}`),
        h(
          "small",
          { class: "soft" },
          [place(job), duration(job.seconds), formatToSecond(job.finished, status.rules.timezone)].join(" · "),
        ),
      ),
    );

  return h(
    Card,
    { title: "Jobs" },
    loaded(finished, (jobs) =>
      due.length + jobs.length > 0
        ? h("ul", { class: "entries scroll", tabIndex: 0 }, due, jobs.map(entry))
        : empty("Nothing is due, and this server has run no job on this table since it started."),
    ),
  );
}

/**
 * @param {Api.Job} job
 * @returns {string} what it did
 */
function outcome(job) {
  const written = job.bytes_written > 0 ? `, wrote ${bytes(job.bytes_written)}` : "";
  const replaced = `${plural(job.files_in, "file")} with ${count(job.files_out)}`;
  switch (job.job) {
    case "zip": {
      const reordered = job.reordered_events > 0 ? ` (${count(job.reordered_events)} reordered)` : "";
      return `Zipped ${plural(job.rows, "event")}${reordered}${written}`;
    }
    case "flush":
      return `Flushed ${plural(job.rows, "event")}${written}`;
    case "index":
      return `Indexed ${plural(job.files_in, "file")}${written}`;
    case "statistics":
      return `Published statistics${written}`;
    case "expire":
      return "Expired old snapshots";
    case "sweep":
      return `Deleted ${plural(job.files_in, "file")}`;
    case "manifests":
      return "Merged small manifests";
    default:
      return `Replaced ${replaced}, of ${plural(job.rows, "row")}${written}`;
  }
}
