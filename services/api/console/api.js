// Talks to the server, and asks for a token when it wants one.

import { byId, report } from "./dom.js";

let signingIn = null;

function signIn(refusal) {
  signingIn ??= new Promise((resolve) => {
    const dialog = byId("sign-in");
    report(byId("refusal"), refusal);
    dialog.querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", byId("token").value);
      event.target.reset();
      dialog.close();
    };
    dialog.onclose = () => {
      signingIn = null;
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

/** A bigint column holds more digits than a JavaScript number: such values keep the server's spelling. */
function exact(_, value, context) {
  const lossy = Number.isInteger(value) && !Number.isSafeInteger(value);
  return lossy && context ? JSON.rawJSON(context.source) : value;
}

/** `path` is the parts that follow `tables`; `parameters` are pairs. */
export async function call(path, parameters = [], method = "GET") {
  const url = new URL(["api/v1/tables", ...path.map(encodeURIComponent)].join("/"), location.href);
  url.search = new URLSearchParams(parameters);
  for (;;) {
    const token = sessionStorage.getItem("token");
    const reply = await fetch(url, { method, headers: token ? { Authorization: `Bearer ${token}` } : {} });
    const body = JSON.parse(await reply.text(), exact);
    if (reply.ok) return body;
    const error = Object.assign(new Error(body.error.message), { type: body.error.type });
    if (reply.status !== 401 && !(reply.status === 403 && token)) throw error;
    await signIn(token && error);
    if (reply.status === 403 && sessionStorage.getItem("token") === token) throw error;
  }
}
