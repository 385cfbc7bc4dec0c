// The list of entries, a page at a time, and what can be done with those that are ticked.

import { address, changed, filtersOf, go, refresh } from "address.js";
import { download, fetchJson, relabel, remove } from "api.js";
import { button, fill, heading, html, link, note, row, section, table } from "dom.js";
import { clearFilters } from "filters.js";
import { count, seconds } from "format.js";
import { mixBar, mixKey, mixOf } from "mix.js";
import { action, anchor, classed, controls, empty, entryLink, form, incompleteMark, tagChip, toast, when } from "widgets.js";

const [PAGE, MAX_NAMED] = [50, 3];
const TITLES = ["Name", "Kind", "App", "Version", "Experiment", "Tags", "Time", "Instruction mix", "Date"];
/** The ticked entries by id. They outlast searches and pages, so that a choice can be gathered from several. */
export const chosen = new Map();

const entriesWord = (number) => `${count(number)} ${number === 1 ? "entry" : "entries"}`;

const inWords = ({ name, version, id }) => `${name} (${[version, id.slice(0, 6)].filter(Boolean).join(", ")})`;

function someNamed(entries) {
  const rest = entries.length - MAX_NAMED;
  return entries.slice(0, MAX_NAMED).map(inWords).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

/** One entry's failure does not stop the work on the others. Those that failed stay ticked, unless they are gone. */
async function forEach(entries, work, done) {
  const [gone, failed] = [[], []];
  let reason;
  for (const entry of entries) {
    await work(entry.id).catch((error) => {
      (error.status === 404 ? gone : failed).push(entry);
      if (error.status === 404) chosen.delete(entry.id);
      else reason = error.message;
    });
  }
  const words = [
    `${done} ${entriesWord(entries.length - gone.length - failed.length)}.`,
    gone.length > 0 && `No longer in the store: ${someNamed(gone)}.`,
    failed.length > 0 && `It failed for ${someNamed(failed)}: ${reason}`,
  ];
  toast(words.filter(Boolean).join(" "));
  refresh();
}

/** The controls that tag and remove the ticked entries. Only those that the user can see are removed. */
function changes(entries, shown) {
  const tag = ({ tag }) => forEach(entries, (id) => relabel(id, { tags: [tag.value.trim()] }), "Tagged");
  const hidden = entries.length - shown.length;
  const question = [
    `Remove ${entriesWord(shown.length)} from the store, for everyone? This cannot be undone.`,
    hidden > 0 && `Ticked, but not shown, and so kept: ${entriesWord(hidden)}.`,
    shown.map(inWords).join("\n"),
  ];
  const drop = () =>
    confirm(question.filter(Boolean).join("\n\n")) &&
    forEach(shown, (id) => remove(id).then(() => chosen.delete(id)), "Removed");
  const field = { type: "text", name: "tag", "aria-label": "Tag for the chosen", placeholder: "tag", size: 10 };
  return [
    form(tag, controls(html("input", { ...field, required: true }), html("button", {}, "Add tag"))),
    action(hidden ? `Remove the ${count(shown.length)} shown` : "Remove", drop, {
      class: "danger",
      disabled: !shown.length,
    }),
  ];
}

function actions(listed, mayWrite, untick) {
  const [id, entries] = [[...chosen.keys()], [...chosen.values()]];
  const shown = listed.filter((entry) => chosen.has(entry.id));
  const hidden = id.length - shown.length;
  const isPair = entries.length === 2 && entries.every((entry) => entry.kind === "profile");
  const view = (text, name, params = { id }) => anchor(text, address(name, params), "button");
  return [
    html("b", {}, `${count(id.length)} chosen`, hidden > 0 && `, of which ${count(hidden)} not shown`),
    entries.some(mixOf) && view("Compare mixes", "mixes"),
    id.length > 1 && view("Cluster", "clusters"),
    id.length === 1 && mixOf(entries[0]) && view("Find its like", "clusters", { like: id }),
    isPair && view("Proxy and application", "proxy", { proxy: id[0], application: id[1] }),
    view("Communication", "communication"),
    mayWrite && changes(entries, shown),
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
    incompleteMark(entry) ?? ("seconds" in metrics && seconds(metrics.seconds)),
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
  const { total, entries } = await fetchJson("entries", changed(filters, { limit: PAGE, offset: (page - 1) * PAGE }));
  if (!entries.length) {
    const text = "A search finds the entries that have all its words, in names, apps, versions, hosts, tags or notes.";
    return empty("Nothing matches", text, button("Clear the filters", clearFilters));
  }
  const bar = html("section", { id: "chosen", class: "controls choose" });
  const tick = (some, isOn) => {
    for (const entry of some) isOn ? chosen.set(entry.id, entry) : chosen.delete(entry.id);
    boxes.forEach((box, k) => (box.checked = chosen.has(entries[k].id)));
    all.checked = boxes.every((box) => box.checked);
    const untick = () => tick([...chosen.values()], false);
    fill(bar, actions(entries, mayWrite, untick)).hidden = !chosen.size;
  };
  const box = (label, some) =>
    html("input", { type: "checkbox", "aria-label": label, onchange: (event) => tick(some, event.target.checked) });
  const all = box("Choose all on this page", entries);
  const boxes = entries.map((entry) => box(`Choose ${entry.name}`, [entry]));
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
