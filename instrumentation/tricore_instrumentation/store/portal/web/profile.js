// The cards of a profile's page. Each figure says whether it was measured or modelled.

import { figures } from "answer.js";
import { hasTraffic, matrixCard } from "communication.js";
import { fill, heading, html, note, remark, row, section, select, table } from "dom.js";
import { amount, capital, count, counted, percent, rounded, seconds } from "format.js";
import { mixBar, mixKey } from "mix.js";
import { hasReuse, histogram, missCurves, reuseHistogram } from "reuse.js";
import { binary } from "scales.js";
import { classed, facts, legend } from "widgets.js";

const MAX_REGIONS = 25;
const pathOf = (region) => region.path?.join(" › ") || region.name;
const scopeOf = (profile) => (profile.scope ? `All of '${profile.scope}'` : "The whole run");
/** The region that the whole profile covers is not listed twice. */
const regionsOf = (profile) => profile.regions.filter((region) => pathOf(region) !== profile.scope);
const how = ({ status, method }) => note(`${capital(status)}: ${method}`);
const valued = (figure) => figure?.value != null && amount(figure.value, figure.unit);

export function profileFigures({ seconds: time, layout, instructions, memory }) {
  const named = (name, figure) => [figure.status === "modelled" ? `Modelled ${name}` : capital(name), valued(figure)];
  return figures([
    ["Time", time != null && seconds(time)],
    ["Ranks", layout.ranks != null && count(layout.ranks)],
    ["Threads", layout.threads != null && count(layout.threads)],
    ["Operations", instructions.operations != null && amount(instructions.operations, " ")],
    named("bandwidth", memory.bandwidth),
    named("footprint", memory.footprint),
  ]);
}

function mixCard(profile) {
  const line = (name, part, share) => {
    const title = html("span", { title: name }, part === profile ? html("b", {}, name) : name);
    const memory = [part.memory?.bandwidth, part.memory?.footprint].map(valued);
    return row(title, part.mix ? mixBar(part.mix, name) : remark("no mix"), share != null && percent(share), ...memory);
  };
  const longest = regionsOf(profile).slice(0, MAX_REGIONS);
  const regions = longest.map((region) => line(pathOf(region), region, region.share));
  const rest = regionsOf(profile).length - regions.length;
  return section(
    "mixes",
    heading("Instruction mix", note("Shares of the micro-operations, whole and by region."), mixKey()),
    classed("mixes", table(["", "", "Time", "Bandwidth", "Footprint"], [line(scopeOf(profile), profile), regions])),
    rest > 0 && note(`And ${counted(rest, "shorter region")}.`),
    how(profile.instructions),
    profile.instructions.bias && note(`Bias: ${profile.instructions.bias}`),
  );
}

function memoryCard(profile) {
  const regions = regionsOf(profile).map((region) => [pathOf(region), region.memory]);
  const places = [[scopeOf(profile), profile.memory], ...regions];
  const known = places.filter(([, memory]) => hasReuse(memory));
  const body = html("div");
  const show = (k) => {
    const [name, memory] = known[k] ?? places[0];
    const { reuse } = memory;
    const plots = hasReuse(memory) && [
      reuseHistogram(reuse),
      missCurves([{ name, ink: "work-0", reuse }], profile.system.caches ?? []),
    ];
    const first =
      hasReuse(memory) &&
      note(`${percent(reuse.cold / reuse.accesses)} of ${count(reuse.accesses)} accesses are a line's first.`);
    const methods = ["reuse", "bandwidth", "footprint"].map(
      (key) => memory[key] && note(html("b", {}, capital(key)), `, ${memory[key].status}: ${memory[key].method}`),
    );
    fill(body, classed("pair", plots), first, methods);
  };
  show(0);
  const options = known.map(([name], k) => [k, name]);
  const choice = known.length > 1 && select("Region", options, show);
  const hint = note("Reuse distances, and the misses of a fully associative LRU cache.");
  return section("memory", heading("Memory", hint, choice), body);
}

