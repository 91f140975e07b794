// Giving a token, seeing what it allows, and signing out.

import { request } from "../lib/api.js";
import { sentence } from "../lib/format.js";
import { h, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { Button, Form, Notice } from "./basics.js";

/**
 * @param {{wasRefused: boolean, onSignIn: (token: string) => void}} props
 * @returns {Children}
 */
export function SignIn({ wasRefused, onSignIn }) {
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  const [refusal, setRefusal] = useState(wasRefused ? "the server no longer accepts your token" : "");
  useLayoutEffect(() => input.current?.focus(), []);

  async function submit() {
    const token = input.current?.value.trim() ?? "";
    if (!/^[!-~]+$/.test(token)) return setRefusal("a token is printable ASCII, without spaces");
    try {
      await request(["session"], { token });
      onSignIn(token);
    } catch (error) {
      setRefusal(/** @type {Error} */ (error).message);
      input.current?.select();
    }
  }

  return h(
    Form,
    { kind: "card sign-in", onSubmit: submit },
    h("h1", null, "Sign in"),
    h("p", { class: "soft" }, "This server needs a token. It is kept in this tab until you sign out or close it."),
    h(
      "label",
      { class: "field" },
      h("span", null, "Token"),
      h("input", { ref: input, type: "password", autocomplete: "off" }),
    ),
    refusal && h(Notice, { severity: "failing" }, sentence(refusal)),
    h("button", { class: "primary" }, "Sign in"),
  );
}

/**
 * @param {Api.Session} session
 * @returns {string}
 */
function role({ read, write, hide }) {
  const isLimited = !read.includes("*") || hide.length > 0 || (write.length > 0 && !write.includes("*"));
  const access = write.length === 0 ? "Read only" : read.length === 0 ? "Write only" : "Read and write";
  return isLimited ? `${access}, limited` : access;
}

/**
 * @param {{session: Api.Session, onSignOut: () => void}} props
 * @returns {Children}
 */
export function Account({ session, onSignOut }) {
  if (session.token === null) return null;
  /** @type {(name: string, patterns: string[]) => Children} */
  const entry = (name, patterns) => [
    h("dt", null, name),
    h("dd", null, patterns.includes("*") ? "every table" : patterns.join(", ") || "nothing"),
  ];
  return h(
    "div",
    { class: "account" },
    h("button", { type: "button", popovertarget: "account" }, role(session)),
    h(
      "div",
      { id: "account", class: "card", popover: "auto" },
      h(
        "dl",
        null,
        [h("dt", null, "Token"), h("dd", null, session.token)],
        entry("May read", session.read),
        entry("May write", session.write),
        session.hide.length > 0 && entry("Hidden", session.hide),
      ),
      h(Button, { onClick: onSignOut }, "Sign out"),
    ),
  );
}
