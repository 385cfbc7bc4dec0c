// The fields in which an entry's labels are typed, when it is uploaded and later.

import { html } from "dom.js";
import { capital } from "format.js";
import { classed, labelled } from "widgets.js";

const MAX_SUGGESTED = 200;

export const tagsIn = (text) =>
  text
    .split(",")
    .map((tag) => tag.trim())
    .filter(Boolean);

/** Fields suggest the values that the store has already, so that one app does not get two spellings. */
export function labelFields(names, values, facets) {
  const field = (name) => {
    if (name === "notes") return labelled("Notes", html("textarea", { name, rows: 2 }, values.notes));
    const known = Object.keys(facets[name] ?? {})
      .slice(0, MAX_SUGGESTED)
      .map((value) => html("option", { value }));
    const list = `known-${name}`;
    const input = html("input", { type: "text", name, value: values[name], list, autocomplete: "off" });
    const title = name === "tags" ? "Tags, with commas between" : capital(name);
    return labelled(title, input, html("datalist", { id: list }, known));
  };
  return classed("fields", names.map(field));
}
