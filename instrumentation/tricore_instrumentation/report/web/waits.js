// The waits in view, and the root causes of all the run's waits.

import { exampleOf, follow, waitAt, WAIT_NAMES } from "chain.js";
import { bar, fill, heading, html, link, note, remark, row, section, table } from "dom.js";
import { capital, count, duration, moment, percent, seconds } from "format.js";
import { trackName } from "run.js";

const MOST_CAUSES = 5;

function causes(run, view) {
  const line = (cause) => {
    const [site, example, share] = [run.sites[cause.site], exampleOf(run, cause), cause.seconds / run.waiting_seconds];
    const words = `Rank ${cause.rank} ${run.place(site)}`;
    const name = [example < 0 ? words : link(words, () => follow(view, example)), remark(site.source)];
    return row(name, bar([share, "wait"]), seconds(cause.seconds), percent(share));
  };
  const titles = ["Root causes, in the whole run", "", "Waiting caused", "Share"];
  return (
    run.causes.length > 0 && html("div", { id: "causes" }, table(titles, run.causes.slice(0, MOST_CAUSES).map(line)))
  );
}

function inView(run, view, { totals, counts, longest }) {
  const sum = totals.reduce((a, b) => a + b, 0);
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
