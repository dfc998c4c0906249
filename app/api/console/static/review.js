// The calls that need a person.

import { card } from "./card.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { plant, watch } from "./plant.js";

export function reviewView(_, signal) {
  const unresolved = queue("Unresolved calls", "No call is unresolved.", () => plant.unresolved, signal);
  const awaiting = queue(
    "Waiting approvals",
    "No call is waiting for approval.",
    () => plant.awaiting,
    signal,
  );
  const about = "Writes whose outcome is in doubt, and writes that wait for a decision.";
  return h(
    "div",
    { class: "page" },
    h("header", { class: "heading" }, h("div", { class: "what" }, h("h1", {}, "Review"), h("p", {}, about))),
    h("div", { class: "queues" }, unresolved, awaiting),
  );
}

// New calls join at the end, and a decided one keeps its room, so no other Approve slides under the pointer.
function queue(title, whenEmpty, calls, signal) {
  const empty = h("p", { class: "panel empty" }, icon("ok"), whenEmpty);
  const section = h(
    "section",
    { class: "stack", "aria-label": title },
    h("h2", { class: "label" }, title),
    empty,
  );
  const seen = new Set();
  const holdRoom = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (target.matches(".awaiting")) target.parentNode.style.minHeight = `${target.offsetHeight}px`;
    }
  });
  signal.addEventListener("abort", () => holdRoom.disconnect());
  watch(() => {
    for (const call of calls().toReversed()) {
      if (seen.has(call.id)) continue;
      seen.add(call.id);
      empty.remove();
      const element = card(call);
      section.append(h("div", {}, element));
      holdRoom.observe(element);
    }
  }, signal);
  return section;
}
