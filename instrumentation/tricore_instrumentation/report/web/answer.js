// What the page opens with: the answer for a run, or what changed between two.

import { exampleOf, follow } from "chain.js";
import { bar, button, html, row, swatch, table } from "dom.js";
import { amount, count, percent, seconds } from "format.js";

/** A smaller share of the run is too little waiting to send the reader after. */
const NOTABLE = 0.05;

export const sentences = ([first, ...rest]) => [
  html("h1", {}, first),
  html(
    "ul",
    {},
    rest.map((line) => html("li", {}, line)),
  ),
];
const waitingShare = (run) => (run.waiting_seconds * 1e9) / run.length / run.ranks;

/** Each is a label, a value and a remark. */
function figuresOf(run) {
  const { joules, modelled, source } = run.energy;
  const isParallel = run.ranks > 1;
  return [
    ["Run time", seconds(run.length / 1e9)],
    ["Ranks", count(run.ranks)],
    ["Parallel efficiency", isParallel && percent(run.efficiency.ranks.parallel)],
    ["Load balance", isParallel && percent(run.efficiency.ranks.load_balance)],
    ["Waiting for late ranks", isParallel && run.has_timeline && percent(waitingShare(run))],
    [modelled ? "Modelled energy" : source ? `Energy, by ${source}` : "Energy", joules !== null && amount(joules, "J")],
  ];
}

export const figures = (pairs) =>
  html(
    "dl",
    { class: "figures" },
    pairs.map(([label, value]) => value && html("div", {}, html("dt", {}, label), html("dd", {}, value))),
  );

export function answer(run, view) {
  const example = run.causes.length && waitingShare(run) >= NOTABLE ? exampleOf(run, run.causes[0]) : -1;
  return html(
    "section",
    { id: "answer", class: "answer" },
    run.problems.map((problem) => html("p", { class: "warning" }, problem)),
    sentences(run.headlines),
    example >= 0 &&
      button("Show the costliest delay in the timeline", () => follow(view, example), { class: "primary" }),
    figures(figuresOf(run)),
  );
}

export function changes(before, after, { sentences: lines, rows }) {
  const growth = (change) => (change.after ?? 0) - (change.before ?? 0);
  const most = Math.max(...rows.map((change) => Math.abs(growth(change)))) || 1;
  const line = (change) => {
    const [own, share] = [growth(change), Math.abs(growth(change)) / most / 2];
    const picture = own < 0 ? bar([0.5 - share], [share, "good"]) : bar([0.5], [share, "wait"]);
    picture.classList.add("split");
    const times = [change.before, change.after].map((time) => (time === null ? "none" : seconds(time)));
    const difference = own
      ? html("span", { class: own < 0 ? "better" : "worse" }, `${own < 0 ? "−" : "+"}${seconds(Math.abs(own))}`)
      : "0";
    const ink = change.name === after.sites[0].name ? after.sites[0].ink : after.inkOf(change);
    return row([swatch(ink), change.name], ...times, difference, picture);
  };
  const old = new Map(figuresOf(before));
  const pairs = figuresOf(after).map(([label, value]) => [
    label,
    value && old.get(label) && `${old.get(label)} → ${value}`,
  ]);
  const shown = rows.filter((change) => Math.abs(growth(change)) >= most / 200);
  const titles = ["The mean rank's own time in", before.name, after.name, "Change", ""];
  return html(
    "section",
    { class: "answer" },
    sentences(lines),
    figures(pairs),
    shown.length > 0 && table(titles, shown.map(line)),
  );
}
