// Earlier sessions.

import { path, request } from "./api.js";
import { h, href, link } from "./dom.js";
import { action, ask } from "./feedback.js";
import { shorten, stamp } from "./format.js";
import { pagedTable } from "./pages.js";
import { may, plant, poke } from "./plant.js";
import { badge } from "./status.js";

const HEADINGS = ["Started", "Title", "Caller", "Model", "State", "Actions"];

export function sessionsView(_, signal) {
  const about = h("p", {}, "Every conversation that this key may read, newest first.");
  const fresh = may("operator") && h("a", { class: "button", href: href("chat", "new") }, "New session");
  return h(
    "div",
    { class: "page" },
    h("header", { class: "heading" }, h("div", { class: "what" }, h("h1", {}, "Sessions"), about), fresh),
    pagedTable(
      { url: "sessions", headings: HEADINGS, cells, whenEmpty: "There are no sessions yet." },
      signal,
    ),
  );
}

function cells(session) {
  const title = shorten(session.title?.trim() || "Untitled session", 120);
  const calls = `${href("audit")}?${new URLSearchParams({ session_id: session.id })}`;
  const mayDelete = may(session.caller === plant.me.name ? "operator" : "admin");
  const remove = mayDelete && action("Delete…", "small", () => askToDelete(session, title));
  return [
    h("td", { class: "time" }, stamp(session.created_at)),
    h("td", { class: "clipped lead wide" }, link(["chat", session.id], title)),
    h("td", {}, session.caller),
    h("td", {}, session.agent ?? session.model),
    h("td", { class: "state" }, session.active_run_id ? badge("Run unfinished", "info", "clock") : "Idle"),
    h(
      "td",
      {},
      h("div", { class: "buttons" }, h("a", { class: "button small", href: calls }, "Calls"), remove),
    ),
  ];
}

function askToDelete(session, title) {
  const body = h(
    "p",
    {},
    h("q", {}, title),
    " will be removed for good. Its tool calls stay in the audit log.",
  );
  ask({ title: "Delete this session?", body, verb: "Delete", style: "danger-solid" }, () =>
    request("DELETE", path`sessions/${session.id}`).finally(poke),
  );
}
