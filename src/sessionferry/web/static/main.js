// Wires the page's events to what they do. All listeners are on the document, so pages can be swapped freely.
import { choose, closeMenus, listCommands, onKey, openPalette } from "./keyboard.js";
import { arrive, go, markOpenRow, refresh, reload, rememberSearch } from "./navigation.js";
import { fields, fill, submit, withdraw } from "./parts.js";
import { markTerms, showLinkedTurn, showWhole, toggleFolds, toggleSecrets } from "./reader.js";
import { keepToken, request, toast } from "./server.js";

const TYPING_PAUSE_MS = 120;
const RETURN_PAUSE_MS = 400;
const dialog = () => document.getElementById("dialog");
let hasChanged = false;
let typingTimer;

const CLICKS = {
  ".permalink": (link) => copy(link.href),
  "[data-copy-link]": (button) => copy(location.origin + button.dataset.copyLink),
  "[data-copy]": (button) => copy(button.dataset.copy),
  "[data-download]": (button) => download(button.dataset.download),
  "[data-dialog]": (button) => openDialog(button.dataset.dialog, button.dataset.method),
  "[data-whole]": showWhole,
  "a[href^='/']": follow,
  "[data-action=reveal], .turns .masked:not(summary *)": toggleSecrets,
  "[data-action=unfold]": toggleFolds,
  "[data-action=context]": () => document.querySelector(".turns").classList.toggle("with-context"),
  "[data-action=list]": () => document.getElementById("frame").classList.add("shows-list"),
  "[data-action=close]": () => dialog().close(),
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

function follow(link) {
  const keepList = link.pathname !== "/" && !hasChanged;
  hasChanged = false;
  link.closest("dialog")?.close();
  go(link.getAttribute("href"), { keepList });
}

function onInput({ target: { form } }) {
  if (!form) return;
  if (form.closest("#palette")) listCommands(form.elements.q.value);
  if (form.method === "post") withdraw(form);
  clearTimeout(typingTimer);
  if ("live" in form.dataset) typingTimer = setTimeout(() => form.isConnected && send(form), TYPING_PAUSE_MS);
}

function send(form) {
  if (form.id === "search") rememberSearch(form);
  if (form.dataset.into) submit(form);
  else go(`${form.getAttribute("action")}?${fields(form)}`);
}

function openDialog(address, method = "GET") {
  const content = document.getElementById("dialog-content");
  content.replaceChildren(Object.assign(document.createElement("div"), { className: "loading" }));
  if (!dialog().open) dialog().showModal();
  fill(content, address, { method });
}

function onDialogClosed() {
  if (hasChanged) refresh();
  hasChanged = false;
}

function onContent() {
  hasChanged ||= Boolean(document.querySelector("#dialog[open] [data-changed]"));
  for (const finished of document.querySelectorAll("#dialog:not([open]) [data-changed]:not([data-load])")) {
    delete finished.dataset.changed; // It was closed while the work went on.
    refresh();
  }
  for (const seen of document.querySelectorAll("#dialog[open] [data-changed]")) delete seen.dataset.changed;
  markOpenRow();
  markTerms();
  choose(0);
}

async function copy(text) {
  await navigator.clipboard.writeText(text);
  toast("copied");
}

async function download(address) {
  const response = await request(address);
  if (!response) return;
  if (response.status !== 200) return openDialog(address);
  const name = response.headers.get("Content-Disposition").match(/"(.+)"/)[1];
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(response.content), download: name });
  link.click();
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
document.addEventListener("close", (event) => event.target === dialog() && onDialogClosed(), true);
document.addEventListener("content", onContent);
document.addEventListener("arrive", showLinkedTurn);
addEventListener("popstate", () => reload({ keepList: location.pathname !== "/" }));
// People come back from their agent. The pause lets the click that brought them land first.
addEventListener("focus", () => setTimeout(() => {
  if (document.getElementById("search") && !document.querySelector("dialog[open], .menu[open]")) refresh();
}, RETURN_PAUSE_MS));
// A locked tab opens by itself once another tab has been given the new token.
addEventListener("storage", (event) => event.key === "token" && document.getElementById("locked") && reload());

keepToken();
arrive();
