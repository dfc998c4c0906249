// Calls a tool with no model.

import { atMostOnce, path, request } from "./api.js";
import { card } from "./card.js";
import { fill, h } from "./dom.js";
import { form } from "./feedback.js";
import { fieldsOf } from "./fields.js";
import { poke } from "./plant.js";
import { badge, toolIcon } from "./status.js";

// A browser opens six connections to a host. Calls that held them would keep a halt waiting.
const WAIT_SECONDS = 1;

export async function callTool(tool, body, headers) {
  try {
    const options = { body: { ...body, wait_seconds: WAIT_SECONDS }, headers };
    return await request("POST", path`tools/${tool.name}/calls`, options);
  } finally {
    poke();
  }
}

/** A tool that several devices share takes the device as an argument. */
export function deviceArgument(tool, device) {
  return tool.parameters.properties?.device?.enum?.includes(device) ? { device } : {};
}

export function toolForm(tool, device) {
  const fields = fieldsOf(tool.parameters, deviceArgument(tool, device));
  const result = h("div", { class: "result", "aria-live": "polite" });
  const once = atMostOnce();
  const submit = async ({ submitter }) => {
    const body = { arguments: fields.read(), mode: submitter.value };
    const attempt = (headers) => callTool(tool, body, headers);
    fill(result);
    // Reads and halts are safe to repeat, and an earlier attempt's answer would be stale.
    fill(result, card(await (tool.access === "read" || tool.halt ? attempt() : once(body, attempt))));
  };
  const header = h(
    "header",
    {},
    toolIcon(tool),
    h("div", { class: "what" }, h("h3", {}, tool.name), h("small", {}, tool.description)),
    h("div", { class: "badges" }, traits(tool)),
  );
  const controls = h(
    "div",
    { class: "controls" },
    fields.elements,
    h("div", { class: "buttons" }, buttons(tool)),
  );
  return h(
    "div",
    { class: "panel tool" },
    form({ "aria-label": tool.name }, submit, header, controls),
    result,
  );
}

function traits(tool) {
  if (tool.halt) return badge("Halt", "danger");
  return [
    tool.approval && badge("May need approval", "warning"),
    tool.access === "write" && !tool.idempotent && badge("Not idempotent", "neutral"),
  ];
}

function buttons(tool) {
  if (tool.access === "read") return h("button", { value: "live" }, "Read");
  return [
    h(
      "button",
      { value: "live", class: tool.halt ? "danger-solid" : "primary" },
      tool.halt ? "Halt" : "Send",
    ),
    h("button", { value: "dry_run", title: "Check it and list its requests, sending none" }, "Dry run"),
  ];
}
