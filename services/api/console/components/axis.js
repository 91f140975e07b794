// What the timeline and the charts share: a measured width, and the labels along a horizontal axis.

import { percent } from "../lib/format.js";
import { h, useLayoutEffect, useRef, useState } from "../lib/preact.js";

/** The room that one label needs. */
export const TICK_PIXELS = 100;

/** @returns {[import("preact").RefObject<HTMLDivElement>, number]} a ref for an element, and its width in pixels */
export function useWidth() {
  const element = useRef(/** @type {HTMLDivElement | null} */ (null));
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    if (!element.current) return undefined;
    const observer = new ResizeObserver(([entry]) => setWidth(entry.contentRect.width));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

/**
 * @param {import("../lib/ticks.js").Tick[]} ticks
 * @param {{start: number, end: number}} range
 * @param {number} width in pixels; a label that would be cut off at the end is left out
 * @returns {Children}
 */
export function tickLabels(ticks, { start, end }, width) {
  return ticks.map(({ value, label }) => {
    const share = (value - start) / (end - start);
    const fits = share >= 0 && (1 - share) * width >= 7 * label.length;
    return fits && h("span", { class: "tick", style: { left: percent(share) } }, label);
  });
}
