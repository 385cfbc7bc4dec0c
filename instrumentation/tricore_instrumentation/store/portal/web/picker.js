// Choose one entry among thousands, by typing a part of its name.

import { fetchJson } from "api.js";
import { fill, html, remark } from "dom.js";
import { when, working } from "widgets.js";

const MAX_SHOWN = 10;

/** `filters` say which entries may be chosen. `choose` gets an id, or null when the field is emptied. */
export function picker(label, current, filters, choose) {
  const id = `choices-${label.replaceAll(" ", "-")}`;
  const list = html("ul", { id, role: "listbox", hidden: true });
  const field = { type: "search", role: "combobox", "aria-label": label, "aria-controls": id, autocomplete: "off" };
  const input = html("input", { ...field, value: current, placeholder: "Type to search" });
  // `entries` is null until the answer to what is typed has come, so that nothing can be chosen from an earlier one.
  let [entries, marked, latest, isEntered] = [null, 0, 0, false];
  const open = (isOpen) => ((list.hidden = !isOpen), (input.ariaExpanded = isOpen));
  const say = (text) => fill(list, html("li", { class: "note" }, text));
  const draw = () => {
    const option = (entry, k) =>
      html(
        "li",
        { role: "option", "aria-selected": String(k === marked), onmousedown: () => choose(entry.id) },
        entry.name,
        remark([entry.version, entry.host, when(entry.date)].filter(Boolean).join(" · ")),
      );
    if (entries?.length) fill(list, entries.map(option));
    else say(entries ? "Nothing matches." : "Searching…");
    open(document.activeElement === input);
  };
  const search = (text) =>
    working(async () => {
      const ticket = ++latest;
      [entries, marked, isEntered] = [null, 0, false];
      draw();
      const found = await fetchJson("entries", { ...filters, text, limit: MAX_SHOWN }).catch((error) => {
        if (ticket === latest) say("The search failed.");
        throw error;
      });
      if (ticket !== latest) return;
      entries = found.entries;
      draw();
      if (isEntered && entries.length && input.isConnected) choose(entries[0].id);
    });
  input.onfocus = () => (input.select(), search(""));
  input.oninput = () => search(input.value);
  input.onblur = () => {
    open(false);
    if (current && !input.value) choose(null);
    else input.value = current ?? "";
  };
  input.onkeydown = (event) => {
    if (event.key === "Enter") isEntered = !entries;
    if (!entries?.length) return;
    if (event.key === "Enter") choose(entries[marked].id);
    const step = { ArrowDown: 1, ArrowUp: entries.length - 1 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    marked = (marked + step) % entries.length;
    draw();
  };
  return html("span", { class: "picker" }, input, list);
}
