// A proxy beside its full application.

import { go } from "address.js";
import { entryPath, fetchJson } from "api.js";
import { compared } from "comparison.js";
import { bar, button, heading, html, note, remark, row, section, table } from "dom.js";
import { capital, rounded } from "format.js";
import { mixBar, mixKey } from "mix.js";
import { picker } from "picker.js";
import { hasReuse, missCurves } from "reuse.js";
import { chooser, classed, empty, entryLink, labelled, legend, seriesInk, verdict } from "widgets.js";

const ROLES = ["proxy", "application"];
/** A bar is full at this many times the least difference that counts. */
const FULL = 5;

function dimensionRow({ name, words, difference, differs, rule }) {
  const [share, ink] = [Math.min(1, Math.abs(difference) / FULL) / 2, differs ? "wait" : "other"];
  const picture = difference < 0 ? bar([0.5 - share], [share, ink]) : bar([0.5], [share, ink]);
  picture.classList.add("split");
  const mark = differs && html("span", { class: "worse" }, "differs");
  const made = row(name, ...words, difference !== null && picture, mark, remark(rule));
  made.classList.toggle("differs", differs);
  return made;
}

function dimensions({ dimensions: all, proxy, application }) {
  const rows = [...new Set(all.map((dimension) => dimension.area))].map((area) => [
    html("tr", { class: "area" }, html("td", { colspan: 6 }, capital(area))),
    all.filter((dimension) => dimension.area === area).map(dimensionRow),
  ]);
  const titles = ["", proxy.label, application.label, "Less or more in the proxy", "", "What counts as a difference"];
  return section("dimensions", heading("Dimension by dimension"), table(titles, rows));
}

async function draw(found) {
  const names = ROLES.map((role) => found[role]);
  const profiles = await Promise.all(names.map(({ id }) => fetchJson(entryPath(id, "document"))));
  const bars = profiles.map(({ mix }, k) => [
    html("p", {}, entryLink(names[k]), remark(ROLES[k])),
    mixBar(mix, names[k].label),
  ]);
  const curves = profiles.flatMap(({ memory }, k) =>
    hasReuse(memory) ? { name: names[k].label, ink: seriesInk(k), reuse: memory.reuse } : [],
  );
  const apart = note(`${rounded(found.mix_distance)} percentage points apart.`);
  const cautions = found.cautions.length > 0 && html("p", { class: "warning" }, found.cautions.join(" "));
  return [
    verdict(found.sentences, cautions),
    classed("pair", [
      section("mixes", heading("Instruction mixes", apart), bars, mixKey()),
      curves.length > 0 &&
        section(
          "misses",
          heading("Miss rates", legend(curves.map(({ ink, name }) => [ink, name]))),
          missCurves(curves, profiles[1].system.caches ?? []),
        ),
    ]),
    dimensions(found),
  ];
}

export async function proxy(params) {
  const ids = ROLES.map((role) => params.get(role) || null);
  const entries = await Promise.all(ids.map((id) => id && fetchJson(entryPath(id))));
  const [first, second] = ROLES.map((role, k) => {
    const choose = (id) => go({ [role]: id });
    return labelled(capital(role), picker(capital(role), entries[k] && entries[k].name, { kind: "profile" }, choose));
  });
  const swap = button("Swap", () => go({ proxy: ids[1], application: ids[0] }), { disabled: !ids.some(Boolean) });
  const invitation =
    "Choose two profiles above, to see where they differ: in instructions, memory, messages or source.";
  return [
    chooser(first, second, swap),
    ids.every(Boolean)
      ? await compared("proxy", { proxy: ids[0], application: ids[1] }, draw)
      : empty("Does the proxy stand for its application?", invitation),
  ];
}
