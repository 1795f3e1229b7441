// An open conversation: the place in it, what is unfolded, and its secrets.
import { asked, changed, here, remember } from "./address.js";
import { go, isLeaving } from "./navigation.js";
import { replaceWith } from "./parts.js";
import { data } from "./server.js";

export const scroller = () => document.getElementById("scroller");
export const turnNamed = (id) => document.getElementById(`turn-${id}`);
export const idOf = (element) => element?.closest("[id^=turn-]").id.slice("turn-".length) ?? "";
/** The address of a part of this conversation. */
export const partOf = (path, values) => changed(path + scroller().dataset.query, values);

const offsetOf = (turn) => turn.getBoundingClientRect().top - scroller().getBoundingClientRect().top;
const reachesScreen = (turn) => turn.offsetHeight && offsetOf(turn) + turn.offsetHeight > 0;
export const topTurn = () => [...document.querySelectorAll(".turn")].find(reachesScreen);

/** The address names the turn at the top, unless the screen shows what the address leads to anyway. */
export function rememberPlace() {
  if (!scroller() || isLeaving()) return;
  const [sought, top] = [document.querySelector(".sought"), topTurn()];
  const isAsLinked = asked("turn")
    ? sought && reachesScreen(sought) && offsetOf(sought) < scroller().clientHeight
    : scroller().scrollTop === 0 && !document.querySelector(".loading + .turn");
  remember({ at: isAsLinked ? "" : idOf(top), end: "" }, top && { offset: offsetOf(top) });
}

/** False if the address names no place but a linked turn, or none at all. */
export function returnToPlace() {
  const turn = turnNamed(asked("at"));
  if (asked("end")) scroller().scrollTop = scroller().scrollHeight;
  // It may have been unfolded then, and so taller.
  else if (turn) scroller().scrollTop += offsetOf(turn) - Math.max(history.state?.offset ?? 0, 8 - turn.offsetHeight);
  return Boolean(turn || asked("end"));
}

export function placeLink() {
  rememberPlace();
  return changed(here(), { reveal: "" });
}

export function stepThroughPrompts(step) {
  if (!scroller()) return;
  const prompts = [...document.querySelectorAll(".turn.user")];
  const next = step > 0 ? prompts.find((each) => offsetOf(each) > 24) : prompts.findLast((each) => offsetOf(each) < 0);
  scroller().scrollBy(0, next ? offsetOf(next) - 12 : step * scroller().scrollHeight);
}

/** Makes turns that have just come look as the address says. */
export function dressTurns() {
  const turns = document.querySelector(".turns");
  if (!turns) return;
  turns.classList.toggle("with-context", Boolean(asked("context")));
  for (const fold of turns.querySelectorAll(".toolCall > .fold:not([data-dressed])")) {
    fold.dataset.dressed = "";
    fold.open = Boolean(asked("unfold"));
  }
  for (const mask of turns.querySelectorAll("[data-secret]:not([role], summary *)")) {
    Object.assign(mask, { role: "button", tabIndex: 0, title: turns.dataset.revealHint });
  }
}

/** Switches `unfold` or `context`. The turn at the top stays there. */
export function toggle(name) {
  const turn = [...document.querySelectorAll(".turn:not(.injected)")].find(reachesScreen);
  const offset = turn && offsetOf(turn);
  remember({ [name]: asked(name) ? "" : "1" });
  if (name === "unfold") for (const fold of document.querySelectorAll("[data-dressed]")) delete fold.dataset.dressed;
  dressTurns();
  if (turn) scroller().scrollTop += offsetOf(turn) - Math.max(offset, 8 - turn.offsetHeight);
}

export async function toggleSecrets() {
  rememberPlace();
  remember({ reveal: asked("reveal") ? "" : "1" });
  await go(here(), { replace: true });
}

export async function toggleSecret(mask) {
  const { dataset } = mask;
  if (dataset.mask && !getSelection().isCollapsed) return; // It is being selected, to be copied.
  const other = dataset.mask || (await data(partOf("/-/secret", { turn: idOf(mask), number: dataset.secret })));
  if (!other) return;
  dataset.mask = dataset.mask ? "" : mask.textContent;
  mask.textContent = other;
}

export async function showWhole(button) {
  const turn = button.closest(".turn");
  const speaker = turn.previousElementSibling;
  if (!(await replaceWith(turn, button.dataset.whole))) return;
  if (speaker?.matches(".speaker")) speaker.remove(); // It has come again.
  const whole = document.getElementById(turn.id);
  whole.className = turn.className;
  whole.querySelector("details").open = true;
}
