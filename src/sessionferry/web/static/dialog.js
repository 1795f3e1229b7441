// The dialog in which a change is filled in, planned, confirmed and reported.
import { changed } from "./address.js";
import { go, refresh } from "./navigation.js";
import { fill } from "./parts.js";

export const dialog = () => document.getElementById("dialog");
const content = () => document.getElementById("dialog-content");

export function openDialog(address, method = "GET") {
  content().replaceChildren(Object.assign(document.createElement("div"), { className: "loading" }));
  if (!dialog().open) dialog().showModal();
  fill(content(), address, { method });
}

export function closeDialogs() {
  for (const each of document.querySelectorAll("dialog[open]")) each.close();
}

/** The form stays until there is an outcome, so that a failure costs nothing that was typed. */
export async function showOutcome() {
  const outcome = document.querySelector("#dialog .outcome:not([data-shown])");
  if (!outcome) return;
  outcome.dataset.shown = "";
  content().replaceChildren(outcome);
  outcome.querySelector("[autofocus]")?.focus();
  // The page behind the dialog follows the change at once, since the dialog may have been closed meanwhile.
  if (outcome.dataset.successor) await go(outcome.dataset.successor, { replace: true });
  refresh({ isOurChange: true });
}

export function completeFolder(input) {
  fill(input.list, changed(input.dataset.completions, { typed: input.value }));
}
