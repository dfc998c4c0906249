// Where a message is typed, and a run is stopped.

import { path, request } from "./api.js";
import { h, select } from "./dom.js";
import { action, form } from "./feedback.js";
import { icon } from "./icons.js";
import { plant, poke } from "./plant.js";

// From the widest to the narrowest.
const MODES = [
  ["live", "Live"],
  ["dry_run", "Dry run"],
  ["read_only", "Read only"],
];
// A reload must not turn a dry run back into a live one.
const MODE = "devicegate.mode";

/** `post` takes the message's body. `follow(id)` tells the composer of the unfinished run, or of none. */
export function composer(post, widest = "live") {
  let runId = null;
  const text = h("textarea", {
    rows: 1,
    required: true,
    placeholder: "Ask, or give an instruction",
    "aria-label": "Message",
    "data-focus": true,
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      if (text.value.trim()) element.requestSubmit();
    },
  });
  const modes = MODES.slice(MODES.findIndex(([name]) => name === widest));
  const mode = select(
    { "aria-label": "Mode", onchange: () => sessionStorage.setItem(MODE, mode.value) },
    modes,
  );
  mode.selectedIndex = Math.max(
    0,
    modes.findIndex(([name]) => name === sessionStorage.getItem(MODE)),
  );

  const submit = async ({ submitter }) => {
    if (runId) throw new Error("Wait for this run to end, or cancel it.");
    const typed = text.value;
    await post({ content: submitter?.value || typed, mode: mode.value });
    if (!submitter?.value && text.value === typed) text.value = "";
  };
  const cancel = action("Cancel run", "", () => request("POST", path`runs/${runId}/cancel`).finally(poke));
  const sendButton = h("button", { class: "primary" }, icon("send"), "Send");
  const suggest = (value) => h("button", { value, formnovalidate: true }, value);
  const suggestions = h("div", { class: "suggestions" }, plant.demo?.suggestions.map(suggest));
  const element = form(
    { class: "composer" },
    submit,
    suggestions,
    h("div", { class: "box" }, text, h("div", { class: "buttons" }, mode, cancel, sendButton)),
  );
  const follow = (id) => {
    if (runId && !id) element.querySelector(".failure").textContent = "";
    runId = id;
    cancel.hidden = !id;
    suggestions.hidden = Boolean(id) || !plant.demo;
    sendButton.ariaDisabled = String(Boolean(id));
  };
  follow(null);
  return { element, follow };
}
