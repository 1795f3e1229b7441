// The address holds all that is on the screen, so that Reload, Back and a copied link bring it back.

export const here = () => location.pathname + location.search;
export const asked = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** An empty value takes its parameter out. */
export function changed(address, values) {
  const url = new URL(location.origin + address);
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url.pathname + url.search;
}

export function remember(values, state = history.state) {
  history.replaceState(state, "", changed(here(), values));
}

export function picked(names, parameters = new URLSearchParams(location.search)) {
  return Object.fromEntries(names.map((name) => [name, parameters.get(name) ?? ""]));
}
