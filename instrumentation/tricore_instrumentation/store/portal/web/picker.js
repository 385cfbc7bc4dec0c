// Choose one entry among thousands, by typing a part of its name.

import { ask } from "api.js";
import { fill, html, remark } from "dom.js";
import { when, working } from "parts.js";

const MOST_SHOWN = 10;

/** `filters` say which entries may be chosen. `choose` gets an id, or null when the field is emptied. */
export function picker(label, current, filters, choose) {
  const id = `choices-${label.replaceAll(" ", "-")}`;
  const list = html("ul", { id, role: "listbox", hidden: true });
  const field = { type: "search", role: "combobox", "aria-label": label, "aria-controls": id, autocomplete: "off" };
  const input = html("input", { ...field, value: current, placeholder: "Type to search" });
  let [entries, marked, latest] = [[], 0, 0];
  const open = (isOpen) => ((list.hidden = !isOpen), (input.ariaExpanded = isOpen));
  const draw = () => {
    const option = (entry, k) =>
      html(
        "li",
        { role: "option", "aria-selected": String(k === marked), onmousedown: () => choose(entry.id) },
        entry.name,
        remark([entry.version, entry.host, when(entry.date)].filter(Boolean).join(" · ")),
      );
    fill(list, entries.length ? entries.map(option) : html("li", { class: "note" }, "Nothing matches."));
    open(document.activeElement === input);
  };
  const search = (text) =>
    working(async () => {
      const ticket = ++latest;
      const found = await ask("entries", { ...filters, text, limit: MOST_SHOWN });
      if (ticket !== latest) return;
      [entries, marked] = [found.entries, 0];
      draw();
    });
  input.onfocus = () => (input.select(), search(""));
  input.oninput = () => search(input.value);
  input.onblur = () => {
    open(false);
    if (current && !input.value) choose(null);
    else input.value = current ?? "";
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: entries.length - 1 }[event.key];
    if (event.key === "Enter" && entries.length) choose(entries[marked].id);
    if (step === undefined || !entries.length) return;
    event.preventDefault();
    marked = (marked + step) % entries.length;
    draw();
  };
  return html("span", { class: "picker" }, input, list);
}
