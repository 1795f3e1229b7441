// Single keys, and the palette. Both press the page's own controls: those with `data-key` and `data-command`.
import { stepThroughList } from "./navigation.js";
import { submit } from "./parts.js";
import { stepThroughPrompts } from "./reader.js";

const STEPS = {
  j: () => stepThroughList(1),
  k: () => stepThroughList(-1),
  n: () => stepThroughPrompts(1),
  p: () => stepThroughPrompts(-1),
};
const ARROWS = { ArrowDown: 1, ArrowUp: -1 };
const palette = () => document.getElementById("palette");

export function onKey(event) {
  if (event.isComposing || !palette()) return; // An input method uses Enter and the arrows itself.
  const act = actionFor(event);
  if (!act) return;
  event.preventDefault();
  act();
}

function actionFor({ key, target, ctrlKey, metaKey, altKey }) {
  if (document.getElementById("dialog").open) return null;
  if ((ctrlKey || metaKey) && key === "k") return () => (palette().open ? palette().close() : openPalette());
  if (ctrlKey || metaKey || altKey) return null;
  if (palette().open) {
    if (key === "Enter") return () => palette().querySelector(".chosen")?.click();
    return key in ARROWS && (() => choose(ARROWS[key]));
  }
  if (key === "Escape") return document.querySelector(".menu[open]") && closeMenus;
  if (key in ARROWS && target.matches("[type=search], .row")) return () => stepThroughList(ARROWS[key]);
  if (target.matches("select, input:not([type=checkbox], [type=radio])")) return null;
  const control = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  return STEPS[key] ?? (control && (() => press(control)));
}

function press(control) {
  if (!control.matches("input")) return control.click();
  document.getElementById("frame").classList.add("shows-list");
  control.select();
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

export function choose(step) {
  const choices = [...document.querySelectorAll("#palette[open] .choice")];
  const at = Math.max(0, choices.findIndex((choice) => choice.matches(".chosen")));
  const next = choices.at((at + step) % choices.length);
  for (const choice of choices) choice.classList.toggle("chosen", choice === next);
  next?.scrollIntoView({ block: "nearest" });
}
