// Where the console stands. All of it is in the address's fragment, so every view has a link.

import { encodeParameters } from "./api.js";
import { useLayoutEffect, useState } from "./preact.js";

/** @import { Parameters } from "./api.js" */

/** @type {() => URLSearchParams} */
const currentRoute = () => new URLSearchParams(location.hash.slice(1));

/** @type {(parameters: Parameters) => string} */
export const link = (parameters) => `#${encodeParameters(parameters)}`;

/**
 * @param {Parameters} changes An undefined or empty value removes its parameter.
 * @returns {string} a link to the present view, with those changes
 */
function linkWith(changes) {
  const route = currentRoute();
  const present = Object.fromEntries([...route.keys()].map((name) => [name, route.getAll(name)]));
  return link({ ...present, ...changes });
}

/** @param {Parameters} changes They make a step for the Back button. */
export function navigate(changes) {
  location.hash = linkWith(changes);
}

/** @param {Parameters} changes They are too small for a step of their own, such as a typed letter. */
export function adjust(changes) {
  history.replaceState(null, "", linkWith(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @returns {URLSearchParams} */
export function useRoute() {
  const [, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return currentRoute();
}

/**
 * @param {URLSearchParams} route
 * @returns {number | undefined} where the page of a list starts, if the route says so
 */
export function offsetOf(route) {
  const text = route.get("offset") ?? "";
  return /^\d{1,15}$/.test(text) ? Number(text) : undefined;
}
