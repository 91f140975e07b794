// The console's entry: signs in if the server asks for it, and shows the view that the address names.

import { Banner, Connection } from "./components/connection.js";
import { Notice } from "./components/basics.js";
import { loaded } from "./components/loaded.js";
import { Account, SignIn } from "./components/sign-in.js";
import { ApiError, request, setToken, storedToken } from "./lib/api.js";
import { Fragment, h, options, render, useErrorBoundary, useLayoutEffect, useRef, useState } from "./lib/preact.js";
import { POLL_MS, useResource } from "./lib/resource.js";
import { link, useRoute } from "./lib/route.js";
import { OverviewPage } from "./overview/page.js";
import { SqlPage } from "./sql/page.js";
import { TablePage } from "./table/page.js";

/** @returns {Children} */
function App() {
  const route = useRoute();
  const [token, rememberToken] = useState(storedToken);
  /** @type {import("./lib/resource.js").Resource<Api.Session>} */
  const session = useResource((signal) => request(["session"], { signal }), { subject: [token], every: POLL_MS });
  const table = route.get("table");
  const page = table ?? (route.get("view") === "sql" ? "SQL" : "Overview");
  const main = usePageChange(page);

  /** @param {string | null} given */
  function changeToken(given) {
    setToken(given);
    rememberToken(given);
  }

  // The form stays while the server is away, or it would lose what has been typed into it.
  const needsToken = useRef(false);
  if (session.data) needsToken.current = false;
  if (session.error instanceof ApiError && session.error.status === 401) needsToken.current = true;

  /** @type {(name: string, href: string) => Children} */
  const navigation = (name, href) =>
    h("a", { href, "aria-current": !table && page === name ? "page" : undefined }, name);

  const bar = h(
    "div",
    { class: "bar" },
    h(
      "a",
      { class: "brand", href: link({}), "aria-label": "ziplake" },
      h("img", { src: "console/logo.svg", alt: "" }),
      h("span", null, "ziplake"),
    ),
    session.data && h("nav", null, navigation("Overview", link({})), navigation("SQL", link({ view: "sql" }))),
    h(Connection, null),
    session.data && h(Account, { session: session.data, onSignOut: () => changeToken(null) }),
  );
  const content = needsToken.current
    ? h(SignIn, { wasRefused: token !== null && !session.busy, onSignIn: changeToken })
    : loaded(session, (data) => h(Page, { key: page, route, session: data }));

  return h(
    Fragment,
    null,
    h("header", { class: "top" }, bar, h(Banner, null)),
    h("main", { ref: main, tabIndex: -1 }, content),
  );
}

/**
 * @param {{route: URLSearchParams, session: Api.Session}} props
 * @returns {Children}
 */
function Page({ route, session }) {
  // Without this, a fault in rendering would leave the last figures standing as if they were current.
  const [fault, forgetFault] = useErrorBoundary((error) => reportError(error));
  useLayoutEffect(forgetFault, [route.toString()]);
  if (fault) return h(Notice, { severity: "failing" }, `The console cannot show this page: ${fault.message}`);

  const table = route.get("table");
  if (table) return h(TablePage, { table, route });
  return route.get("view") === "sql" ? h(SqlPage, { route }) : h(OverviewPage, { route, session });
}

/**
 * Does what a browser does for a new page: names it, and starts the scroll and the keyboard at its top.
 * @param {string} page
 * @returns {import("preact").RefObject<HTMLElement>} for the element that holds the page
 */
function usePageChange(page) {
  const main = useRef(/** @type {HTMLElement | null} */ (null));
  useLayoutEffect(() => {
    document.title = `${page} · ziplake`;
    scrollTo(0, 0);
    if (!main.current?.contains(document.activeElement)) main.current?.focus({ preventScroll: true });
  }, [page]);
  return main;
}

// An element loses the focus when a refresh moves it, as when a table rises in the overview. Give the focus back.
options.debounceRendering = (renderPending) =>
  queueMicrotask(() => {
    const focused = document.activeElement;
    renderPending();
    if (document.activeElement === document.body && focused instanceof HTMLElement) {
      focused.focus({ preventScroll: true });
    }
  });

render(h(App, null), /** @type {HTMLElement} */ (document.getElementById("console")));
