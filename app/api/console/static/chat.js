// A session's conversation. It follows the transcript, so runs that a service starts show up too.

import { atMostOnce, get, path, request } from "./api.js";
import { composer } from "./composer.js";
import { fill, h, href, link, redraw } from "./dom.js";
import { action } from "./feedback.js";
import { shorten, when } from "./format.js";
import { glance } from "./glance.js";
import { icon } from "./icons.js";
import { may, plant, poke, poll } from "./plant.js";
import { Turn } from "./turn.js";

const RECENT_SESSIONS = 3;
const TURNS_AT_ONCE = 20;
const NEAR_THE_END_PIXELS = 60;

let lastOpened = null;

export function chatView({ subject }, signal) {
  const id = subject === "new" ? null : (subject ?? lastOpened);
  lastOpened = id;
  history.replaceState(null, "", href("chat", id ?? "new"));
  const pane = h("div", { class: "conversation" });
  if (id) resume(pane, id, signal);
  else begin(pane, signal);
  return h("div", { class: "chat" }, pane, glance(signal));
}

function begin(pane, signal) {
  const once = atMostOnce();
  let session = null;
  const post = async (message) => {
    session ??= await request("POST", "sessions", { body: { title: shorten(message.content.trim(), 80) } });
    await postMessage(session.id, message, once);
    if (!signal.aborted) location.replace(href("chat", session.id));
  };
  const recent = h("nav", { class: "panel list recent", "aria-label": "Recent sessions" });
  poll(async () => {
    const { data } = await get("sessions", { limit: RECENT_SESSIONS });
    redraw(recent, data, () => data.map(recentRow));
  }, signal);
  const welcome = h(
    "div",
    { class: "empty scroller" },
    icon("chat"),
    h("h2", {}, "Operate the devices in plain language"),
    h("p", {}, "Each call that the model makes is checked, recorded and shown here as it happens."),
    recent,
  );
  const mayNot = "Only a key with the role operator can start a session.";
  fill(pane, heading("New session"), welcome, may("operator") ? composer(post).element : remark(mayNot));
}

function recentRow({ id, title, caller, created_at }) {
  const about = h("small", {}, `${caller} · ${when(created_at)}`);
  return link(
    ["chat", id],
    icon("clock"),
    h("span", { class: "what" }, shorten(title || "Untitled session", 60)),
    about,
  );
}

function resume(pane, id, signal) {
  let update = null;
  poll(async () => {
    try {
      update ??= transcript(pane, await get(path`sessions/${id}`), signal);
      await update();
    } catch (error) {
      if (error.status !== 404 || signal.aborted) throw error;
      lastOpened = null;
      update = async () => {};
      const missing = h("p", {}, "It was deleted, or this key may not read it.");
      fill(pane, heading("No such session", missing));
    }
  }, signal);
}

/** Fills the pane, and returns the function that brings it up to date. */
function transcript(pane, session, signal) {
  const turns = new Map();
  const once = atMostOnce();
  let cursor = null; // of the last page, which is the only one that can grow
  let first = null; // how many turns are left out at the top

  const post = async (message) => {
    const run = await postMessage(session.id, message, once);
    if (!turns.has(run.id)) input.follow(run.id);
    scroller.stick();
    poke();
  };
  const input = composer(post, session.mode);
  const onChange = () =>
    input.follow([...turns.values()].find(({ run }) => run && !run.ended_at)?.id ?? null);
  const log = h("div", { role: "log", "aria-label": "Conversation" });
  const earlier = action("Show earlier messages", "", () => {
    first = Math.max(0, first - TURNS_AT_ONCE);
    return show();
  });
  const scroller = stickyScroller(h("div", { class: "transcript" }, earlier, log), signal);

  async function show() {
    earlier.hidden = first === 0;
    const shown = [...turns.values()].slice(first);
    shown.forEach(
      ({ element }, index) => element.parentNode || log.insertBefore(element, log.children[index] ?? null),
    );
    for (const turn of shown.reverse()) await turn.refresh(); // one at a time leaves connections for a halt
  }

  const about = [
    session.agent ?? session.model,
    `started by ${session.caller} at ${when(session.created_at)}`,
  ];
  const isOwn = session.caller === plant.me.name && may("operator");
  const mayNot = `Only ${session.caller} can write in this session.`;
  const title = heading(session.title ?? "Untitled session", h("p", {}, about.join(" · ")));
  earlier.hidden = true;
  fill(pane, title, scroller.element, isOwn ? input.element : remark(mayNot));
  if (matchMedia("(pointer: fine)").matches && document.activeElement.matches("main")) {
    pane.querySelector("textarea")?.focus();
  }

  return async () => {
    for (let more = true; more;) {
      const page = await get(path`sessions/${session.id}/messages`, { cursor });
      for (const message of page.data) {
        if (!turns.has(message.run_id)) turns.set(message.run_id, new Turn(message.run_id, signal, onChange));
        turns.get(message.run_id).showMessage(message);
      }
      more = page.next_cursor !== null;
      cursor = page.next_cursor ?? cursor;
    }
    first ??= Math.max(0, turns.size - TURNS_AT_ONCE);
    await show();
  };
}

function postMessage(sessionId, message, once) {
  const body = { ...message, wait_seconds: 0 };
  return once(body, (headers) => request("POST", path`sessions/${sessionId}/messages`, { body, headers }));
}

function heading(title, about) {
  const fresh = about && may("operator") && link(["chat", "new"], icon("plus"), "New session");
  if (fresh) fresh.className = "button";
  return h("header", { class: "heading" }, h("div", { class: "what" }, h("h1", {}, title), about), fresh);
}

function remark(text) {
  return h("p", { class: "composer muted" }, text);
}

/** Keeps the end of `content` in view as it grows, until the reader scrolls up. */
function stickyScroller(content, signal) {
  let sticks = true;
  let top = 0;
  const onscroll = () => {
    const isNearEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_THE_END_PIXELS;
    sticks = isNearEnd || (sticks && element.scrollTop >= top);
    top = element.scrollTop;
  };
  const element = h("div", { class: "scroller", onscroll }, content);
  const stick = () => {
    sticks = true;
    element.scrollTop = element.scrollHeight;
  };
  const observer = new ResizeObserver(() => sticks && stick());
  observer.observe(content);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  return { element, stick };
}
