// The search box and the menus that choose entries. The box outlives the views, so that typing is never interrupted.

import { FILTERS, filtersOf, go } from "address.js";
import { fill, html, link, select } from "dom.js";
import { abridged, count } from "format.js";
import { chip, commonest, working } from "widgets.js";

const MENUS = ["kind", "app", "version", "experiment", "host", "tag"];
const [TYPING_MILLISECONDS, MAX_OPTIONS] = [180, 500];
const byName = new Intl.Collator("en", { numeric: true }).compare;

const bar = document.getElementById("filters");
const search = html("input", {
  type: "search",
  "aria-label": "Search",
  placeholder: "Search names, tags, notes…  ( / )",
});
const menus = html("span");
const choose = (changes, slight) => go({ ...changes, page: null, cut: null }, slight);
let typing = 0;

export const clearFilters = () => choose(Object.fromEntries(FILTERS.map((name) => [name, null])));

/** A menu of a label's values. If there are very many, it lists the commonest, and the search box finds the others. */
function menu(name, counts, chosen) {
  const values = commonest(counts, MAX_OPTIONS, chosen);
  if (!values.length) return null;
  const words = (value) => `${abridged(value, 60)} (${count(Object.hasOwn(counts, value) ? counts[value] : 0)})`;
  const listed = values.sort(byName).map((value) => [value, words(value)]);
  const control = select(name, [["", `Any ${name}`], ...listed], (value) => choose({ [name]: value }), chosen);
  control.classList.toggle("set", Boolean(chosen));
  return control;
}

export function showFilters(params, facets) {
  bar.hidden = !facets;
  if (!facets) return;
  const [ids, focused] = [params.getAll("id"), menus.contains(document.activeElement) && document.activeElement];
  if (!typing) search.value = params.get("text") ?? "";
  fill(
    menus,
    MENUS.map((name) => menu(name, facets[name], params.get(name))),
    ["name", "since", "until"].map(
      (name) => params.has(name) && chip(`${name} ${params.get(name)}`, null, () => choose({ [name]: null })),
    ),
    ids.length > 0 && chip(`${count(ids.length)} chosen`, null, () => choose({ id: null })),
    filtersOf(params).size > 0 && link("Clear", clearFilters),
  );
  if (focused) [...menus.children].find((control) => control.ariaLabel === focused.ariaLabel)?.focus();
}

search.oninput = () =>
  working(async () => {
    const ticket = ++typing;
    await new Promise((resume) => setTimeout(resume, TYPING_MILLISECONDS));
    if (ticket !== typing) return;
    typing = 0;
    choose({ text: search.value }, true);
  });
bar.onsubmit = (event) => event.preventDefault();
addEventListener("keydown", (event) => {
  if (event.key !== "/" || bar.hidden || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  search.focus();
});
fill(bar, search, menus);
