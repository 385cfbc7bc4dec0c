// Routing. A view's whole state is in its address, as in #/clusters?app=wave&cut=12, so any view can be shared.

export const FILTERS = ["text", "name", "kind", "app", "version", "experiment", "host", "tag", "id", "since", "until"];

export function here() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { view: view || "browse", params: new URLSearchParams(query) };
}

/** A copy of `params`. `changes` maps each name to a new value, to several, or to null to remove it. */
export function changed(params, changes) {
  const result = new URLSearchParams(params);
  for (const [name, values] of Object.entries(changes)) {
    result.delete(name);
    for (const value of [values].flat()) if (value != null && value !== "") result.append(name, value);
  }
  return result;
}

export const filtersOf = (params) => new URLSearchParams([...params].filter(([name]) => FILTERS.includes(name)));

export function address(view, changes = {}, params = "") {
  const query = String(changed(params, changes));
  return `#/${view}${query && "?"}${query}`;
}

const withChanges = (changes) => address(here().view, changes, here().params);

/** Show the view again, from what the server has now. */
export const refresh = () => dispatchEvent(new Event("hashchange"));

/** Record a change that the view already shows in the address, without drawing the view again. */
export const remember = (changes) => history.replaceState(null, "", withChanges(changes));

/** Change the address and the view. Back undoes it, unless it is a `slight` change, such as a typed letter. */
export function go(changes, slight = false) {
  history[slight ? "replaceState" : "pushState"](null, "", withChanges(changes));
  refresh();
}
