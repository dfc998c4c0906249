// The halt tools, one press away. They ask for no confirmation.

import { get, path } from "./api.js";
import { card } from "./card.js";
import { h, redraw } from "./dom.js";
import { dialog, toast } from "./feedback.js";
import { icon } from "./icons.js";
import { plant, watch } from "./plant.js";
import { callTool, deviceArgument, toolForm } from "./toolform.js";

const MAX_BUTTONS = 3;
const FOLLOW_MILLISECONDS = 500;

export function haltButtons() {
  const bar = h("div", { class: "halts", role: "group", "aria-label": "Halts" });
  watch(() => {
    const halts = plant.tools.filter((tool) => tool.halt).flatMap(haltsOf);
    redraw(bar, halts, () =>
      halts.length > MAX_BUTTONS ? button("Halt…", () => choose(halts)) : halts.map(haltButton),
    );
  });
  return bar;
}

function haltsOf(tool) {
  return (tool.devices.length ? tool.devices : [null]).map((device) => {
    const given = deviceArgument(tool, device);
    const needsMore = tool.parameters.required?.some((name) => !Object.hasOwn(given, name));
    return { tool, device, given, needsMore, label: given.device ? `${tool.name} ${device}` : tool.name };
  });
}

// Never busy: a halt is safe to repeat, and a second press must go out even if the first hangs.
function button(label, onclick, title) {
  return h(
    "button",
    { type: "button", class: "danger-solid", title, onclick },
    icon("halt"),
    h("span", {}, label),
  );
}

function haltButton(halt) {
  const press = () => (halt.needsMore ? dialog(halt.label, toolForm(halt.tool, halt.device)) : send([halt]));
  return button(halt.needsMore ? `${halt.label}…` : halt.label, press, halt.tool.description);
}

function choose(halts) {
  const ready = halts.filter((halt) => !halt.needsMore);
  const everything = ready.length > 1 && button(`Send all ${ready.length} halts`, () => send(ready));
  dialog(
    "Halt",
    h("div", { class: "stack" }, everything, h("div", { class: "halt-grid" }, halts.map(haltButton))),
  );
}

async function send(halts) {
  const failures = (await Promise.all(halts.map(failureOf))).filter(Boolean);
  if (!failures.length) return toast(`${halts.length > 1 ? "Every halt" : halts[0].label} succeeded.`);
  const warning = h(
    "p",
    { class: "failure", role: "alert" },
    "The machine may still be running. Stop it on site.",
  );
  dialog("The halt did not succeed", h("div", { class: "stack" }, warning, failures));
}

async function failureOf({ tool, given, label }) {
  try {
    let call = await callTool(tool, { arguments: given });
    if (!call.ended_at) toast(`${label} is under way.`, { tone: "warning" });
    while (!call.ended_at) {
      await new Promise((resolve) => setTimeout(resolve, FOLLOW_MILLISECONDS));
      call = await get(path`tool-calls/${call.id}`);
    }
    return call.status !== "succeeded" && card(call);
  } catch (error) {
    return h("p", {}, h("code", {}, label), `: ${error.message}`);
  }
}
