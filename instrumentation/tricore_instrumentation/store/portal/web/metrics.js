// Choose a metric, and show its values.

import { address, go } from "address.js";
import { fill, heading, html, note, section, select } from "dom.js";
import { amount, rounded, seconds } from "format.js";
import { UNITS } from "units.js";
import { anchor, commonest, labelled } from "widgets.js";

const GROUPINGS = ["app", "name", "version", "experiment", "host", "tag"];
const MAX_OPTIONS = 2000;
const plain = (value) => (Math.abs(value) >= 1e6 ? value.toExponential(2).replace("e+", "e") : rounded(value));
const FORMATTERS = {
  "%": (value) => `${rounded(value)}%`,
  share: (value) => `${rounded(100 * value)}%`,
  s: seconds,
};

/** The function that formats a metric's values. `UNITS` comes from the server, whose sentences use the same table. */
export function formatterFor(metric) {
  const unit = UNITS.find(([pattern]) => new RegExp(pattern).test(metric))?.[1];
  return unit ? (FORMATTERS[unit] ?? ((value) => amount(value, unit))) : plain;
}

/** A menu of metrics, grouped by the first part of their names. If there are very many, it lists the commonest. */
export function metricMenu(label, counts, change, chosen, first = []) {
  const [menu, groups] = [select(label, first, change), new Map([["", []]])];
  for (const name of commonest(counts, MAX_OPTIONS, chosen).sort()) {
    const group = name.slice(0, Math.max(0, name.indexOf(".")));
    if (!groups.has(group)) groups.set(group, []);
    groups.get(group).push(html("option", { value: name, selected: name === chosen }, name));
  }
  for (const [name, options] of groups) menu.append(...(name ? [html("optgroup", { label: name }, options)] : options));
  return menu;
}

/** The metric and the grouping that the address asks for, and the controls that change them. */
export function metricChoice(params, { metric: counts }, groupWords, without) {
  const metric = params.get("metric") ?? ("seconds" in counts ? "seconds" : (Object.keys(counts)[0] ?? "seconds"));
  const [by, groupings] = [params.get("by") ?? "app", GROUPINGS.filter((name) => name !== without)];
  const options = groupings.map((name) => [name, name]);
  const metrics = metricMenu("Metric", counts, (value) => go({ metric: value }), metric);
  const groups = select("Grouping", options, (value) => go({ by: value }), by);
  return [{ metric, by }, [labelled("Metric", metrics), labelled(groupWords, groups)]];
}

export function metricsCard({ metrics, app, version }) {
  const [names, list] = [Object.keys(metrics).sort(), html("ul", { class: "metrics" })];
  const line = (metric) => {
    const href = address(version ? "trend" : "spread", { metric, app });
    return html("li", {}, anchor(metric, href), html("span", {}, formatterFor(metric)(metrics[metric])));
  };
  const show = (word) => {
    const found = names.filter((name) => name.toLowerCase().includes(word.trim().toLowerCase()));
    fill(list, found.length ? found.map(line) : html("li", { class: "note" }, "No metric has that in its name."));
  };
  const field = { type: "search", "aria-label": "Find a metric", placeholder: "Find a metric" };
  const finder = html("input", { ...field, oninput: (event) => show(event.target.value) });
  show("");
  const hint = note("Click one to see it over this app's entries.");
  return names.length > 0 && section("metrics", heading("Metrics", hint, finder), list);
}
