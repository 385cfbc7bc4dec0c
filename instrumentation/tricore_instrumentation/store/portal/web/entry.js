// One entry: its labels, what can be done with it, and what it holds.

import { address, refresh } from "address.js";
import { figures } from "answer.js";
import { ask, download, entryPath, relabel, remove } from "api.js";
import { chosen } from "browse.js";
import { matrixCard } from "communication.js";
import { button, heading, html, note, section } from "dom.js";
import { amount, count, percent, seconds } from "format.js";
import { labelFields, tagsIn } from "labels.js";
import { metricsCard } from "metrics.js";
import { mixOf } from "mix.js";
import { action, anchor, classed, controls, form, tagChip, toast, when } from "parts.js";
import { profileCards, profileFigures, tolerantly } from "profile.js";

const EDITED = ["name", "app", "version", "experiment", "notes"];

function tags({ id, tags: names }, mayWrite) {
  const change = (labels) => relabel(id, labels).then(refresh);
  const drop = (tag) => mayWrite && (() => change({ untag: [tag] }).catch((error) => toast(error.message)));
  const field = { type: "text", name: "tags", "aria-label": "Add a tag", placeholder: "Add a tag", size: 12 };
  const adder = form((fields) => change({ tags: tagsIn(fields.tags.value) }), html("input", field));
  return html(
    "div",
    { id: "tags", class: "chips" },
    names.map((tag) => tagChip(tag, drop(tag))),
    mayWrite && adder,
  );
}

function editor(entry, facets) {
  const save = (fields) => {
    const pairs = EDITED.map((name) => [name, fields[name].value]).filter(([name, value]) => value !== entry[name]);
    return relabel(entry.id, Object.fromEntries(pairs)).then(refresh);
  };
  const made = form(
    save,
    labelFields(EDITED, entry, facets),
    html("p", {}, html("button", { class: "primary" }, "Save")),
  );
  return Object.assign(made, { id: "editor", hidden: true });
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

function runFigures({ seconds: time, ranks, efficiency, energy }) {
  return figures([
    ["Run time", seconds(time)],
    ["Ranks", count(ranks)],
    ["Parallel efficiency", ranks > 1 && percent(efficiency.ranks.parallel)],
    [energy.modelled ? "Modelled energy" : "Energy", energy.joules != null && amount(energy.joules, "J")],
  ]);
}

function runCards({ headlines, messages }) {
  const found = section(
    "headlines",
    heading("What the analysis found"),
    headlines.map((line) => html("p", {}, line)),
  );
  return classed("pair", [
    found,
    messages?.bytes.some((sent) => sent.some(Boolean)) && matrixCard("Communication", messages, false),
  ]);
}

const KINDS = {
  run: { figures: runFigures, cards: runCards, warnings: (analysis) => analysis.problems },
  profile: { figures: profileFigures, cards: profileCards, warnings: (profile) => profile.notes },
};

export async function entry(params, { mayWrite, facets }) {
  const own = await ask(entryPath(params.get("id") || "none"));
  const kind = KINDS[own.kind];
  const content = kind && (await ask(entryPath(own.id, "document")));
  const labels = ["app", "version", "experiment", "host"].map((name) =>
    own[name] ? [` · ${name} `, anchor(own[name], address("browse", { [name]: own[name] }))] : null,
  );
  const edit = mayWrite && editor(own, facets);
  const warnings = (found) => (kind.warnings(found) ?? []).map((line) => html("p", { class: "warning" }, line));
  const top = html(
    "section",
    { id: "answer", class: "answer" },
    html("h1", {}, own.name),
    note(`${own.kind} ${own.id} · ${when(own.date)}`, labels),
    own.notes ? html("p", { class: "notes" }, own.notes) : null,
    tags(own, mayWrite),
    actions(own, mayWrite, edit),
    edit,
    kind && [tolerantly("notes", warnings, content), tolerantly("summary", kind.figures, content)],
  );
  return [top, kind && tolerantly("content", kind.cards, content), metricsCard(own)];
}
