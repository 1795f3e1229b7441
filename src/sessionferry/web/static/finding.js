// Words in an open conversation: marking them, bringing a match into sight, and the conversation's own find.
import { asked, remember } from "./address.js";
import { fill } from "./parts.js";
import { idOf, partOf, returnToPlace, scroller, showWhole, topTurn, turnNamed } from "./reader.js";
import { data } from "./server.js";

const MOST_MARKS = 2000;
const TEXTS = ".prose, .fold > pre, .result > pre, .diff > pre, .gist:has(+ .tally)";
const bar = () => document.getElementById("find");
const terms = () => (asked("find") ? [asked("find")] : JSON.parse(scroller().dataset.terms));

/** Of the find: each match as its turn's id and its number in that turn, and which of them is shown. */
let [matches, shown] = [[], 0];
let counting = Promise.resolve();
let latest;

/** Ranges, so that no transcript text is ever parsed as markup here. One may span several of a code block's tokens. */
function* rangesIn(block, words) {
  if (!words.length) return;
  const spelled = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const texts = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
  let [text, start] = [texts.nextNode(), 0];
  const placeOf = (offset, isEnd) => {
    while (offset - start - isEnd >= text.length) [start, text] = [start + text.length, texts.nextNode()];
    return [text, offset - start];
  };
  for (const { index, 0: found } of block.textContent.matchAll(new RegExp(spelled.join("|"), "giu"))) {
    const range = new Range();
    range.setStart(...placeOf(index, false));
    range.setEnd(...placeOf(index + found.length, true));
    yield range;
  }
}

function first(count, blocks, words) {
  const found = [];
  for (const block of blocks) {
    for (const range of rangesIn(block, words)) if (found.push(range) >= count) return found;
  }
  return found;
}

export function markTerms() {
  const ranges = scroller() ? first(MOST_MARKS, scroller().querySelectorAll(`${TEXTS}, .gist`), terms()) : [];
  CSS.highlights?.set("term", new Highlight(...ranges));
}

/** Opens a turn, and scrolls to the match with that number in it, or without one to the turn. */
async function seek(id, number = 0) {
  const turns = document.querySelector(".turns");
  const call = (latest = Symbol());
  if (!turnNamed(id)) await fill(turns, partOf("/-/turns", { around: id }));
  const cut = terms().length && turnNamed(id)?.querySelector("[data-whole]");
  if (cut) await showWhole(cut);
  if (call !== latest || !turns.isConnected || !turnNamed(id)) return;
  const turn = markSought(id);
  const blocks = [...turnNamed(id).querySelectorAll(TEXTS)].filter((block) => idOf(block) === id);
  const match = terms().map((term) => first(number + 1, blocks, [term]).at(-1)).find(Boolean);
  CSS.highlights?.set("match", Object.assign(new Highlight(...(match ? [match] : [])), { priority: 1 }));
  turn.scrollIntoView({ block: turn.offsetHeight < scroller().clientHeight ? "center" : "start" });
  if (match) bringIntoSight(match);
}

function markSought(id) {
  const turn = turnNamed(id)?.closest(".turn");
  document.querySelector(".sought")?.classList.remove("sought");
  turn?.classList.add("sought");
  turn?.querySelector("details")?.setAttribute("open", "");
  return turn;
}

/** Output scrolls inside a box of its own, and a diff sideways too. */
function bringIntoSight(range) {
  for (const box of [range.startContainer.parentElement.closest("pre, table"), scroller()].filter(Boolean)) {
    const [match, frame] = [range.getClientRects()[0], box.getBoundingClientRect()];
    if (!match) return;
    if (match.top < frame.top || match.bottom > frame.bottom - 20) box.scrollTop += match.top - frame.top - frame.height / 2;
    if (match.left < frame.left || match.right > frame.right) box.scrollLeft += match.left - frame.left - frame.width / 4;
  }
}

export function showLinkedPlace() {
  if (!scroller()) return;
  if (document.activeElement === document.body) scroller().focus();
  const number = Number(asked("match")) || 0;
  markSought(asked("turn"));
  if (!returnToPlace() && turnNamed(asked("turn"))) seek(asked("turn"), number);
  [matches, shown] = [[], 0];
  if (asked("find")) counting = count(asked("turn"), number);
}

export function openFind() {
  bar().hidden = false;
  bar().elements.find.select();
}

export function closeFind() {
  bar().hidden = true;
  remember({ find: "", match: "" });
  CSS.highlights?.delete("match");
  markTerms();
  scroller().focus();
}

/** Goes to the first match from the top of the screen on; or if these words were found before, `step` matches on. */
export async function find(step) {
  if (!bar() || bar().hidden) return;
  const phrase = bar().elements.find.value;
  if (phrase !== asked("find")) {
    remember({ find: phrase });
    markTerms();
    counting = count(idOf(topTurn()), 0);
    step = 0;
  } else if (!step) return;
  await counting;
  if (phrase !== asked("find") || !matches.length) return;
  shown = (shown + step + matches.length) % matches.length;
  const [id, number] = matches[shown];
  remember({ turn: id, match: number, at: "", end: "" });
  showCount();
  await seek(id, number);
}

/** Injected context is searched only while it is shown. */
export function countAgain() {
  if (asked("find")) counting = count(asked("turn"), Number(asked("match")) || 0);
}

/** The server counts, since most turns are not loaded. */
async function count(from, further) {
  const [form, phrase] = [bar(), asked("find")];
  const found = await data(partOf("/-/find", { find: phrase, from, context: asked("context") }));
  if (!form.isConnected || phrase !== asked("find")) return;
  matches = found?.turns.flatMap(([id, many]) => Array.from({ length: many }, (_, number) => [id, number])) ?? [];
  shown = matches.length && (found.before + further) % matches.length;
  if (!matches.length) CSS.highlights?.delete("match");
  showCount();
  if (!found) remember({ find: "" }); // Nobody answered, so Enter asks again.
}

function showCount() {
  bar().elements.count.value = asked("find") && `${matches.length && shown + 1} / ${matches.length}`;
}
