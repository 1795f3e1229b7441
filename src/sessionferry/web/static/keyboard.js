// Single keys, and the palette. Both press the page's own controls: those with `data-key` and `data-command`.
import { closeFind, find, openFind } from "./finding.js";
import { stepThroughList } from "./navigation.js";
import { submit } from "./parts.js";
import { stepThroughPrompts } from "./reader.js";

const STEPS = {
  j: () => stepThroughList(1, { thenRead: true }),
  k: () => stepThroughList(-1, { thenRead: true }),
  n: () => stepThroughPrompts(1),
  p: () => stepThroughPrompts(-1),
};
const ARROWS = { ArrowDown: 1, ArrowUp: -1 };
const palette = () => document.getElementById("palette");
let isEntered = false;

export function onKey(event) {
  if (event.isComposing || !palette()) return; // An input method uses Enter and the arrows itself.
  const act = actionFor(event);
  if (!act) return;
  event.preventDefault();
  act();
}

function actionFor({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  if (document.getElementById("dialog").open) return null;
  if ((ctrlKey || metaKey) && key === "k") return () => (palette().open ? palette().close() : openPalette());
  // A second time, from within our own find, it opens the browser's.
  if ((ctrlKey || metaKey) && key === "f" && !target.closest("#find, #palette")) return document.getElementById("find") && openFind;
  if (ctrlKey || metaKey || altKey) return null;
  if (palette().open) {
    if (key === "Enter") return enter;
    return key in ARROWS && (() => choose(ARROWS[key]));
  }
  if (key === "Escape") return document.querySelector(".menu[open]") ? closeMenus : target.closest("#find") && closeFind;
  if (key === "Enter" && target.matches("#find input")) return () => find(shiftKey ? -1 : 1);
  if (key === "Enter" && target.matches("[data-secret]")) return () => target.click();
  if (key in ARROWS && target.matches("[type=search], .row")) return () => stepThroughList(ARROWS[key]);
  if (target.matches("select, input:not([type=checkbox], [type=radio])")) return null;
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (key === "/" && !control) return openPalette; // It can search too.
  return STEPS[key] ?? (control && (() => press(control)));
}

function press(control) {
  if (!control.matches("input")) return control.click();
  document.getElementById("frame").classList.add("shows-list");
  control.select();
}

/** A search that was begun before this script ran. */
export function takeEarlyKeys() {
  const typed = (window.earlyKeys ?? []).filter((key) => key.length === 1).join("");
  window.onkeydown = window.earlyKeys = null;
  if (!typed.includes("/") || !palette()) return;
  const box = document.querySelector("[data-key='/']");
  if (box) press(box);
  else openPalette();
  const input = box ?? palette().querySelector("input");
  input.value = typed.slice(typed.indexOf("/") + 1);
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

export function closeMenus() {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
}

export function openPalette() {
  const form = palette().querySelector("form");
  form.reset();
  palette().showModal();
  listCommands("");
  submit(form);
}

export function listCommands(typed) {
  isEntered = false;
  const labelOf = (control) => control.dataset.command || control.textContent.trim();
  const controls = [...document.querySelectorAll("#main [data-command]"), ...document.querySelectorAll(":is(#browser, #rail) [data-command]")];
  const fitting = controls.filter((control) => labelOf(control).toLowerCase().includes(typed.trim().toLowerCase()));
  document.getElementById("palette-conversations").replaceChildren();
  document.getElementById("palette-commands").replaceChildren(...fitting.map((control) => {
    const choice = Object.assign(document.createElement("button"), { className: "choice", textContent: labelOf(control) });
    if (control.dataset.key) choice.append(Object.assign(document.createElement("kbd"), { textContent: control.dataset.key }));
    choice.addEventListener("click", () => {
      palette().close();
      press(control);
    });
    return choice;
  }));
  choose(0);
}

/** If the conversations have not come yet, it takes the first when they do. */
function enter() {
  const chosen = palette().querySelector(".chosen");
  isEntered = !chosen;
  chosen?.click();
}

export function onChoices() {
  choose(0);
  if (isEntered && palette().open) enter();
}

function choose(step) {
  const choices = [...document.querySelectorAll("#palette[open] .choice")];
  const at = Math.max(0, choices.findIndex((choice) => choice.matches(".chosen")));
  const next = choices.at((at + step) % choices.length);
  for (const choice of choices) choice.classList.toggle("chosen", choice === next);
  next?.scrollIntoView({ block: "nearest" });
}
