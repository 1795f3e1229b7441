// Going from page to page by fetch, since only a script can present the token.
import { fields, submit, wake } from "./parts.js";
import { wholePage } from "./server.js";

let current;

/** The list beside a conversation keeps its search and its place unless `keepList` is false. */
export async function go(address, { keepList = true, push = true } = {}) {
  current?.abort();
  const { signal } = (current = new AbortController());
  const page = await wholePage(address, { signal });
  if (!page || signal.aborted) return;
  if (push && address !== location.pathname + location.search) history.pushState(null, "", address);
  show(page, keepList);
}

export function reload(options) {
  return go(location.pathname + location.search, { ...options, push: false });
}

function show(page, keepList) {
  const isSwappable = (id) => document.getElementById(id) && page.getElementById(id);
  const hadList = keepList && isSwappable("browser");
  const id = hadList ? "main" : isSwappable("frame") ? "frame" : null;
  const focused = document.activeElement?.name;
  if (id) document.getElementById(id).replaceWith(page.getElementById(id));
  else document.body.replaceWith(page.body);
  document.title = page.title;
  document.getElementById("frame")?.classList.remove("shows-list");
  if (focused) document.querySelector(`#main select[name="${CSS.escape(focused)}"]`)?.focus();
  arrive();
}

export function arrive() {
  document.dispatchEvent(new Event("arrive"));
  wake();
  if (document.querySelector("[data-reload]")) reload(); // The server waits a moment before it answers.
}

/** After a change, here or in an agent. The search, and the place in an open conversation, are kept. */
export async function refresh() {
  const search = document.getElementById("search");
  const scroller = document.getElementById("scroller");
  if (search && document.getElementById("results").scrollTop === 0) submit(search);
  if (!scroller) return reload();
  const page = await wholePage(location.pathname + location.search);
  if (!page || !scroller.isConnected) return;
  const fresh = page.getElementById("scroller");
  if (!fresh) return show(page, true);
  page.querySelector(".strip.news").hidden = fresh.dataset.turns === scroller.dataset.turns;
  while (scroller.previousSibling) scroller.previousSibling.remove();
  scroller.before(...page.querySelectorAll("#main > :not(#scroller)"));
}

/** A search is a link too. */
export function rememberSearch(form) {
  if (location.pathname === "/") history.replaceState(null, "", `/?${fields(form)}`.replace(/\?$/, ""));
}

export function markOpenRow() {
  const turn = new URLSearchParams(location.search).get("turn");
  for (const row of document.querySelectorAll("#results .row")) {
    const rowTurn = new URLSearchParams(row.search).get("turn");
    row.ariaCurrent = row.pathname === location.pathname && (!rowTurn || rowTurn === turn) ? "page" : null;
  }
}

export function stepThroughList(step) {
  const rows = [...document.querySelectorAll("#results .row")];
  const focused = rows.indexOf(document.activeElement);
  const next = rows[(focused >= 0 ? focused : rows.findIndex((row) => row.ariaCurrent)) + step];
  next?.focus();
  next?.click();
}
