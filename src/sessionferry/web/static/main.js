// Wires the page's events to what they do. All listeners are on the document, so pages can be swapped freely.
import { changed, picked } from "./address.js";
import { closeDialogs, completeFolder, openDialog, showOutcome } from "./dialog.js";
import { closeFind, countAgain, find, markTerms, openFind, showLinkedPlace } from "./finding.js";
import { closeMenus, listCommands, onChoices, onKey, openPalette, takeEarlyKeys } from "./keyboard.js";
import { arrive, follow, go, markOpenRow, refresh, reload, rememberList } from "./navigation.js";
import { fields, fill, submit, withdraw } from "./parts.js";
import { dressTurns, placeLink, rememberPlace, showWhole, toggle, toggleSecret, toggleSecrets } from "./reader.js";
import { keepToken, request, toast } from "./server.js";

const PAUSE_MS = 120;
const RETURN_PAUSE_MS = 400;
const timers = new Map();

const CLICKS = {
  ".permalink": (link) => copy(changed(link.getAttribute("href"), picked(["q"])), location.origin),
  "[data-copy]": (button) => copy(button.dataset.copy),
  "[data-dialog]": (button) => openDialog(button.dataset.dialog, button.dataset.method),
  "[data-whole]": showWhole,
  "[data-secret][role]": toggleSecret,
  "[data-step]": (button) => find(Number(button.dataset.step)),
  "a[href^='/']": followLink,
  "[data-action=link]": () => copy(placeLink(), location.origin),
  "[data-action=reveal]": toggleSecrets,
  "[data-action=unfold]": () => toggle("unfold"),
  "[data-action=context]": toggleContext,
  "[data-action=find]": openFind,
  "[data-action=end-find]": closeFind,
  "[data-action=list]": () => document.getElementById("frame").classList.add("shows-list"),
  "[data-action=close]": closeDialogs,
  "[data-action=palette]": openPalette,
  "[data-action=theme]": switchTheme,
};

function onClick(event) {
  if (!event.target.closest(".menu > summary")) closeMenus();
  if (event.target.id === "palette") event.target.close(); // Its backdrop.
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  for (const [selector, act] of Object.entries(CLICKS)) {
    const element = event.target.closest(selector);
    if (!element) continue;
    event.preventDefault();
    if (event.detail && element.matches(".row")) element.blur(); // After a mouse click, keys scroll the conversation.
    act(element);
    return;
  }
}

function followLink(link) {
  closeDialogs();
  if (link.pathname === "/") go(link.getAttribute("href"), { keepList: false });
  else follow(link.getAttribute("href"));
}

function toggleContext() {
  toggle("context");
  countAgain();
}

/** Once typing or scrolling pauses. */
function afterPause(name, act) {
  clearTimeout(timers.get(name));
  timers.set(name, setTimeout(act, PAUSE_MS));
}

function onInput({ target }) {
  const { form } = target;
  if (target.dataset.completions) afterPause("folder", () => completeFolder(target));
  if (!form) return;
  if (form.closest("#palette")) listCommands(target.value);
  if (form.dataset.into) withdraw(form);
  if ("live" in form.dataset) afterPause(form.id, () => form.isConnected && send(form));
}

function send(form) {
  const address = `${form.getAttribute("action")}?${fields(form)}`;
  clearTimeout(timers.get(form.id));
  if (form.id === "search") rememberList();
  if (form.id === "find") find(0);
  else if (form.dataset.into) submit(form);
  else if ("download" in form.dataset) download(address);
  else go(address);
}

function onContent() {
  dressTurns();
  markTerms();
  markOpenRow();
  showOutcome();
  onChoices();
}

async function copy(text, prefix = "") {
  await navigator.clipboard.writeText(prefix + text);
  toast("copied");
}

async function download(address) {
  const response = await request(address);
  if (!response) return;
  if (response.status !== 200) return fill(document.getElementById("step"), address);
  const name = response.headers.get("Content-Disposition").match(/"(.+)"/)[1];
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(response.content), download: name });
  link.click();
  closeDialogs();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const wanted = (dataset.theme || system) === "dark" ? "light" : "dark";
  dataset.theme = wanted === system ? "" : wanted; // Switching back follows the system again.
  localStorage.setItem("theme", dataset.theme);
}

document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
document.addEventListener("input", onInput);
document.addEventListener("submit", (event) => {
  event.preventDefault();
  send(event.target);
});
document.addEventListener("scroll", ({ target }) => target.id === "scroller" && afterPause("scroll", rememberPlace), true);
document.addEventListener("content", onContent);
document.addEventListener("arrive", showLinkedPlace);
document.addEventListener("leave", rememberPlace);
addEventListener("popstate", () => {
  closeDialogs();
  reload();
});
// People come back from their agent. The pause lets the click that brought them land first.
addEventListener("focus", () => setTimeout(() => {
  if (document.getElementById("search") && !document.querySelector("dialog[open], .menu[open]")) refresh();
}, RETURN_PAUSE_MS));
// A locked tab opens by itself once another tab has been given the new token.
addEventListener("storage", (event) => event.key === "token" && document.getElementById("locked") && reload());

keepToken();
arrive();
takeEarlyKeys();
