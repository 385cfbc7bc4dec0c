// Box plots, one under another on a shared axis.

import { svg } from "dom.js";
import { abridged, count } from "format.js";
import { line, picture, text } from "plot.js";
import { fitted } from "scales.js";
import { tooltip } from "tooltip.js";

const [PITCH, HALF, AXIS, LETTER] = [30, 8, 24, 7];

export const boxLines = (box, words, noun) => [
  `${count(box.count)} ${noun[box.count === 1 ? 0 : 1]}, median ${words(box.median)}`,
  box.least < box.most && `middle half ${words(box.first_quartile)} to ${words(box.third_quartile)}`,
  box.least < box.most && `all ${words(box.least)} to ${words(box.most)}`,
];

function shape({ low, first_quartile: first, median, third_quartile: third, high, outliers }, x, y) {
  const body = { x: x(first), y: y - HALF, width: x(third) - x(first), height: 2 * HALF, rx: 2, class: "quartiles" };
  return [
    line("whisker", x(low), y, x(high), y),
    [low, high].map((end) => line("whisker", x(end), y - HALF / 2, x(end), y + HALF / 2)),
    svg("rect", body),
    line("median", x(median), y - HALF, x(median), y + HALF),
    outliers.map((value) => svg("circle", { cx: x(value), cy: y, r: 3.5, fill: "var(--mpi)" })),
  ];
}

/** `rows` are pairs of a name and its statistics. `noun` is what they count, for one and for several. */
export function boxPlot(label, rows, { width, words, noun, fit = fitted }) {
  const names = rows.map(([name]) => abridged(name, Math.floor(width / 3 / LETTER)));
  const [left, bottom] = [20 + LETTER * Math.max(...names.map((name) => name.length)), rows.length * PITCH];
  const ends = rows.flatMap(([, box]) => [box.least, box.most]);
  const x = fit(ends, [left, width - 30], words);
  const ticks = x.ticks.map((at) => [line("grid", x(at), 0, x(at), bottom), text(x.words(at), x(at), bottom + 15)]);
  const boxes = rows.map(([name, box], k) => {
    const y = (k + 0.5) * PITCH;
    const ground = svg("rect", { y: k * PITCH, width, height: PITCH, fill: "transparent" });
    const caption = text(names[k], left - 12, y + 4, "end", { class: "name" });
    const group = svg("g", { class: "box" }, ground, caption, shape(box, x, y));
    tooltip(group, () => [name, ...boxLines(box, words, noun)]);
    return group;
  });
  return picture(label, { width, height: bottom + AXIS }, ticks, boxes);
}
