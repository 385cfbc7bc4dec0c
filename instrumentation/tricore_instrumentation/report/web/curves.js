// Power, memory and counters on the time axis. The line of the rank whose stack is shown stands out.

import { checkbox, heading, html, note, section } from "dom.js";
import { amount, capital, moment, roundStep } from "format.js";
import { interact } from "gestures.js";
import { after } from "run.js";
import { LEFT, Strip, write } from "strip.js";
import { colour } from "theme.js";

const [HEIGHT, TOP, BOTTOM] = [84, 22, 7];
const [MOST_LINES, MOST_TOLD] = [16, 8];

function linesOf({ ranks, counts }) {
  let first = 0;
  return Array.from(ranks, (rank, k) => ({ rank, first, stop: (first += counts[k]) }));
}

/** A line, with the samples that bear on the view. */
function inView({ times }, line, view) {
  const lo = Math.max(line.first, after(times, view.from, line.first, line.stop) - 1);
  return { ...line, lo, hi: Math.min(line.stop, after(times, view.to, lo, line.stop) + 1) };
}

/** The chosen rank's line comes last. Of many others, those that go highest and lowest are kept, and some between. */
function chosenLines(chart, lines, view) {
  const isChosen = ({ rank }) => (chart.per === "node" ? rank <= view.track.rank : rank === view.track.rank);
  const chosen = lines.findLast(isChosen);
  const others = lines
    .filter((line) => line !== chosen && view.hasRank(line.rank))
    .map((line) => inView(chart, line, view));
  for (const line of others) {
    [line.least, line.most] = [Infinity, -Infinity];
    for (let i = line.lo; i < line.hi; i++) {
      line.least = Math.min(line.least, chart.values[i]);
      line.most = Math.max(line.most, chart.values[i]);
    }
  }
  others.sort((a, b) => b.most - a.most);
  const lowest = others.reduce((a, b) => (b.least < a.least ? b : a), others[0]);
  const kept = others.filter((line, k) => line === lowest || k % Math.ceil(others.length / MOST_LINES) === 0);
  return {
    shown: [...kept, ...(chosen ? [{ ...inView(chart, chosen, view), isChosen: true }] : [])],
    left: others.length - kept.length,
  };
}

function valueAt({ times, values, stepped }, { first, stop }, time) {
  const i = after(times, time, first, stop) - 1;
  if (i < first) return null;
  if (stepped || i + 1 === stop) return values[i];
  return values[i] + ((values[i + 1] - values[i]) * (time - times[i])) / (times[i + 1] - times[i]);
}

/** A line has at most two points in each pixel: its least and its greatest. */
function trace(strip, chart, line, y) {
  const { pen, span } = strip;
  const { times, values } = chart;
  const [start, end] = [Math.max(span.from, times[line.first]), Math.min(span.to, times[line.stop - 1])];
  let last = valueAt(chart, line, start);
  pen.beginPath();
  if (start > end) return;
  pen.moveTo(strip.x(start), y(last));
  for (let i = after(times, start, line.lo, line.hi); i < line.hi && times[i] <= end;) {
    const [x, pixelEnd] = [strip.x(times[i]), times[i] + strip.timePerPixel];
    let [least, most] = [Infinity, -Infinity];
    if (chart.stepped) pen.lineTo(x, y(last));
    for (; i < line.hi && times[i] < pixelEnd; i++) {
      last = values[i];
      least = Math.min(least, last);
      most = Math.max(most, last);
    }
    for (const value of least === most ? [last] : [least, most, last]) pen.lineTo(x, y(value));
  }
  pen.lineTo(strip.x(end) + (start === end), y(valueAt(chart, line, end)));
}

function draw(strip, chart, { shown, left }) {
  const pen = strip.begin(HEIGHT);
  let [least, most] = [0, 0];
  for (const { lo, hi } of shown) {
    for (let i = lo; i < hi; i++) [least, most] = [Math.min(least, chart.values[i]), Math.max(most, chart.values[i])];
  }
  const step = roundStep((most - least || 1) / 5);
  [least, most] = [Math.floor(least / step) * step, Math.ceil(most / step) * step || (least ? 0 : 1)];
  const y = (value) => HEIGHT - BOTTOM - ((HEIGHT - BOTTOM - TOP) * (value - least)) / (most - least);
  pen.fillStyle = colour("well");
  pen.fillRect(LEFT, TOP, strip.width, HEIGHT - TOP - BOTTOM);
  pen.fillStyle = colour("line");
  for (const time of strip.ticks().times) pen.fillRect(Math.floor(strip.x(time)), TOP, 1, HEIGHT - TOP - BOTTOM);
  for (const value of [least, most]) strip.label(amount(value, chart.unit), y(value));
  write(pen, capital(chart.name || " "), LEFT, 9, { fill: colour("text"), weight: 650, room: strip.width / 2 });
  const remark = `${shown.length} of ${shown.length + left} lines, with the extremes`;
  if (left) write(pen, remark, LEFT + strip.width, 9, { align: "right" });
  strip.clip();
  for (const line of shown) {
    const [ink, lineWidth, globalAlpha] = line.isChosen ? ["accent", 2, 1] : ["soft", 1, 0.65];
    Object.assign(pen, { strokeStyle: colour(ink), lineWidth, globalAlpha, lineJoin: "round" });
    trace(strip, chart, line, y);
    pen.stroke();
  }
}

function chartStrip(chart, view) {
  const [strip, lines] = [new Strip(view, chart.name), linesOf(chart)];
  let chosen;
  const describe = (x) => {
    const reading = (line) => {
      const [value, owner] = [valueAt(chart, line, strip.time(x)), chart.per === "node" ? "node of rank" : "rank"];
      return value !== null && `${owner} ${line.rank}: ${amount(value, chart.unit)}`;
    };
    const told = chosen.shown.toReversed().slice(0, MOST_TOLD).map(reading);
    return x >= LEFT && [`${chart.name} at ${moment(strip.time(x), strip.timePerPixel, view.to)}`, ...told];
  };
  interact(strip, view, { describe });
  view.onFrame(() => {
    strip.element.hidden = !chart.shown;
    if (chart.shown) draw(strip, chart, (chosen = chosenLines(chart, lines, view)));
  });
  return strip.element;
}

export function curves(run, view) {
  if (!run.charts.length) return null;
  const choice = (chart) => checkbox(chart.name, chart.shown, (on) => ((chart.shown = on), view.set({})));
  const hint = note();
  const key = () => (run.ranks > 1 ? `Rank ${view.track.rank} is in blue, and the others in view are grey.` : "");
  view.onFrame(() => (hint.textContent = key()));
  const choices = html("div", { class: "choices" }, run.charts.map(choice));
  const strips = run.charts.map((chart) => chartStrip(chart, view));
  return section("curves", heading("Power, memory and counters", hint), choices, strips);
}
