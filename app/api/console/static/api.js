// The REST API. Paths are relative to the page, so that a path prefix does no harm.

import { parse } from "./format.js";

const KEY = "devicegate.key";
const PATIENCE_MILLISECONDS = 20_000;

/** `status` is 0 if no answer came. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether the gateway may have acted all the same. */
  get isUnclear() {
    return this.status === 0 || this.status >= 500;
  }
}

export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (secret) => sessionStorage.setItem(KEY, secret),
  forget: () => sessionStorage.removeItem(KEY),
};

export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export async function send(method, url, { query = {}, body, headers = {}, signal } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  const response = await answered(
    fetch(search ? `${url}?${search}` : url, {
      method,
      headers: {
        ...headers,
        ...(key.get() && { Authorization: `Bearer ${key.get()}` }),
        ...(body && { "Content-Type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: signal ?? AbortSignal.timeout(PATIENCE_MILLISECONDS),
    }),
  );
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The gateway answered ${response.status}.`);
}

export async function request(method, url, options) {
  const text = await answered((await send(method, url, options)).text());
  return text ? parse(text) : null;
}

export function get(url, query) {
  return request("GET", url, { query });
}

export async function all(url, query) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(url, { ...query, limit: 200, cursor });
    items.push(...page.data);
    cursor = page.next_cursor;
  } while (cursor);
  return items;
}

/** Yields [name, data] for each server-sent event. EventSource could not carry the key. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  let name = "";
  for (let chunk; !(chunk = await answered(reader.read())).done;) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice(6).trim();
      else if (line.startsWith("data:")) yield [name, parse(line.slice(5))];
    }
  }
}

/**
 * Gives a control its Idempotency-Key. The key outlives an unclear end, so that asking for the same
 * thing again fetches the first attempt instead of acting twice.
 */
export function atMostOnce() {
  let last = null;
  return async (what, attempt) => {
    const signature = JSON.stringify(what);
    if (last?.signature !== signature) last = { signature, key: randomKey() };
    try {
      const result = await attempt({ "Idempotency-Key": last.key });
      last = null;
      return result;
    } catch (error) {
      if (!error.isUnclear) throw error;
      const advice = "It may have acted. Send the same again to find out: it will not act twice.";
      throw new Problem(error.status, `${error.message} ${advice}`);
    }
  };
}

// Not crypto.randomUUID, which a page served over plain HTTP lacks.
function randomKey() {
  return `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
}

function answered(promise) {
  return promise.catch(() => {
    throw new Problem(0, "The gateway did not answer.");
  });
}
