// Not a module, so that it runs before the first paint, and keeps what is typed until the modules have come.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
window.earlyKeys ??= [];
window.onkeydown = ({ key }) => void window.earlyKeys.push(key);