function communicationCards({ communication: traffic }) {
  if (!hasTraffic(traffic)) {
    const reason = traffic.status === "unavailable" ? how(traffic) : note("No messages were sent.");
    return section("messages", heading("Communication"), reason);
  }
  const kinds = [
    ["work-0", "point to point", "point_to_point"],
    ["mpi", "collective", "collective"],
  ];
  const bin = (size) => ({
    from: Math.max(size.bytes, 1) / 2 ** 0.5,
    to: Math.max(size.bytes, 1) * 2 ** 0.5,
    parts: kinds.map(([ink, , name]) => [ink, size[name]]),
    lines: [`Up to ${binary(size.bytes)}`, ...kinds.map(([, words, name]) => `${count(size[name])} ${words}`)],
  });
  const line = (name, sums) =>
    sums && row(name, count(sums.count), amount(sums.bytes, "B"), sums.seconds != null && seconds(sums.seconds));
  const rows = [
    kinds.map(([, words, name]) => line(capital(words), traffic[name])),
    traffic.operations.map((sums) => line(remark(sums.operation), sums)),
  ];
  const bins = traffic.sizes.map(bin);
  const abbreviated = (value) => amount(value, " ");
  const sizes = bins.length > 0 && histogram("Message sizes", bins, "size, rounded up", "messages", abbreviated);
  const totals = table(["", "Count", "Bytes", "Time"], rows);
  const card = section("messages", heading("Messages", note(), legend(kinds)), sizes, totals, how(traffic));
  return classed("pair", [matrixCard("Communication", traffic, true), card]);
}

function sourceCard({ source }) {
  if (source.files == null) return section("source", heading("Source"), how(source));
  const languages = Object.entries(source.languages).map(([name, { files, lines, functions }]) =>
    row(name, ...[files, lines, functions].map(count)),
  );
  const complex = source.most_complex.map(({ function: name, file, line, complexity }) =>
    row([name, remark(`${file}:${line}`)], count(complexity)),
  );
  return section(
    "source",
    heading("Source"),
    facts([
      ["Parallel models", source.parallel_models.join(", ") || "none found"],
      [
        "Cyclomatic complexity",
        source.complexity && `${rounded(source.complexity.mean)} on average, and ${source.complexity.most} at most`,
      ],
    ]),
    table(["Language", "Files", "Lines", "Functions"], languages),
    complex.length > 0 && table(["Most complex functions", "Complexity"], complex),
    how(source),
  );
}

function systemCard({ system, command }) {
  const parts = [
    ["packages", "package"],
    ["numa_nodes", "NUMA node"],
    ["cores", "core"],
    ["cpus", "CPU"],
  ];
  const cache = ({ level, kind, bytes }) => `L${level}${kind === "unified" ? "" : ` ${kind}`} ${binary(bytes)}`;
  const topology = parts.flatMap(([name, noun]) => (system.topology[name] ? counted(system.topology[name], noun) : []));
  const versions = Object.entries(system.versions).map((pair) => pair.join(" "));
  return section(
    "system",
    heading("System"),
    facts([
      ["Command", html("code", {}, command.join(" "))],
      ["Processor", system.processor],
      ["Topology", topology.join(", ")],
      ["Caches", system.caches.map(cache).join(", ")],
      ["Memory", system.memory && amount(system.memory, "B")],
      ["GPUs", system.gpus.map((gpu) => gpu.name).join(", ") || "none"],
      ["System", system.system],
      ["MPI", system.mpi],
      ["Versions", versions.join(", ")],
    ]),
  );
}

/** A profile may have been edited, or made by another tool, and one odd part should not hide the others. */
export function tolerantly(name, make, content) {
  try {
    return make(content);
  } catch {
    const warning = `The ${name} of this entry cannot be shown: its file lacks some of the figures.`;
    return html("p", { class: "warning" }, warning);
  }
}

export const profileCards = (profile) => [
  tolerantly("mix", mixCard, profile),
  tolerantly("memory", memoryCard, profile),
  tolerantly("communication", communicationCards, profile),
  classed("pair", [tolerantly("source", sourceCard, profile), tolerantly("system", systemCard, profile)]),
];
