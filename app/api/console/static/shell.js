// What is always in view: navigation, the freeze switch, the halts and the status strip.

import { key } from "./api.js";
import { h, href, redraw } from "./dom.js";
import { iconButton, toasts } from "./feedback.js";
import { count, when } from "./format.js";
import { plantSwitch } from "./freeze.js";
import { haltButtons } from "./halts.js";
import { icon } from "./icons.js";
import { plant, watch } from "./plant.js";

const PLACES = [
  ["chat", "Chat", "chat"],
  ["review", "Review", "review"],
  ["devices", "Devices", "device"],
  ["audit", "Audit log", "audit"],
  ["sessions", "Sessions", "clock"],
];

export function shell(main) {
  const stops = h("section", { class: "stops", "aria-label": "Stops" }, plantSwitch(), haltButtons());
  const bar = h("header", { class: "bar" }, brand(), stops, account());
  return [h("div", { class: "shell" }, bar, strip(), navigation(), main), toasts];
}

export function brand() {
  return h(
    "div",
    { class: "brand" },
    h("img", { src: "console/logo.svg", alt: "" }),
    h("span", {}, "devicegate"),
  );
}

export function markPlace(name) {
  for (const anchor of document.querySelectorAll("[data-place]")) {
    anchor.ariaCurrent = anchor.dataset.place === name ? "page" : null;
  }
}

function navigation() {
  const tally = h("span", { class: "tally" });
  watch(() => {
    const waiting = plant.awaiting.length + plant.unresolved.length;
    tally.textContent = waiting || "";
    tally.classList.toggle("alarm", plant.unresolved.length > 0);
    document.title = waiting ? `(${waiting}) devicegate` : "devicegate";
  });
  const place = ([name, label, symbol]) =>
    h(
      "a",
      { href: href(name), "data-place": name },
      icon(symbol),
      h("span", {}, label),
      name === "review" && tally,
    );
  const docs = h("a", { href: "docs", class: "docs" }, icon("book"), h("span", {}, "API docs"));
  return h("nav", { class: "rail", "aria-label": "Views" }, PLACES.map(place), docs);
}

function account() {
  const signOut = () => {
    key.forget();
    location.reload();
  };
  return h(
    "div",
    { class: "account" },
    h("div", { class: "what" }, h("strong", {}, plant.me.name), h("small", {}, plant.me.roles.join(", "))),
    iconButton("theme", "Switch between light and dark", switchTheme),
    key.get() && iconButton("leave", "Sign out", signOut),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("devicegate.theme", dataset.theme);
}

// It keeps its place when all is well, so that an alarm moves no button under the pointer.
function strip() {
  const element = h("div", { class: "strip", role: "status", "aria-label": "Plant status", tabindex: "-1" });
  watch(() => {
    const all = notices();
    redraw(element, all, () =>
      all.map(([tone, symbol, text, more, place]) =>
        h(
          place ? "a" : "div",
          { class: `notice ${tone}`, href: place && href(place) },
          icon(symbol),
          h("strong", {}, text),
          more && h("span", {}, more),
        ),
      ),
    );
  });
  return element;
}

function subjects([newest, ...others]) {
  return [newest.name, newest.device && `on ${newest.device}`, others.length && "and more"]
    .filter(Boolean)
    .join(" ");
}

function notices() {
  const { trouble, heardAt, frozen, unresolved, awaiting } = plant;
  const devices = plant.devices.filter((device) => device.frozen).length;
  const since = heardAt ? `Out of date since ${when(heardAt)}` : "State unknown";
  const found = [
    trouble && ["offline", "ban", since, trouble],
    unresolved.length && [
      "alarm",
      "alert",
      count(unresolved.length, "unresolved call"),
      subjects(unresolved),
      "review",
    ],
    awaiting.length && [
      "caution",
      "clock",
      `${count(awaiting.length, "approval")} waiting`,
      subjects(awaiting),
      "review",
    ],
    frozen && ["frozen", "lock", "Writes are frozen", "Reads and halts go on"],
    devices && ["frozen", "lock", `${count(devices, "device")} frozen`, null, "devices"],
  ].filter(Boolean);
  return found.length
    ? found
    : [["calm", "ok", "Writes are enabled", "Nothing that this key can see needs attention"]];
}
