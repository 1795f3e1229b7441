// All that runs without the token. It asks for the same address again with it, if this browser has it.
async function unlock() {
  const token = localStorage.getItem("token");
  if (!token) return;
  const response = await fetch(location.href, { headers: { "X-Sessions-Token": token } });
  const page = await response.text();
  // An export holds raw transcript text, and a part of a page is no page.
  const isPage = response.headers.get("Content-Type").startsWith("text/html") && /^\s*<!doctype html>/.test(page);
  if (response.status === 401 || !isPage) return;
  const { onkeydown } = window; // Opening the document drops it.
  document.open();
  window.onkeydown = onkeydown;
  document.write(page);
  document.close();
}

addEventListener("storage", (event) => event.key === "token" && unlock());
addEventListener("DOMContentLoaded", unlock);
