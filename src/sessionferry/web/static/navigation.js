// Going from page to page by fetch, since only a script can present the token.
import { changed, here, picked, remember } from "./address.js";
import { fields, offerRetry, submit, wake } from "./parts.js";
import { wholePage } from "./server.js";

const WAYS_OF_READING = ["unfold", "context", "reveal"];
const search = () => document.getElementById("search");
const listFields = () => document.getElementById("browser").dataset.fields.split(" ");
const isWithinPage = (address) => address.split("?")[0] === location.pathname;
let underWay = null;

/** While it is, the address may already be that of the next page. */
export const isLeaving = () => underWay !== null;

/** A link within a conversation keeps the way in which it is read. */
export function follow(address) {
  return go(isWithinPage(address) ? changed(address, picked(WAYS_OF_READING)) : address);
}

/** The list beside a conversation keeps its search and its place unless `keepList` is false. */
export async function go(address, { keepList = true, replace = false } = {}) {
  if (!replace) document.dispatchEvent(new Event("leave"));
  const page = await fetchPage(address);
  if (!page) return;
  const scrolled = (isWithinPage(address) && document.querySelector(".sheet")?.scrollTop) || 0;
  if (address !== here()) history[replace ? "replaceState" : "pushState"](null, "", address);
  show(page, keepList);
  document.querySelector(".sheet")?.scrollTo(0, scrolled);
}

async function fetchPage(address) {
  underWay?.abort();
  const { signal } = (underWay = new AbortController());
  const page = await wholePage(address, { signal });
  if (signal.aborted) return null;
  underWay = null;
  const waiting = document.querySelector("[data-reload]");
  if (!page && waiting) offerRetry(waiting, reload);
  return page;
}

export function reload() {
  const listsTheSame = search() && String(Object.values(listState())) === String(Object.values(picked(listFields())));
  return go(here(), { keepList: Boolean(listsTheSame), replace: true });
}

function show(page, keepList) {
  const isSwappable = (id) => document.getElementById(id) && page.getElementById(id);
  const id = keepList && isSwappable("browser") ? "main" : isSwappable("frame") ? "frame" : null;
  const focused = document.activeElement?.name;
  if (id) document.getElementById(id).replaceWith(page.getElementById(id));
  else document.body.replaceWith(page.body);
  document.title = page.title;
  document.getElementById("frame")?.classList.remove("shows-list");
  if (focused) document.querySelector(`#main .filters [name="${CSS.escape(focused)}"]:is(select, :checked)`)?.focus();
  rememberList();
  arrive();
}

export function arrive() {
  wake();
  document.dispatchEvent(new Event("arrive"));
  if (document.querySelector("[data-reload]")) reload(); // The server waits a moment before it answers.
}

/** After a change, here or in an agent. The search, and the place in an open conversation, are kept. */
export async function refresh({ isOurChange = false } = {}) {
  const above = document.getElementById("above");
  if (search() && (isOurChange || document.getElementById("results").scrollTop === 0)) submit(search());
  if (isLeaving()) return;
  if (!above) return reload();
  const page = await wholePage(here());
  if (!page || !above.isConnected) return;
  const fresh = page.getElementById("scroller");
  if (!fresh) return isOurChange ? go("/", { replace: true }) : show(page, true);
  page.querySelector(".strip.news").hidden = fresh.dataset.turns === document.getElementById("scroller").dataset.turns;
  above.replaceWith(page.getElementById("above"));
}

const listState = () => picked(listFields(), fields(search()));

export function rememberList() {
  if (search() && !isLeaving()) remember(listState());
}

export function markOpenRow() {
  const turn = new URLSearchParams(location.search).get("turn");
  const rows = [...document.querySelectorAll("#results .row")];
  const ofPage = rows.filter((row) => row.pathname === location.pathname);
  const open = ofPage.find((row) => new URLSearchParams(row.search).get("turn") === turn) ?? ofPage[0];
  for (const row of rows) row.ariaCurrent = row === open ? "page" : null;
}

/** With `thenRead`, the keys that scroll go to the conversation afterwards. */
export async function stepThroughList(step, { thenRead = false } = {}) {
  const rows = [...document.querySelectorAll("#results .row")];
  const focused = rows.indexOf(document.activeElement);
  const next = rows[(focused >= 0 ? focused : rows.findIndex((row) => row.ariaCurrent)) + step];
  if (!next) return;
  next.focus();
  await follow(next.getAttribute("href"));
  if (thenRead && document.activeElement === next) document.getElementById("scroller")?.focus();
}
