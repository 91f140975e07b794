// Requests to the server: the token, JSON that keeps its digits, and plain words for each way of failing.

/** @typedef {Record<string, string | number | string[] | undefined>} Parameters */

const TOKEN = "token";

/** The server has answered with an error of its own. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {{message: string, position?: {line: number, column: number}}} error
   */
  constructor(status, error) {
    super(error.message);
    this.status = status;
    this.position = error.position;
  }
}

/** No whole answer has come from the server itself. */
export class ConnectionError extends Error {}

/** @param {string | null} token It is kept for this tab only. Null forgets it. */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

/** @returns {string | null} */
export function storedToken() {
  return sessionStorage.getItem(TOKEN);
}

/**
 * Relative to the page, so that the console also works under a proxy's path.
 * @param {string} path
 * @returns {URL}
 */
export function serverUrl(path) {
  return new URL(path, location.href);
}

/**
 * @param {Parameters} parameters An array repeats its name. Other values are left out if they are empty.
 * @returns {URLSearchParams}
 */
export function encodeParameters(parameters) {
  const encoded = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (Array.isArray(value)) value.forEach((item) => encoded.append(name, item));
    else if (value !== undefined && value !== "") encoded.append(name, String(value));
  }
  return encoded;
}

/**
 * @typedef {object} Options
 * @property {Parameters} [parameters]
 * @property {"GET" | "POST"} [method]
 * @property {string} [body]
 * @property {AbortSignal} [signal]
 * @property {string | null} [token] in place of the stored one
 * @property {(reply: Response) => Promise<string>} [read] reads the body of a reply that is no error
 */

/**
 * @template T
 * @param {string[]} path the parts after `api/v1`
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function request(path, options = {}) {
  const { parameters = {}, method, body, signal, token = storedToken(), read } = options;
  const url = serverUrl(`api/v1/${path.map(encodeURIComponent).join("/")}`);
  url.search = encodeParameters(parameters).toString();
  const headers = new Headers(token ? { Authorization: `Bearer ${token}` } : {});

  const reply = await fetch(url, { method, body, headers, signal, cache: "no-store" }).catch(() => {
    throw new ConnectionError(signal?.aborted ? "The server is not answering." : "The server cannot be reached.");
  });
  const text = await (reply.ok && read ? read(reply) : reply.text()).catch(() => {
    throw new ConnectionError("The server's reply broke off before its end.");
  });

  let parsed;
  try {
    parsed = JSON.parse(text, keepDigits);
  } catch (error) {
    throw error instanceof SyntaxError ? foreignReply(reply.status) : error;
  }
  if (reply.ok) return parsed;
  throw typeof parsed?.error?.message === "string"
    ? new ApiError(reply.status, parsed.error)
    : foreignReply(reply.status);
}

/**
 * @param {number} status of a reply that is not in the server's format
 * @returns {ConnectionError}
 */
function foreignReply(status) {
  return new ConnectionError(
    [502, 503, 504].includes(status)
      ? `A proxy cannot reach the server (HTTP ${status}).`
      : `Something other than the server has answered (HTTP ${status}).`,
  );
}

/**
 * A reviver for `JSON.parse`: an integer that a double would round becomes a bigint.
 * @param {string} _name
 * @param {unknown} value
 * @param {{source: string}} [context]
 * @returns {unknown}
 */
function keepDigits(_name, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) throw new Error("This browser would round a 64-bit integer of the reply. Use a newer one.");
  return /^-?\d+$/.test(context.source) ? BigInt(context.source) : value;
}

/**
 * The time by the server's clock, which the browser's need not agree with.
 * @param {AbortSignal} signal
 * @returns {Promise<string>}
 */
export async function serverNow(signal) {
  /** @type {Api.Session} */
  const session = await request(["session"], { signal });
  return session.now.replace(/(\.\d{6})\d+/, "$1");
}
