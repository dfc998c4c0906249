// The audit log. Its filters live in the address, so a search can be bookmarked or sent on.

import { get } from "./api.js";
import { card } from "./card.js";
import { field, fill, h, href, select } from "./dom.js";
import { action, dialog, form, toast } from "./feedback.js";
import { count, isObject, json, plain, shorten, stamp } from "./format.js";
import { icon } from "./icons.js";
import { pagedTable } from "./pages.js";
import { plant } from "./plant.js";
import { STATUSES, statusBadge } from "./status.js";

const HEADINGS = ["Time", "Tool", "Status", "Device", "Arguments", "Outcome", "Caller"];

export function auditView({ query: address }, signal) {
  const results = h("div", {});
  let query;
  let showing = new AbortController();

  const search = () => {
    const given = [...new FormData(filters)].filter(([, value]) => value);
    history.replaceState(null, "", `${href("audit")}?${new URLSearchParams(given)}`);
    query = queryOf(Object.fromEntries(given));
    showing.abort();
    showing = new AbortController();
    const list = { url: "tool-calls", query, headings: HEADINGS, cells, whenEmpty: "No call matches." };
    fill(results, pagedTable(list, AbortSignal.any([signal, showing.signal])));
  };
  const filters = form({ class: "filters", role: "search" }, search, fields(), h("button", {}, "Apply"));
  for (const control of filters.querySelectorAll("[name]")) control.value = address.get(control.name) ?? "";
  search();

  const download = action([icon("download"), "Export"], "", () => {
    search();
    return exportCalls(query);
  });
  const about = h("p", {}, "Every tool call that this key may read, newest first, in local time.");
  const heading = h(
    "header",
    { class: "heading" },
    h("div", { class: "what" }, h("h1", {}, "Audit log"), about),
    download,
  );
  const isWide = matchMedia("(width >= 760px)").matches;
  const folder = h(
    "details",
    { class: "folder", open: isWide || address.size > 0 },
    h("summary", {}, "Filters"),
    filters,
  );
  return h("div", { class: "page" }, heading, folder, results);
}

function fields() {
  // Text, not a choice: the log outlives devices and tools.
  const named = (label, name, known = []) => [
    field(label, h("input", { name, list: `known-${name}`, autocomplete: "off" })),
    h(
      "datalist",
      { id: `known-${name}` },
      known.map((each) => h("option", { value: each.name })),
    ),
  ];
  const statuses = Object.entries(STATUSES).map(([value, [label]]) => [value, label]);
  return [
    field("Status", select({ name: "status" }, [["", "Any"], ["unresolved", "Unresolved"], ...statuses])),
    named("Device", "device", plant.devices),
    named("Tool", "name", plant.tools),
    named("Caller", "caller"),
    named("Session", "session_id"),
    field("From", h("input", { name: "since", type: "datetime-local", max: "9999-12-31T23:59" })),
    field("Before", h("input", { name: "until", type: "datetime-local", max: "9999-12-31T23:59" })),
  ];
}

function queryOf({ status, since, until, ...rest }) {
  const instant = (local) => local && new Date(local).toISOString();
  const state = status === "unresolved" ? { unresolved: true } : { status };
  return { ...rest, ...state, since: instant(since), until: instant(until) };
}

function cells(call) {
  const open = () => dialog("Tool call", card(call, { open: true }));
  const pairs =
    isObject(call.arguments) &&
    Object.entries(call.arguments).map(([name, value]) => `${plain(name)}=${json(value)}`);
  const given = pairs ? pairs.join(" ") : json(call.arguments);
  const result = call.attachments.length ? "image" : call.output === null ? "" : plain(call.output);
  const outcome = call.error?.message ?? (call.verified ? "verified" : result);
  return [
    h("td", { class: "time" }, stamp(call.created_at)),
    h(
      "td",
      { class: "lead" },
      h("button", { type: "button", class: "opener", onclick: open }, shorten(plain(call.name), 40)),
    ),
    h("td", { class: "state" }, statusBadge(call)),
    h("td", {}, call.device),
    h("td", { class: "clipped" }, given && h("code", {}, shorten(given, 120))),
    h("td", { class: "clipped" }, shorten(outcome, 120)),
    h("td", {}, call.caller),
  ];
}

// The file is saved only once every page is in, so an export is never silently short.
async function exportCalls(query) {
  const parts = [];
  let total = 0;
  let cursor = null;
  do {
    const page = await get("tool-calls", { ...query, limit: 200, cursor });
    parts.push(new Blob(page.data.map((call) => `${JSON.stringify(call)}\n`)));
    total += page.data.length;
    cursor = page.next_cursor;
  } while (cursor);
  const url = URL.createObjectURL(new Blob(parts, { type: "application/jsonl" }));
  h("a", { href: url, download: `tool-calls-${stamp(Date.now()).replace(/\D/g, "")}.jsonl` }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  toast(`Exported ${count(total, "call")}.`);
}
