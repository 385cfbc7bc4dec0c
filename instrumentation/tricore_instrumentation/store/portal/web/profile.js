// The cards of a profile's page. Each figure says whether it was measured or modelled.

import { figures } from "answer.js";
import { matrixCard } from "communication.js";
import { fill, heading, html, note, remark, row, section, select, table } from "dom.js";
import { amount, capital, count, counted, percent, rounded, seconds } from "format.js";
import { mixBar, mixKey } from "mix.js";
import { classed, facts, key } from "parts.js";
import { hasReuse, histogram, missCurves, reuseHistogram } from "reuse.js";
import { binary } from "scales.js";

const MOST_REGIONS = 25;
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
  const line = (name, own, share) => {
    const title = html("span", { title: name }, own === profile ? html("b", {}, name) : name);
    const memory = [own.memory?.bandwidth, own.memory?.footprint].map(valued);
    return row(title, own.mix ? mixBar(own.mix, name) : remark("no mix"), share != null && percent(share), ...memory);
  };
  const regions = regionsOf(profile)
    .slice(0, MOST_REGIONS)
    .map((own) => line(pathOf(own), own, own.share));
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
  const places = [[scopeOf(profile), profile.memory], ...regionsOf(profile).map((own) => [pathOf(own), own.memory])];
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
      (own) => memory[own] && note(html("b", {}, capital(own)), `, ${memory[own].status}: ${memory[own].method}`),
    );
    fill(body, classed("pair", plots), first, methods);
  };
  show(0);
  const choice =
    known.length > 1 &&
    select(
      "Region",
      known.map(([name], k) => [k, name]),
      show,
    );
  return section(
    "memory",
    heading("Memory", note("Reuse distances, and the misses of a fully associative LRU cache."), choice),
    body,
  );
}

function communicationCards({ communication: own }) {
  if (!own.bytes.some((sent) => sent.some(Boolean))) {
    return section(
      "messages",
      heading("Communication"),
      own.status === "unavailable" ? how(own) : note("No messages were sent."),
    );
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
    kinds.map(([, words, name]) => line(capital(words), own[name])),
    own.operations.map((sums) => line(remark(sums.operation), sums)),
  ];
  const sizes =
    own.sizes.length > 0 &&
    histogram("Message sizes", own.sizes.map(bin), "size, rounded up", "messages", (value) => amount(value, " "));
  return classed("pair", [
    matrixCard("Communication", own, true),
    section(
      "messages",
      heading("Messages", note(), key(kinds)),
      sizes,
      table(["", "Count", "Bytes", "Time"], rows),
      how(own),
    ),
  ]);
}

function sourceCard({ source }) {
  if (source.files == null) return section("source", heading("Source"), how(source));
  const languages = Object.entries(source.languages).map(([name, own]) =>
    row(name, ...[own.files, own.lines, own.functions].map(count)),
  );
  const complex = source.most_complex.map((own) =>
    row([own.function, remark(`${own.file}:${own.line}`)], count(own.complexity)),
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
  const cache = (own) => `L${own.level}${own.kind === "unified" ? "" : ` ${own.kind}`} ${binary(own.bytes)}`;
  return section(
    "system",
    heading("System"),
    facts([
      ["Command", html("code", {}, command.join(" "))],
      ["Processor", system.processor],
      [
        "Topology",
        parts.flatMap(([name, noun]) => (system.topology[name] ? counted(system.topology[name], noun) : [])).join(", "),
      ],
      ["Caches", system.caches.map(cache).join(", ")],
      ["Memory", system.memory && amount(system.memory, "B")],
      ["GPUs", system.gpus.map((gpu) => gpu.name).join(", ") || "none"],
      ["System", system.system],
      ["MPI", system.mpi],
      [
        "Versions",
        Object.entries(system.versions)
          .map((pair) => pair.join(" "))
          .join(", "),
      ],
    ]),
  );
}

/** A profile may have been edited, or made by another tool, and one odd part should not hide the others. */
export function tolerantly(name, make, content) {
  try {
    return make(content);
  } catch {
    return html(
      "p",
      { class: "warning" },
      `The ${name} of this entry cannot be shown: its file lacks some of the figures.`,
    );
  }
}

export const profileCards = (profile) => [
  tolerantly("mix", mixCard, profile),
  tolerantly("memory", memoryCard, profile),
  tolerantly("communication", communicationCards, profile),
  classed("pair", [tolerantly("source", sourceCard, profile), tolerantly("system", systemCard, profile)]),
];
