// Shows a resource: its data, or that it is loading, or why it has none; and says so if the data is old.

import { ConnectionError } from "../lib/api.js";
import { ago, sentence } from "../lib/format.js";
import { h, useEffect, useState } from "../lib/preact.js";
import { Notice, prose } from "./basics.js";

/** @returns {number} `Date.now()`; the component is rendered again each second */
export function useClock() {
  const [, setTime] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTime(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  return Date.now();
}

/**
 * @param {{since: number}} props by `Date.now`
 * @returns {Children}
 */
export function Age({ since }) {
  return ago((useClock() - since) / 1000);
}

/**
 * @template T
 * @param {import("../lib/resource.js").Resource<T>} resource
 * @param {(data: T) => Children} show
 * @returns {Children}
 */
export function loaded({ data, error, receivedAt, busy, isPolled }, show) {
  if (data === undefined || receivedAt === undefined) {
    if (error && !busy) return h(Notice, { severity: "failing" }, prose(error.message));
    return h("p", { class: "empty loading", role: "status" }, "Loading…");
  }
  const isInBanner = isPolled && error instanceof ConnectionError;
  const warning =
    error &&
    !isInBanner &&
    h(
      Notice,
      { severity: "warning" },
      `This could not be refreshed. ${sentence(error.message)} It was read `,
      h(Age, { since: receivedAt }),
      ".",
    );
  return h("div", { class: "loaded", "aria-busy": busy }, warning, show(data));
}
