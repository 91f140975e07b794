// Data from the server, with what is needed to be honest about it: what it answers, how old it is, and what has failed.

import { ApiError } from "./api.js";
import { useLayoutEffect, useState } from "./preact.js";

export const POLL_MS = 3000;
/** A poll that gets no answer is given up after this long, and sent again. */
const TIMEOUT_MS = 30_000;

/**
 * @template T
 * @typedef {object} Resource
 * @property {T} [data] the latest answer about the present subject
 * @property {number} [receivedAt] when that came, by `Date.now`
 * @property {Error} [error] why the latest request failed
 * @property {boolean} busy whether something that the user asked for is still on its way
 * @property {boolean} isPolled
 * @property {() => void} refresh
 */

/** @typedef {{sentAt?: number, receivedAt?: number, error?: Error}} Poll `sentAt` is set while a request is under way. */

/**
 * The resources on the page that refresh themselves. The connection banner watches them.
 * @type {Set<Poll>}
 */
export const polls = new Set();

/**
 * Loads data, and with `every` keeps loading it.
 *
 * `subject` says what the data is about, such as a table and a key. When it changes, the old data is gone in the same
 * render, and a late answer about the old subject is dropped. `view` says which part of the subject is wanted, such as
 * a page. When only that changes, the old data stays, as `busy`, until the new comes or fails.
 * @template T
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @param {{subject: unknown[], view?: unknown[], every?: number}} options
 * @returns {Resource<T>}
 */
export function useResource(load, { subject, view = [], every }) {
  const [refreshes, setRefreshes] = useState(0);
  const wanted = { subject: JSON.stringify(subject), view: JSON.stringify(view), refreshes };
  /** @typedef {{answers?: typeof wanted, data?: T, receivedAt?: number, error?: Error}} State */
  const [state, setState] = useState(/** @type {State} */ ({}));

  const isSameSubject = state.answers?.subject === wanted.subject;
  const isSameView = isSameSubject && state.answers?.view === wanted.view;

  useLayoutEffect(() => {
    const stopped = new AbortController();
    /** @type {Omit<State, "answers"> & Poll} */
    const latest = isSameView ? { data: state.data, receivedAt: state.receivedAt } : {};

    async function loadOnce() {
      const signal = every ? AbortSignal.any([stopped.signal, AbortSignal.timeout(TIMEOUT_MS)]) : stopped.signal;
      latest.sentAt = Date.now();
      try {
        Object.assign(latest, { data: await load(signal), receivedAt: Date.now(), error: undefined });
      } catch (error) {
        latest.error = /** @type {Error} */ (error);
        if (isRefusal(error)) Object.assign(latest, { data: undefined, receivedAt: undefined });
      }
      latest.sentAt = undefined;
      if (!stopped.signal.aborted) setState({ ...latest, answers: wanted });
    }

    async function keepLoading() {
      await loadOnce();
      while (every && !stopped.signal.aborted) {
        await nextTurn(every);
        if (!stopped.signal.aborted) await loadOnce();
      }
    }

    if (every) polls.add(latest);
    keepLoading();
    return () => {
      stopped.abort();
      polls.delete(latest);
    };
  }, [wanted.subject, wanted.view, refreshes]);

  return {
    data: isSameSubject ? state.data : undefined,
    receivedAt: isSameSubject ? state.receivedAt : undefined,
    error: isSameView ? state.error : undefined,
    busy: !isSameView || state.answers?.refreshes !== refreshes,
    isPolled: every !== undefined,
    refresh: () => setRefreshes((count) => count + 1),
  };
}

/**
 * Whether the thing is gone or forbidden, so that its old data is wrong and not just old.
 * @param {unknown} error
 * @returns {boolean}
 */
function isRefusal(error) {
  return error instanceof ApiError && [400, 401, 403, 404].includes(error.status);
}

/**
 * Waits so long, and then until the tab is visible.
 * @param {number} milliseconds
 * @returns {Promise<void>}
 */
async function nextTurn(milliseconds) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  if (!document.hidden) return;
  await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
}
