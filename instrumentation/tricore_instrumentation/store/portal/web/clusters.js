// Which entries are alike, and which benchmark is most like one of them.

import { address, changed, filtersOf, go, remember } from "address.js";
import { entryPath, fetchJson } from "api.js";
import { compared } from "comparison.js";
import { dendrogram } from "dendrogram.js";
import { bar, heading, html, note, row, section, table } from "dom.js";
import { counted, rounded } from "format.js";
import { metricMenu } from "metrics.js";
import { picker } from "picker.js";
import { anchor, chip, chooser, classed, labelled, namedLink, verdict } from "widgets.js";

const [MAX_NAMED, SETTLE_MILLISECONDS] = [5, 150];

function sharedWith(clusters, like) {
  const others = clusters.find((leaves) => leaves.some(({ id }) => id === like))?.filter(({ id }) => id !== like);
  if (!others) return "";
  const names = others.slice(0, MAX_NAMED).map((leaf) => leaf.label);
  const rest = others.length > MAX_NAMED ? ` and ${others.length - MAX_NAMED} more` : "";
  return others.length ? ` Yours is with ${names.join(", ")}${rest}.` : " Yours stands alone.";
}

/** Browsers limit how often an address may change, so it is updated only when the cut-off stops moving. */
function treeCard(found) {
  const [summary, figure] = [html("p", { id: "cut", role: "status" }), html("output")];
  let timer;
  const show = (cut) => {
    const clusters = tree.cutAt(cut);
    [slider.value, figure.value] = [cut, rounded(cut)];
    summary.textContent = `${counted(clusters.length, "cluster")} at this cut-off.${sharedWith(clusters, found.like)}`;
  };
  const move = (to) => {
    const cut = Number(to.toPrecision(3));
    show(cut);
    clearTimeout(timer);
    timer = setTimeout(() => slider.isConnected && remember({ cut }), SETTLE_MILLISECONDS);
  };
  const tree = dendrogram(found, move);
  const range = { type: "range", "aria-label": "Cut-off", min: 0, max: tree.most, step: "any" };
  const slider = html("input", { ...range, oninput: () => move(slider.valueAsNumber) });
  show(found.cut);
  const hint = note("Drag the red line. ★ marks a benchmark.");
  return section(
    "dendrogram",
    heading("Dendrogram", hint, labelled("Cut-off", figure, slider)),
    summary,
    classed("scroll wide", tree.element),
  );
}

function nearest({ nearest: rows, like, unit }, isProfile) {
  const furthest = rows.at(-1).distance || 1;
  const line = (neighbour) => {
    const { id, distance, differs_most_in: metric } = neighbour;
    const beside = isProfile && anchor("Set side by side", address("proxy", { proxy: id, application: like }));
    return row(namedLink(neighbour), bar([distance / furthest, "other"]), rounded(distance), metric, beside);
  };
  const titles = ["Nearest", "", `Distance, in ${unit}`, "Differs most in", ""];
  return html("div", { id: "nearest" }, table(titles, rows.map(line)));
}

function metricChips(over, counts) {
  const use = (names) => go({ over: names, cut: null });
  const drop = (name) => over.length > 1 && (() => use(over.filter((other) => other !== name)));
  const chips = over.map((name) => chip(name === "mix" ? "the instruction mix" : name, null, drop(name)));
  const first = [["", "Add a metric…"], ...(over.includes("mix") ? [] : [["mix", "the instruction mix"]])];
  const menu = metricMenu("Add a metric", counts, (name) => use([...new Set([...over, name])]), null, first);
  return [html("span", { class: "chips" }, "Compare by", chips), menu];
}

export async function clusters(params, { facets }) {
  const [over, like] = [params.getAll("over"), params.get("like") || null];
  const subject = like && (await fetchJson(entryPath(like)));
  const asked = changed(filtersOf(params), { over, like, cut: params.get("cut") });
  const [metric] = over.filter((name) => name in facets.metric);
  const choose = (id) => go({ like: id, cut: null });
  const finder = picker("Entry to match", subject && subject.name, { metric: metric ?? "mix.FpSIMD" }, choose);
  const draw = (found) => [
    verdict(found.sentences, like && nearest(found, subject.kind === "profile")),
    treeCard(found),
  ];
  return [
    chooser(labelled("Which benchmark is most like", finder), metricChips(over.length ? over : ["mix"], facets.metric)),
    await compared("cluster", asked, draw),
  ];
}
