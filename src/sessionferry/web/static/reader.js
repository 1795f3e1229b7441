// An open conversation: finding the linked turn, marking search terms, and moving about.
import { go } from "./navigation.js";
import { replaceWith } from "./parts.js";

const MOST_MARKS = 2000;
const scroller = () => document.getElementById("scroller");

export function showLinkedTurn() {
  if (!scroller()) return;
  const asked = new URLSearchParams(location.search);
  const turn = document.getElementById(`turn-${asked.get("turn")}`)?.closest(".turn");
  if (turn) {
    turn.classList.add("sought");
    turn.querySelector("details")?.setAttribute("open", "");
    turn.scrollIntoView({ block: turn.offsetHeight < scroller().clientHeight ? "center" : "start" });
  } else if (asked.has("end")) scroller().scrollTop = scroller().scrollHeight;
  if (document.activeElement === document.body) scroller().focus();
}

/** With ranges, so that no transcript text is ever parsed as markup here. */
export function markTerms() {
  const turns = document.querySelector(".turns");
  const terms = JSON.parse(turns?.dataset.terms ?? "[]");
  for (const mask of turns?.querySelectorAll(".masked") ?? []) mask.title = turns.dataset.revealHint;
  CSS.highlights?.clear();
  if (!terms.length || !CSS.highlights) return;
  const pattern = new RegExp(terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "giu");
  const marks = new Highlight();
  const texts = document.createTreeWalker(turns, NodeFilter.SHOW_TEXT);
  for (let text; (text = texts.nextNode()) && marks.size < MOST_MARKS; ) {
    for (const { index, 0: found } of text.data.matchAll(pattern)) {
      marks.add(new StaticRange({ startContainer: text, startOffset: index, endContainer: text, endOffset: index + found.length }));
    }
  }
  CSS.highlights.set("term", marks);
}

const offsetOf = (turn) => turn.getBoundingClientRect().top - scroller().getBoundingClientRect().top;

export function stepThroughPrompts(step) {
  if (!scroller()) return;
  const prompts = [...document.querySelectorAll(".turn.user")];
  const next = step > 0 ? prompts.find((each) => offsetOf(each) > 24) : prompts.findLast((each) => offsetOf(each) < 0);
  scroller().scrollBy(0, next ? offsetOf(next) - 12 : step * scroller().scrollHeight);
}

export function toggleSecrets(clicked) {
  const numbered = [...document.querySelectorAll(".turn:has(> .permalink)")];
  const turn = clicked.closest(".turn:has(> .permalink)") ?? numbered.find((each) => offsetOf(each) >= 0);
  const address = new URL(turn?.querySelector(":scope > .permalink").href ?? location.pathname, location);
  if (!new URLSearchParams(location.search).has("reveal")) address.searchParams.set("reveal", "1");
  go(address.pathname + address.search);
}

export function toggleFolds() {
  const folds = [...document.querySelectorAll(".toolCall > .fold")];
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
}

export async function showWhole(button) {
  const turn = button.closest(".turn");
  if (turn.previousElementSibling?.matches(".speaker")) turn.previousElementSibling.remove(); // It comes again.
  await replaceWith(turn, button.dataset.whole);
  document.getElementById(turn.id)?.querySelector("details")?.setAttribute("open", "");
}
