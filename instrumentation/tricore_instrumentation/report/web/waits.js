// The waits in view, and the root causes of those in the part of the run that is judged.

import { doing, exampleOf, follow, waitAt, WAIT_NAMES } from "chain.js";
import { bar, fill, heading, html, link, note, remark, row, section, table } from "dom.js";
import { lineLink } from "flames.js";
import { capital, count, duration, moment, percent, seconds, source } from "format.js";
import { trackName } from "run.js";
import { functionName } from "samples.js";

const [MOST_CAUSES, MOST_LINES] = [5, 3];

function causes(run, view) {
  const cost = (time) => {
    const share = run.waiting_seconds && time / run.waiting_seconds;
    return [bar([share ?? 0, "wait"]), seconds(time), share ? percent(share) : "unknown"];
  };
  const rows = (cause) => {
    const [site, example] = [run.sites[cause.site], exampleOf(run, cause)];
    const words = `Rank ${cause.rank} ${cause.function ? `in ${functionName(cause.function)}` : doing(run, site)}`;
    const toLine = (text, line) => lineLink(view, text, source(line), { rank: cause.rank, ...run.window.stretch });
    const where = cause.function ? toLine(source(cause), cause) : site.source;
    const lines = cause.function && cause.lines.length === 1 ? [] : cause.lines.slice(0, MOST_LINES);
    const lineRow = (line) => {
      const name = toLine(`${functionName(line.function)} (${source(line)})`, line);
      return row(html("div", { class: "indented" }, name), "", ...cost(line.seconds).slice(1));
    };
    const name = [example < 0 ? words : link(words, () => follow(view, example)), remark(where)];
    return [row(name, ...cost(cause.seconds)), lines.map(lineRow)];
  };
  const titles = [`Root causes, in ${run.window.name}`, "", "Waiting caused", "Share of waiting"];
  return (
    run.causes.length > 0 && html("div", { id: "causes" }, table(titles, run.causes.slice(0, MOST_CAUSES).map(rows)))
  );
}

function inView(run, view, { totals, counts, longest }) {
  const sum = totals.reduce((a, b) => a + b, 0);
  const isKnown = run.waiting_seconds !== null;
  if (!sum && !isKnown) return note("With part of the job missing, its waiting is unknown.");
  if (!sum) return note(`No rank waits for another ${view.isWhole ? "in this run" : "in view"}.`);
  const kind = (name, k) =>
    row(capital(WAIT_NAMES[name]), bar([totals[k] / sum, "wait"]), duration(totals[k]), count(counts[k]));
  const long = (number) => {
    const { track, late, site, length, start } = waitAt(run, number);
    return row(
      link(`${capital(trackName(track))} in ${site.name}`, () => follow(view, number)),
      trackName(late),
      duration(length),
      moment(start, view.length / 1000, view.to),
    );
  };
  return [
    !isKnown && note("Part of the job is missing, so there may be more waiting than this."),
    html("div", { id: "wait-kinds" }, table(["In view", "", "All ranks' time", "Waits"], run.wait_kinds.map(kind))),
    html("div", { id: "longest" }, table(["Longest in view", "For", "Time", "At"], longest.map(long))),
  ];
}

export function waits(run, view, statistics) {
  const card = section("waits");
  const fixed = [heading("Waits", note("Click one to follow it to its cause.")), causes(run, view)];
  view.onPause(() => fill(card, fixed, inView(run, view, statistics.waits())));
  return card;
}
