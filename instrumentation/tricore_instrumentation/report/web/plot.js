// Scales and axes, for pictures in SVG. A scale gives a value's place, and has its `ticks` and their `words`.

import { svg } from "dom.js";
import { rounded } from "format.js";

/** A picture's size, and the stretches that its two scales cover. */
export const frame = (width, height, left = 56) => ({
  width,
  height,
  across: [left, width - 16],
  up: [height - 40, 14],
});
export const FRAME = frame(580, 300);

export function scale([lo, hi], [from, to], ticks, { words = rounded, bend = (value) => value } = {}) {
  const place = (value) => from + ((to - from) * (bend(value) - bend(lo))) / (bend(hi) - bend(lo));
  return Object.assign(place, { lo, hi, from, to, ticks, words });
}

/** A logarithmic scale over whole decades. */
export function decades(values, stretch, words) {
  const logs = values.map(Math.log10);
  const [lo, hi] = [Math.floor(Math.min(...logs) - 0.15), Math.ceil(Math.max(...logs) + 0.15)];
  const ticks = Array.from({ length: hi - lo + 1 }, (_, k) => 10 ** (lo + k));
  return scale([10 ** lo, 10 ** hi], stretch, ticks, { words, bend: Math.log10 });
}

export const picture = (label, { width, height }, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, children);

export const text = (words, x, y, anchor = "middle", attributes) =>
  svg("text", { x, y, "text-anchor": anchor, ...attributes }, words);

export const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });

export const axes = (x, y, across, up) => [
  x.ticks.map((value) => [line("grid", x(value), y.to, x(value), y.from), text(x.words(value), x(value), y.from + 15)]),
  y.ticks.map((value) => [
    line("grid", x.from, y(value), x.to, y(value)),
    text(y.words(value), x.from - 6, y(value) + 4, "end"),
  ]),
  text(across, (x.from + x.to) / 2, y.from + 35),
  text(up, -(y.from + y.to) / 2, 11, "middle", { transform: "rotate(-90)" }),
];
