// Talking to the server. The token lives in this origin's storage, which no other port or site can read.

export function keepToken() {
  const given = document.querySelector("meta[name=token]");
  if (!given) return;
  localStorage.setItem("token", given.content);
  given.remove();
  const address = new URL(location);
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

/** The response, or null if the request was superseded or nobody answered. */
export async function request(address, options = {}) {
  try {
    const headers = { "X-Sessions-Token": localStorage.getItem("token") ?? "" };
    const response = await fetch(location.origin + address, { ...options, headers }); // Alone, //name is another host.
    return { status: response.status, headers: response.headers, content: await response.blob() };
  } catch (error) {
    if (error.name !== "AbortError") toast("unreachable");
    return null;
  }
}

/** Only what the server made as HTML is parsed as such; an export, for one, holds raw transcript text. */
function html(response) {
  return response?.headers.get("Content-Type")?.startsWith("text/html") ? response.content.text() : null;
}

/** A whole page, as a document. */
export async function wholePage(address, options) {
  const text = await html(await request(address, options));
  const page = text && new DOMParser().parseFromString(text, "text/html");
  return page?.getElementById("toast") ? page : null;
}

/** A part of a page, as HTML. */
export async function part(address, options) {
  const response = await request(address, options);
  if (response?.status !== 401) return html(response);
  location.reload(); // The desktop was started anew, and its locked page says what to do.
  return null;
}

/** A JSON answer, or null. */
export async function data(address, options) {
  const response = await request(address, options);
  if (response?.status === 401) location.reload();
  return response?.status === 200 ? JSON.parse(await response.content.text()) : null;
}

let toastTimer;

/** The wordings are in the page, in its language. */
export function toast(name) {
  const element = document.getElementById("toast");
  element.textContent = element.dataset[name];
  element.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), 3000);
}
