// A tool call as a card. Every card on the page follows its call until that can change no more.

import { get, path } from "./api.js";
import { decisions } from "./decisions.js";
import { h, link, redraw } from "./dom.js";
import { count, duration, isObject, json, plain, shorten, stamp, visible, when } from "./format.js";
import { icon } from "./icons.js";
import { picture } from "./pictures.js";
import { plant } from "./plant.js";
import { statusBadge, toolIcon } from "./status.js";

const MAX_OUTPUT_CHARACTERS = 20_000;
const PURPOSES = { requires: "Precondition", before: "Before", verify: "Read back" };
const DOUBTS = {
  unknown: "The device may or may not have acted.",
  partial: "Only part of this write was done.",
  failed: "The device took this write, but it did not succeed.",
};

const shown = new WeakMap();

export function card(call, { open = false } = {}) {
  const element = h("article", { class: "card", tabindex: "-1", "data-call": call.id });
  shown.set(element, { call, open });
  return draw(element, call);
}

export function showCall(call) {
  for (const element of document.querySelectorAll(`[data-call="${CSS.escape(call.id)}"]`)) {
    // A poll can be overtaken by a stream or a decision, and a call never goes back.
    if (stage(call) >= stage(shown.get(element).call)) draw(element, call);
  }
}

export async function refreshCards() {
  const listed = new Map([...plant.awaiting, ...plant.unresolved].map((call) => [call.id, call]));
  for (const element of document.querySelectorAll("[data-call]")) {
    const { call } = shown.get(element);
    if (call.ended_at && !call.unresolved) continue;
    showCall(listed.get(call.id) ?? (await get(path`tool-calls/${call.id}`)));
  }
}

function stage(call) {
  return [call.approved_by, call.ended_at, call.resolution].filter(Boolean).length;
}

function draw(element, call) {
  const state = Object.assign(shown.get(element), { call });
  const awaiting = call.status === "awaiting_approval";
  element.classList.toggle("awaiting", awaiting);
  element.classList.toggle("unresolved", call.unresolved);
  element.ariaLabel = `${call.name}: ${call.status.replaceAll("_", " ")}`;
  const spelt = awaiting || call.unresolved; // whoever decides sees the requests without asking
  return redraw(element, call, () => [
    header(call),
    call.unresolved && h("p", { class: "doubt" }, icon("alert"), DOUBTS[call.status]),
    h(
      "div",
      { class: "body" },
      facts(call),
      call.attachments.map((attachment) => picture(attachment, `Image from ${call.device ?? call.name}`)),
      spelt && requests(call, awaiting ? "Will send exactly" : "Requests"),
    ),
    h(
      "details",
      { open: state.open, ontoggle: (event) => (state.open = event.target.open) },
      h("summary", {}, h("span", {}, "Details"), h("span", { class: "timing" }, timing(call))),
      h("div", { class: "body" }, !spelt && requests(call, "Requests"), record(call)),
    ),
    decisions(call, showCall),
  ]);
}

function header(call) {
  const tool = plant.tools.find((each) => each.name === call.name);
  const about = [call.access, call.device, `by ${call.caller}`].filter(Boolean).join(" · ");
  return h(
    "header",
    {},
    toolIcon(tool, call.access),
    h("div", { class: "what" }, h("strong", {}, plain(call.name)), h("small", {}, about)),
    statusBadge(call),
  );
}

function timing(call) {
  const sent = call.requests.filter((request) => request.state !== "not_sent");
  const took = call.ended_at && duration(Math.max(0, new Date(call.ended_at) - new Date(call.created_at)));
  return [when(call.created_at), sent.length && count(sent.length, "request"), took]
    .filter(Boolean)
    .join(" · ");
}

function facts(call) {
  const { error, resolution } = call;
  return definitions([
    ["Arguments", argumentList(call.arguments)],
    ["Result", !call.verified && result(call)],
    ...call.readings.map((each) => [PURPOSES[each.purpose] ?? each.purpose, reading(each)]),
    [
      "Cause",
      error && [h("span", { class: "prose" }, error.message), " ", h("code", { class: "muted" }, error.code)],
    ],
    ["Late result", call.late_result !== null && value(call.late_result)],
    ["Approved by", call.approved_by],
    ["Rejected by", call.rejected_by],
    ["Resolved", resolution && resolved(resolution)],
  ]);
}

// Once a read-back has held, the device's own word is a detail.
function result({ output, attachments }) {
  return output !== null && output !== "" && !attachments.length && value(output);
}

function argumentList(given) {
  if (!isObject(given)) return value(given);
  const pair = ([name, each]) =>
    h("code", { class: "argument" }, h("span", {}, `${visible(name)} `), json(each));
  return Object.keys(given).length > 0 && Object.entries(given).map(pair);
}

function value(given) {
  const text = isObject(given) ? json(given, 2) : plain(given);
  const long = text.length > 80 || text.includes("\n");
  return long
    ? h("pre", { tabindex: "0" }, shorten(text, MAX_OUTPUT_CHARACTERS))
    : h("code", { class: "value" }, text);
}

function reading({ name, output, error, held }) {
  return [
    h("code", { class: "muted" }, `${name} → `),
    error ? h("span", { class: "prose" }, error.message) : value(output),
    held === true && h("span", { class: "verdict good" }, icon("check"), "as expected"),
    held === false && h("span", { class: "verdict danger" }, icon("close"), "not as expected"),
  ];
}

function resolved({ outcome, resolved_by, note }) {
  return h(
    "span",
    { class: "prose" },
    `As ${outcome.replace("_", " ")}, by ${resolved_by}`,
    note && `: ${note}`,
  );
}

function requests(call, title) {
  if (!call.requests.length) return null;
  const row = (request) =>
    h(
      "li",
      {},
      h("code", {}, h("b", {}, request.method), ` ${visible(request.url)}`),
      h("small", {}, request.finally && "finally · ", fate(request, call)),
      request.body && h("code", { class: "payload" }, visible(request.body)),
      request.reply && h("code", { class: "payload muted" }, `← ${visible(request.reply)}`),
    );
  return h(
    "div",
    { class: "requests" },
    h("span", { class: "label" }, title),
    h("ol", {}, call.requests.map(row)),
  );
}

function fate({ state, status_code, duration_ms }, call) {
  if (state === "not_sent") return "not sent";
  if (state === "cleared") return call.ended_at ? "no answer" : "under way";
  return [status_code, duration_ms !== null && duration(duration_ms)].filter(Boolean).join(" · ");
}

function record(call) {
  return definitions([
    ["Result", call.verified && result(call)],
    ["Call", h("code", {}, call.id)],
    ["Session", call.session_id && link(["chat", call.session_id], h("code", {}, call.session_id))],
    ["Asked", stamp(call.created_at)],
    ["Ended", call.ended_at && stamp(call.ended_at)],
    ["Metadata", Object.keys(call.metadata).length > 0 && value(call.metadata)],
  ]);
}

function definitions(rows) {
  const given = rows.filter(([, content]) => content);
  return (
    given.length > 0 &&
    h(
      "dl",
      {},
      given.map(([term, content]) => [h("dt", {}, term), h("dd", {}, content)]),
    )
  );
}
