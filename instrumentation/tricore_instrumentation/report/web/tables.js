// What the analysis says of the run, beyond its pictures.

import { bar, heading, html, note, remark, row, section, table } from "dom.js";
import { amount, capital, count, percent, rounded, seconds } from "format.js";

const MOST_ROWS = 8;
/** Each factor's key, depth, and what a low value means. A factor is the product of those under it. */
const WORKERS = (unit, communication, orchestration) => [
  ["parallel", 0, ""],
  ["load_balance", 1, `uneven work among ${unit}`],
  ["communication", 1, communication],
  ["orchestration", 1, orchestration],
];
const FACTORS = {
  ranks: [
    ["parallel", 0, "time outside MPI"],
    ["load_balance", 1, "uneven work among ranks"],
    ["communication", 1, "the busiest rank's time in MPI"],
    ["serialisation", 2, "ranks that take turns"],
    ["transfer", 2, "moving the data"],
  ],
  threads: WORKERS("threads", "starting and joining threads", "work on one thread"),
  gpu: WORKERS("GPUs", "copies and packing", "idle cards"),
};

const card = (id, title, hint, titles, rows) =>
  rows.length > 0 && section(id, heading(title, note(hint)), table(titles, rows));
const path = (entry) => entry.path.join(" › ") || entry.region;

function efficiency(run) {
  const rows = Object.entries(FACTORS).flatMap(([level, factors]) =>
    factors.flatMap(([key, depth, meaning]) => {
      const value = run.efficiency[level]?.[key];
      if (value == null || (level === "ranks" && run.ranks === 1)) return [];
      const words = depth ? capital(key.replace("_", " ")) : html("b", {}, level === "gpu" ? "GPUs" : capital(level));
      const name = html("span", { style: `margin-left: ${16 * depth}px` }, words, depth > 0 && remark(meaning));
      return row(name, bar([value, value < 0.8 ? "mpi" : "work-0"]), percent(value));
    }),
  );
  const hint = `POP's factors, of ${run.window.name}. Each is the product of those under it.`;
  return card("efficiency", "Efficiency", hint, ["Factor, and what lowers it", "", ""], rows);
}

function criticalPath({ tables, scope }) {
  const share = (entry) => bar([entry.seconds / scope.seconds, "other"]);
  const line = (entry) => row(path(entry), share(entry), seconds(entry.seconds), seconds(entry.imbalance));
  const titles = ["Region", "", "On the path", "Balance would save"];
  const hint = `In ${scope.name}. Only what is on it can shorten the run.`;
  return card("path", "Critical path", hint, titles, tables.critical_path.slice(0, MOST_ROWS).map(line));
}

function collectives({ tables, scope }) {
  const line = (call) => row(call.operation, count(call.count), amount(call.bytes_sent, "B"), seconds(call.seconds));
  const titles = ["Operation", "Count", "Sent", "All ranks' time"];
  return card("collectives", "Collectives", `Of ${scope.name}.`, titles, tables.collectives.map(line));
}

function files({ tables, scope }) {
  const line = (entry) => {
    const name = [entry.file, entry.serialised && remark("one rank at a time")];
    const sizes = [entry.bytes_read, entry.bytes_written].map((bytes) => amount(bytes, "B"));
    return row(name, ...sizes, count(entry.reads + entry.writes), count(entry.small), seconds(entry.elapsed_seconds));
  };
  const titles = ["File", "Read", "Written", "Transfers", "Under 64 KiB", "Time"];
  return card("files", "Files", `Of ${scope.name}.`, titles, tables.files.map(line));
}

function lcpi({ tables }) {
  const causes = Object.keys(tables.lcpi[0]?.bounds ?? {});
  const bound = (value) => (value === null ? "not counted" : rounded(value));
  const line = (entry) => row(path(entry), rounded(entry.overall), ...causes.map((key) => bound(entry.bounds[key])));
  const titles = ["Region", "Overall", ...causes.map((key) => capital(key.replace("_", " ").replace("tlb", "TLB")))];
  const hint = "0.5 or less is good. For each cause, the most that it can account for.";
  return card("lcpi", "Cycles per instruction", hint, titles, tables.lcpi.slice(0, MOST_ROWS).map(line));
}

export const tables = (run) => [efficiency, criticalPath, collectives, files, lcpi].map((make) => make(run));

export function about(run) {
  const pairs = run.about.map(([label, text]) => [html("dt", {}, label), html("dd", {}, text)]);
  return section("about", heading("About this run"), html("dl", { class: "about" }, pairs));
}
