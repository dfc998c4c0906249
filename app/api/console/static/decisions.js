// What an approver may do with a call: approve, reject or resolve it.

import { path, request } from "./api.js";
import { field, h } from "./dom.js";
import { action, ask } from "./feedback.js";
import { json, plain, shorten, when } from "./format.js";
import { may, plant, poke } from "./plant.js";

/** `show` is given the call as it stands after the decision. */
export function decisions(call, show) {
  const decide = async (verb, body) => {
    try {
      show(await request("POST", path`tool-calls/${call.id}/${verb}`, { body }));
    } finally {
      poke();
    }
  };
  if (call.status === "awaiting_approval") return approval(call, decide);
  if (!call.unresolved) return null;
  if (!may("approver")) return footer("A key with the role approver must resolve this.");
  const resolve = action("Resolve…", "danger-solid", () => askOutcome(call, decide));
  return footer("Check the device itself, then record what happened.", resolve);
}

function approval(call, decide) {
  if (!may("approver")) return footer("Nothing is sent until a key with the role approver agrees.");
  const reject = action("Reject…", "", () => askReason(call, decide));
  if (call.caller === plant.me.name && call.caller !== "local") {
    return footer("You asked for this, so another key must approve it.", reject);
  }
  return footer(
    "Nothing is sent until you approve.",
    reject,
    action("Approve", "primary", () => decide("approve")),
  );
}

function askReason(call, decide) {
  const reason = field(
    "Reason",
    h("input", { name: "reason" }),
    "Optional. The caller and the model are told.",
  );
  const question = {
    title: "Reject this call",
    body: [subject(call), reason],
    verb: "Reject",
    style: "danger-solid",
  };
  ask(question, (answers) => decide("reject", { reason: answers.get("reason") || undefined }));
}

function askOutcome(call, decide) {
  const choice = (value, label, meaning) =>
    h(
      "label",
      { class: "choice" },
      h("input", { type: "radio", name: "outcome", value, required: true }),
      h("span", {}, h("strong", {}, label), h("small", {}, meaning)),
    );
  const body = [
    subject(call),
    h(
      "fieldset",
      {},
      h("legend", { class: "label" }, "What did you find at the device?"),
      choice("applied", "Applied", "The write took effect."),
      choice("not_applied", "Not applied", "The write had no effect."),
    ),
    field(
      "Note",
      h("input", { name: "note" }),
      "Kept in the audit log. Resolving sends nothing to the device.",
    ),
  ];
  ask({ title: "Resolve this call", body, verb: "Resolve" }, (answers) =>
    decide("resolve", { outcome: answers.get("outcome"), note: answers.get("note") || undefined }),
  );
}

function subject(call) {
  const asked = h("code", {}, `${plain(call.name)} ${shorten(json(call.arguments), 300)}`);
  return h(
    "p",
    {},
    asked,
    call.device && ` on ${call.device}`,
    `, asked by ${call.caller} at ${when(call.created_at)}.`,
  );
}

function footer(advice, ...buttons) {
  return h("div", { class: "decision" }, h("p", {}, advice), h("div", { class: "buttons" }, buttons));
}
