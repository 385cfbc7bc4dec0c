// One entry: its labels, what can be done with it, and what it holds.

import { address, refresh } from "address.js";
import { figures } from "answer.js";
import { download, entryPath, fetchJson, relabel, remove } from "api.js";
import { chosen } from "browse.js";
import { hasTraffic, matrixCard } from "communication.js";
import { button, fill, heading, html, note, section } from "dom.js";
import { amount, count, percent, seconds } from "format.js";
import { labelFields, tagsIn } from "labels.js";
import { metricsCard } from "metrics.js";
import { mixOf } from "mix.js";
import { profileCards, profileFigures, tolerantly } from "profile.js";
import { action, anchor, classed, controls, form, tagChip, toast, when, working } from "widgets.js";

const EDITED = ["name", "app", "version", "experiment", "notes"];

/** A change draws only the tags again, so that an edit that is open keeps what has been typed. */
function tags({ id, tags: names }, mayWrite) {
  const list = html("span", { class: "chips" });
  const chip = (tag) => tagChip(tag, mayWrite && (() => working(() => change({ untag: [tag] }))));
  const show = (names) => fill(list, names.map(chip));
  const change = async (labels) => show((await relabel(id, labels)).tags);
  const field = { type: "text", name: "tags", "aria-label": "Add a tag", placeholder: "Add a tag", size: 12 };
  const add = async ({ tags: input }) => {
    const typed = input.value;
    await change({ tags: tagsIn(typed) });
    if (input.value === typed) input.value = "";
  };
  return html("div", { id: "tags", class: "chips" }, show(names), mayWrite && form(add, html("input", field)));
}

function editor(entry, facets) {
  const save = (fields) => {
    if (!fields.name.value.trim()) throw new Error("An entry needs a name.");
    const pairs = EDITED.map((name) => [name, fields[name].value]).filter(([name, value]) => value !== entry[name]);
    return relabel(entry.id, Object.fromEntries(pairs)).then(refresh);
  };
  const submit = html("p", {}, html("button", { class: "primary" }, "Save"));
  return Object.assign(form(save, labelFields(EDITED, entry, facets), submit), { id: "editor", hidden: true });
}

function actions(entry, mayWrite, edit) {
  const { id, kind, app, file, bytes } = entry;
  const drop = async () => {
    if (!confirm(`Remove ${entry.name} from the store, for everyone? This cannot be undone.`)) return;
    await remove(id);
    chosen.delete(id);
    location.replace(address("browse"));
    toast(`Removed ${entry.name}.`);
  };
  return controls(
    kind === "run" && anchor("Open the report", address("report", { id }), "button primary"),
    mixOf(entry) && anchor("Which benchmark is most like it?", address("clusters", { like: id }), "button primary"),
    kind === "profile" && anchor("Set beside another", address("proxy", { proxy: id }), "button"),
    entry.version && anchor("Across versions", address("trend", { app }), "button"),
    action(`Download (${amount(bytes, "B")})`, () => download(entryPath(id, "content"), "", file)),
    note(),
    mayWrite && [button("Edit", () => (edit.hidden = !edit.hidden)), action("Remove", drop, { class: "danger" })],
  );
}

/** As in the headlines and the report, the efficiency is that of the main loop, if the run has one. */
function runFigures({ seconds: time, ranks, efficiency, energy, main_loop: loop }) {
  const { parallel } = (loop?.efficiency ?? efficiency).ranks;
  const share = parallel === null ? "unknown" : percent(parallel);
  return figures([
    ["Run time", seconds(time)],
    ["Ranks", count(ranks)],
    ["Parallel efficiency", ranks > 1 && share, loop && "in the main loop"],
    [energy.modelled ? "Modelled energy" : "Energy", energy.joules != null && amount(energy.joules, "J")],
  ]);
}

function runCards({ headlines, messages }) {
  const lines = headlines.map((line) => html("p", {}, line));
  const matrix = hasTraffic(messages) && matrixCard("Communication", messages, false);
  return classed("pair", [section("headlines", heading("What the analysis found"), lines), matrix]);
}

const KINDS = {
  run: { figures: runFigures, cards: runCards, warnings: (analysis) => analysis.problems },
  profile: { figures: profileFigures, cards: profileCards, warnings: (profile) => profile.notes },
};

export async function entry(params, { mayWrite, facets }) {
  const stored = await fetchJson(entryPath(params.get("id") || "none"));
  const kind = KINDS[stored.kind];
  const content = kind && (await fetchJson(entryPath(stored.id, "document")));
  const labels = ["app", "version", "experiment", "host"].map((name) =>
    stored[name] ? [` · ${name} `, anchor(stored[name], address("browse", { [name]: stored[name] }))] : null,
  );
  const edit = mayWrite && editor(stored, facets);
  const warnings = (found) => (kind.warnings(found) ?? []).map((line) => html("p", { class: "warning" }, line));
  const top = html(
    "section",
    { id: "answer", class: "answer" },
    html("h1", {}, stored.name),
    note(`${stored.kind} ${stored.id} · ${when(stored.date)}`, labels),
    stored.incomplete ? html("p", { class: "warning" }, "This run is incomplete, so comparisons leave it out.") : null,
    stored.notes ? html("p", { class: "notes" }, stored.notes) : null,
    tags(stored, mayWrite),
    actions(stored, mayWrite, edit),
    edit,
    kind && [tolerantly("notes", warnings, content), tolerantly("summary", kind.figures, content)],
  );
  return [top, kind && tolerantly("content", kind.cards, content), metricsCard(stored)];
}
