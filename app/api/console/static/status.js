// How each status of a call looks. Colour is never the only sign.

import { h } from "./dom.js";
import { icon } from "./icons.js";

export const STATUSES = {
  awaiting_approval: ["Awaiting approval", "warning", "clock"],
  awaiting_result: ["Awaiting result", "info", "clock"],
  queued: ["Queued", "neutral", "spinner"],
  running: ["Running", "info", "spinner"],
  succeeded: ["Succeeded", "good", "check"],
  simulated: ["Simulated", "info", "flask"],
  denied: ["Denied", "neutral", "ban"],
  failed: ["Failed", "danger", "close"],
  partial: ["Partial", "danger", "alert"],
  unknown: ["Unknown", "danger", "alert"],
};

export function badge(label, tone, symbol) {
  return h("span", { class: `badge ${tone}` }, symbol && icon(symbol), label);
}

export function statusBadge(call) {
  const [label, tone, symbol] = STATUSES[call.status] ?? [call.status, "neutral"];
  if (call.unresolved) return badge(label, "alarm", "alert");
  return call.resolution ? badge(`${label}, resolved`, "neutral", "check") : badge(label, tone, symbol);
}

export function deviceBadges(device) {
  return [
    device.unsettled && badge("Unsettled", "alarm", "alert"),
    device.frozen && badge("Frozen", "info", "lock"),
    device.phase && device.phase !== "Running" && badge(device.phase, "warning"),
  ];
}

/** The icon that the configuration gives a tool, or else one for its access. */
export function toolIcon(tool, access = tool?.access) {
  const symbol = tool?.icon ?? icon(tool?.halt ? "halt" : (access ?? "ban"));
  return h("span", { class: "tool-icon", "aria-hidden": "true" }, symbol);
}
