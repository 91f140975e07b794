// A key's whole life in one strip: where its versions are dense, and which of them the page holds.

import { count, percent } from "../lib/format.js";
import { h } from "../lib/preact.js";
import { formatTime, fromMicroseconds } from "../lib/time.js";
import { PAGE_SIZE } from "./versions.js";

const BINS = 120;

/**
 * A click goes to the page of that time. The keyboard has the pager and "As of" for that.
 * @param {object} props
 * @param {import("./versions.js").History} props.history
 * @param {import("../lib/schema.js").Schema} props.schema
 * @param {(offset: number) => void} props.onPage
 * @returns {Children}
 */
export function Lifetime({ history: { samples, versions, total }, schema, onPage }) {
  const first = samples[0].start;
  const last = samples[samples.length - 1].start;
  /** @type {(time: number) => number} */
  const binOf = (time) => Math.min(BINS - 1, Math.floor((BINS * (time - first)) / (last - first)));

  const sizes = new Array(BINS).fill(0);
  for (const { start } of samples) sizes[binOf(start)]++;
  const largest = Math.max(...sizes);
  const pageBins = versions.map(({ start }) => binOf(start));

  const bins = sizes.map((size, bin) => {
    const isOnPage = pageBins[0] <= bin && bin <= pageBins[pageBins.length - 1];
    function onClick() {
      const { offset } = samples.find(({ start }) => binOf(start) >= bin) ?? samples[0];
      onPage(Math.min(offset, total - PAGE_SIZE));
    }
    const height = percent(size && Math.max(0.1, size / largest));
    return h("div", { class: isOnPage ? "shown" : "", onClick }, h("div", { style: { height } }));
  });

  /** @type {(time: number) => string} */
  const day = (time) => formatTime(fromMicroseconds(time), schema.zone).slice(0, 10);
  const title = `All ${count(total)} versions, from ${day(first)} to ${day(last)}. Click to go to a time.`;
  return h(
    "div",
    { class: "lifetime" },
    h("span", { class: "lane-name soft" }, `all ${count(total)}`),
    h("div", { class: "bins", role: "img", "aria-label": title, title }, bins),
  );
}
