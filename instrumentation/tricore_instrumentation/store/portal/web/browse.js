// The list of entries, a page at a time, and what can be done with those that are ticked.

import { address, changed, filtersOf, go, refresh } from "address.js";
import { ask, download, relabel, remove } from "api.js";
import { button, fill, heading, html, link, note, row, section, table } from "dom.js";
import { clearFilters } from "filters.js";
import { count, seconds } from "format.js";
import { mixBar, mixKey, mixOf } from "mix.js";
import { action, anchor, classed, controls, empty, entryLink, form, tagChip, toast, when } from "parts.js";

const PAGE = 50;
const TITLES = ["Name", "Kind", "App", "Version", "Experiment", "Tags", "Time", "Instruction mix", "Date"];
/** The ticked entries by id. They outlast searches and pages, so that a choice can be gathered from several. */
export const chosen = new Map();

const entriesWord = (number) => `${count(number)} ${number === 1 ? "entry" : "entries"}`;

function changes(id) {
  const each = async (work, done) => {
    for (const own of id) await work(own);
    toast(`${done} ${entriesWord(id.length)}.`);
  };
  const tag = ({ tag }) => each((own) => relabel(own, { tags: [tag.value.trim()] }), "Tagged").finally(refresh);
  const drop = () =>
    confirm(`Remove ${entriesWord(id.length)} from the store, for everyone? This cannot be undone.`) &&
    each((own) => (chosen.delete(own), remove(own)), "Removed").finally(refresh);
  const field = { type: "text", name: "tag", "aria-label": "Tag for the chosen", placeholder: "tag", size: 10 };
  return [
    form(tag, controls(html("input", { ...field, required: true }), html("button", {}, "Add tag"))),
    action("Remove", drop, { class: "danger" }),
  ];
}

function actions(mayWrite, untick) {
  const [id, entries] = [[...chosen.keys()], [...chosen.values()]];
  const profiles = entries.filter((entry) => entry.kind === "profile");
  const view = (text, name, params = { id }) => anchor(text, address(name, params), "button");
  return [
    html("b", {}, `${count(id.length)} chosen`),
    entries.some(mixOf) && view("Compare mixes", "mixes"),
    id.length > 1 && view("Cluster", "clusters"),
    id.length === 1 && mixOf(entries[0]) && view("Find its like", "clusters", { like: id }),
    id.length === 2 &&
      profiles.length === 2 &&
      view("Proxy and application", "proxy", { proxy: id[0], application: id[1] }),
    view("Communication", "communication"),
    mayWrite && changes(id),
    link("Clear the choice", untick),
  ];
}

function cells(entry) {
  const { id, name, kind, app, version, experiment, tags, metrics, date } = entry;
  const filter = (key, value) => value && html("a", { href: address("browse", { [key]: value }), title: value }, value);
  const chips = tags.map((tag) => tagChip(tag));
  return [
    entryLink({ id, label: name }),
    kind === "run" ? ["run · ", anchor("report", address("report", { id }))] : kind,
    app,
    version,
    filter("experiment", experiment),
    html("span", { class: "chips" }, chips),
    "seconds" in metrics && seconds(metrics.seconds),
    mixOf(entry) && mixBar(mixOf(entry), name, "small"),
    when(date),
  ];
}

function pager(page, pages) {
  const turn = (text, to) => button(text, () => go({ page: to > 1 ? to : null }), { disabled: to < 1 || to > pages });
  return pages > 1 && [turn("Newer", page - 1), `Page ${count(page)} of ${count(pages)}`, turn("Older", page + 1)];
}

export async function browse(params, { mayWrite }) {
  const [filters, page] = [filtersOf(params), Math.max(1, parseInt(params.get("page")) || 1)];
  const { total, entries } = await ask("entries", changed(filters, { limit: PAGE, offset: (page - 1) * PAGE }));
  if (!entries.length) {
    const text = "A search finds the entries that have all its words, in names, apps, versions, hosts, tags or notes.";
    return empty("Nothing matches", text, button("Clear the filters", clearFilters));
  }
  const bar = html("section", { id: "chosen", class: "controls choose" });
  const tick = (some, isOn) => {
    for (const entry of some) isOn ? chosen.set(entry.id, entry) : chosen.delete(entry.id);
    boxes.forEach((own, k) => (own.checked = chosen.has(entries[k].id)));
    all.checked = boxes.every((own) => own.checked);
    fill(
      bar,
      actions(mayWrite, () => tick([...chosen.values()], false)),
    ).hidden = !chosen.size;
  };
  const box = (label, some) =>
    html("input", { type: "checkbox", "aria-label": label, onchange: (event) => tick(some, event.target.checked) });
  const [all, boxes] = [
    box("Choose all on this page", entries),
    entries.map((own) => box(`Choose ${own.name}`, [own])),
  ];
  tick([], true);
  const rows = entries.map((entry, k) => row(boxes[k], ...cells(entry)));
  const csv = action("Download CSV", () => download("entries.csv", changed(filters, { limit: 0 }), "entries.csv"));
  return [
    section(
      "entries",
      heading(entriesWord(total), note("Newest first. Tick some to compare them."), csv),
      classed("entries", table([all, ...TITLES], rows)),
      controls(pager(page, Math.ceil(total / PAGE)), note(), entries.some(mixOf) && mixKey()),
    ),
    bar,
  ];
}
