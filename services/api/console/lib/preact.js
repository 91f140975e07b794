// Preact as a module. Its own modules import each other by bare names, which would take an inline import map, and the
// content security policy allows nothing inline. So index.html loads the UMD builds, which set these two globals.

/** @typedef {{preact: typeof import("preact"), preactHooks: typeof import("preact/hooks")}} Globals */
const { preact, preactHooks } = /** @type {Globals} */ (/** @type {unknown} */ (globalThis));

export const { Fragment, h, options, render } = preact;
export const { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } = preactHooks;
