// The search box and the menus that choose entries. The box outlives the views, so that typing is never interrupted.

import { FILTERS, filtersOf, go } from "address.js";
import { fill, html, link, select } from "dom.js";
import { count } from "format.js";
import { chip, shortened, working } from "parts.js";

const MENUS = ["kind", "app", "version", "experiment", "host", "tag"];
const [TYPING_MILLISECONDS, MOST_OPTIONS] = [180, 500];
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

/** Of very many values, the commonest. The search finds the others. */
function menu(name, counts, chosen) {
  const values = Object.keys(counts).filter(Boolean);
  if (!chosen && !values.length) return null;
  const common = values.sort((a, b) => counts[b] - counts[a]).slice(0, MOST_OPTIONS);
  const words = (value) => `${shortened(value, 60)} (${count(Object.hasOwn(counts, value) ? counts[value] : 0)})`;
  const listed = [...new Set([...common, chosen].filter(Boolean))].sort(byName).map((value) => [value, words(value)]);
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
    const own = ++typing;
    await new Promise((resume) => setTimeout(resume, TYPING_MILLISECONDS));
    if (own !== typing) return;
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
