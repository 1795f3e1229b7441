// Parts of a page that load by themselves (`data-load`) or through a form (`data-into`).
import { part } from "./server.js";

const requests = new WeakMap();

/** Starts whatever in the page is waiting to load, and tells the others that there is new content. */
export function wake() {
  for (const marker of document.querySelectorAll("[data-load]:not([aria-busy])")) {
    marker.ariaBusy = "true";
    if ("whenNear" in marker.dataset) loadWhenNear(marker);
    else replaceWith(marker, marker.dataset.load);
  }
  for (const form of document.querySelectorAll("form[data-at-once]")) {
    delete form.dataset.atOnce;
    submit(form);
  }
  document.dispatchEvent(new Event("content"));
}

function loadWhenNear(marker) {
  const root = marker.closest("#scroller, #results");
  const observer = new IntersectionObserver((changes) => {
    if (!changes.at(-1).isIntersecting) return;
    observer.disconnect();
    replaceWith(marker, marker.dataset.load);
  }, { root, rootMargin: "1200px" });
  observer.observe(marker);
}

/** What follows the element stays where it is on the screen, unless the element itself is being looked at. */
export async function replaceWith(element, address) {
  const html = await part(address);
  if (html === null || !element.isConnected) return;
  const scroller = element.closest("#scroller");
  const steady = element.matches(".loading") && element.nextElementSibling && scroller;
  const fromEnd = steady && scroller.scrollHeight - scroller.scrollTop;
  element.outerHTML = html;
  if (steady) scroller.scrollTop = scroller.scrollHeight - fromEnd;
  wake();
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
  if (html === null) return;
  target.innerHTML = html;
  target.scrollTop = 0;
  target.querySelector("[autofocus]")?.focus();
  wake();
}

/** A plan that no longer says what the form says must not be confirmed. */
export function withdraw(form) {
  const target = document.querySelector(form.dataset.into);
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
