// What the page opens with: the answer for a run, or what changed between two.

import { exampleOf, follow } from "chain.js";
import { bar, button, each, html, row, swatch, table } from "dom.js";
import { amount, count, percent, seconds } from "format.js";
import { hangs } from "hangs.js";

/** With less waiting than this share of the run, the page offers no button to the costliest delay. */
const NOTABLE = 0.05;

export const sentences = ([first, ...rest]) => [html("h1", {}, first), html("ul", {}, each("li", rest))];

const known = (share) => (share === null ? "unknown" : percent(share));

/** The key figures of a run. Each is a label, a value, and optionally the part of the run that it covers. */
function figuresOf(run) {
  const { joules, modelled, source } = run.energy;
  const { window, scope } = run;
  const isParallel = run.ranks > 1;
  const [judged, asked] = [window, scope].map((part) => !window.is_whole && `in ${part.name}`);
  const energy = modelled ? "Modelled energy" : source ? `Energy, by ${source}` : "Energy";
  return [
    [run.running ? "Run time so far" : "Run time", seconds(scope.is_whole ? scope.seconds : run.length / 1e9)],
    ["Time judged", judged && seconds(window.seconds), judged],
    ["Ranks", count(run.ranks)],
    ["Parallel efficiency", isParallel && known(run.efficiency.ranks.parallel), judged],
    ["Load balance", isParallel && known(run.efficiency.ranks.load_balance), judged],
    ["Waiting for late ranks", isParallel && run.has_timeline && known(run.waiting_share), judged],
    [energy, joules !== null && amount(joules, "J"), asked],
  ];
}

export function figures(all) {
  const figure = ([label, value, part]) =>
    html("div", {}, html("dt", {}, label), html("dd", {}, value), part && html("dd", { class: "note" }, part));
  return html("dl", { class: "figures" }, all.filter(([, value]) => value).map(figure));
}

export function answer(run, view) {
  const example = run.causes.length && run.waiting_share >= NOTABLE ? exampleOf(run, run.causes[0]) : -1;
  const warnings = [...run.problems, ...run.warnings.map((text) => `The program warned: ${text}`)];
  return html(
    "section",
    { id: "answer", class: "answer" },
    warnings.map((text) => html("p", { class: "warning" }, text)),
    sentences(run.headlines),
    hangs(run, view),
    example >= 0 &&
      button("Show the costliest delay in the timeline", () => follow(view, example), { class: "primary" }),
    figures(figuresOf(run)),
  );
}

/** Figures are set side by side only if they cover like parts of the two runs, and energy only if measured alike. */
function changedFigures(before, after, { seconds: compared, same_energy_measure: isEnergyAlike }) {
  const old = figuresOf(before);
  const pairs = figuresOf(after).flatMap(([label, value, part], k) => {
    const [oldLabel, oldValue, oldPart] = old[k];
    const isEnergy = k === old.length - 1;
    const isAlike = isEnergy ? isEnergyAlike && before.scope.name === after.scope.name : part === oldPart;
    const isShown = value && oldValue && isAlike && label === oldLabel && label !== "Time judged";
    return isShown ? [[label, `${oldValue} → ${value}`, part]] : [];
  });
  const times = compared.map(seconds).join(" → ");
  return pairs.some(([, value]) => value === times) ? pairs : [["Time compared", times], ...pairs];
}

export function changes(before, after, comparison) {
  const { sentences: lines, rows } = comparison;
  const growth = (change) => (change.after ?? 0) - (change.before ?? 0);
  const most = Math.max(...rows.map((change) => Math.abs(growth(change)))) || 1;
  const line = (change) => {
    const [delta, share] = [growth(change), Math.abs(growth(change)) / most / 2];
    const picture = delta < 0 ? bar([0.5 - share], [share, "good"]) : bar([0.5], [share, "wait"]);
    picture.classList.add("split");
    const times = [change.before, change.after].map((time) => (time === null ? "none" : seconds(time)));
    const difference = delta
      ? html("span", { class: delta < 0 ? "better" : "worse" }, `${delta < 0 ? "−" : "+"}${seconds(Math.abs(delta))}`)
      : "0";
    const ink = change.name === after.sites[0].name ? after.sites[0].ink : after.inkOf(change);
    return row([swatch(ink), change.name], ...times, difference, picture);
  };
  const shown = rows.filter((change) => Math.abs(growth(change)) >= most / 200);
  const titles = ["The mean rank's own time in", before.name, after.name, "Change", ""];
  return html(
    "section",
    { class: "answer" },
    sentences(lines),
    figures(changedFigures(before, after, comparison)),
    shown.length > 0 && table(titles, shown.map(line)),
  );
}
