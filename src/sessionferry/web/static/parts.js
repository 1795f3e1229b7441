// Parts of a page that load by themselves (`data-load`) or through a form (`data-into`).
import { part } from "./server.js";

const requests = new WeakMap();

/** Starts whatever in the page is waiting to load, and tells the others that there is new content. */
export function wake() {
  for (const marker of document.querySelectorAll("[data-load]:not([aria-busy])")) {
    marker.ariaBusy = "true";
    if ("whenNear" in marker.dataset) loadWhenNear(marker);
    else load(marker);
  }
  for (const form of document.querySelectorAll("form[data-at-once]")) {
    delete form.dataset.atOnce;
    form.requestSubmit();
  }
  document.dispatchEvent(new Event("content"));
}

function loadWhenNear(marker) {
  const root = marker.closest("#scroller, #results");
  const observer = new IntersectionObserver((changes) => {
    if (!changes.at(-1).isIntersecting) return;
    observer.disconnect();
    load(marker);
  }, { root, rootMargin: "1200px" });
  observer.observe(marker);
}

async function load(marker) {
  if (!(await replaceWith(marker, marker.dataset.load))) offerRetry(marker, () => load(marker));
}

/** In place of a spinner that would never end. */
export function offerRetry(element, again) {
  element.replaceChildren(document.getElementById("unreachable").content.cloneNode(true));
  element.querySelector("button").addEventListener("click", again);
}

/** What follows a spinner stays where it is on the screen. False if nobody answered. */
export async function replaceWith(element, address) {
  const html = await part(address);
  if (html === null || !element.isConnected) return false;
  const scroller = element.closest("#scroller");
  const steady = element.matches(".loading") && element.nextElementSibling && scroller;
  const fromEnd = steady && scroller.scrollHeight - scroller.scrollTop;
  element.outerHTML = html;
  wake(); // It may unfold what has come.
  if (steady) scroller.scrollTop = scroller.scrollHeight - fromEnd;
  return true;
}

/** Only the latest request for a target counts. */
export async function fill(target, address, options = {}) {
  requests.get(target)?.abort();
  const controller = new AbortController();
  requests.set(target, controller);
  target.ariaBusy = "true";
  const html = await part(address, { ...options, signal: controller.signal });
  if (controller.signal.aborted) return;
  target.ariaBusy = null;
  if (html === null) return offerRetry(target, () => fill(target, address, options));
  target.innerHTML = html;
  target.scrollTop = 0;
  target.querySelector("[autofocus]")?.focus();
  wake();
}

/** The answer to what the form said before must not be shown, nor its plan confirmed. */
export function withdraw(form) {
  const target = document.querySelector(form.dataset.into);
  if (target.contains(form)) return;
  requests.get(target)?.abort();
  if ("live" in form.dataset) target.ariaBusy = "true";
  else {
    target.ariaBusy = null;
    target.replaceChildren();
  }
  for (const button of target.querySelectorAll("button.primary")) button.disabled = true;
}

export function fields(form) {
  return new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
}

export async function submit(form) {
  const target = document.querySelector(form.dataset.into);
  const action = form.getAttribute("action");
  if (form.method !== "post") return fill(target, `${action}?${fields(form)}`);
  const button = form.querySelector("button.primary");
  if (button) button.disabled = true;
  await fill(target, action, { method: "POST", body: fields(form) });
  if (button) button.disabled = false;
  if (!("live" in form.dataset)) target.scrollIntoView({ block: "end" });
}
