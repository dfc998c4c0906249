// Values as text. What a person approves or exports must be what the gateway holds, to the digit.

/** JSON.parse, but an integer beyond 2^53 keeps its digits, in browsers that can do so. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return rounded && context ? JSON.rawJSON(context.source) : value;
  });
}

export function isObject(value) {
  return value !== null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);
}

/** Spells out characters that would hide or reorder the text around them. */
export function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => {
    return `\\u{${character.codePointAt(0).toString(16)}}`;
  });
}

export function json(value, indent) {
  return visible(JSON.stringify(value, null, indent));
}

export function plain(value) {
  return typeof value === "string" ? visible(value) : json(value);
}

export function shorten(text, length) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

export function duration(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 120_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${Math.round(milliseconds / 60_000)} min`;
}

// Swedish is the locale that writes a local time as 2030-01-31 23:59:59.
const STAMP = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

export function stamp(time) {
  return STAMP.format(new Date(time));
}

/** The time of day, with the date unless it is today's. */
export function when(time) {
  const [day, clock] = stamp(time).split(" ");
  return stamp(Date.now()).startsWith(day) ? clock : `${day} ${clock}`;
}

/** The gateway's ids sort by the time they were made, once their prefix is gone. */
export function order(id) {
  return id.slice(id.indexOf("_") + 1);
}
