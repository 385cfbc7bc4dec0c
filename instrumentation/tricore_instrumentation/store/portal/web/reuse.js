// Reuse distances, and the miss rates that follow from them.

import { svg } from "dom.js";
import { count, percent, rounded } from "format.js";
import { axes, decades, FRAME, line, picture, text } from "plot.js";
import { binary, linear, powersOfTwo } from "scales.js";
import { tooltip } from "tooltip.js";

/** Lower rates are drawn as this one, since the axis is logarithmic. */
const LEAST_RATE = 2e-5;
/** This leaves room for the last tick's label. */
const ACROSS = [FRAME.across[0], FRAME.across[1] - 12];
const inPercent = (share) => `${rounded(100 * share)}%`;

export const hasReuse = (memory) => memory?.reuse?.miss_rate?.length > 0;

/**
 * Each bin has its ends `from` and `to` in bytes, its tooltip's `lines`, and `parts`: pairs of an ink and
 * a height. Sizes below `least` stand for zero.
 */
export function histogram(label, bins, across, up, words, least = 0) {
  const height = (bin) => bin.parts.reduce((sum, [, part]) => sum + part, 0);
  const ends = bins.flatMap((bin) => [bin.from, bin.to]);
  const x = powersOfTwo(ends, ACROSS);
  x.words = (bytes) => (bytes < least ? "0" : binary(bytes));
  const y = linear(bins.map(height), FRAME.up, words);
  const column = (bin) => {
    let sum = 0;
    const [left, width] = [x(bin.from), x(bin.to) - x(bin.from)];
    const piece = ([ink, part]) =>
      svg("rect", {
        x: left,
        width: width - Math.min(1, width / 4),
        y: y((sum += part)),
        height: y(0) - y(part),
        fill: `var(--${ink})`,
      });
    const ground = svg("rect", { x: left, width, y: y.to, height: y.from - y.to, fill: "transparent" });
    const group = svg("g", {}, ground, bin.parts.map(piece));
    tooltip(group, () => bin.lines);
    return group;
  };
  return picture(label, FRAME, axes(x, y, across, up), bins.map(column));
}

/** A distance of 0, the same line again, has no place on a logarithmic axis, and stands just before 1. */
export function reuseHistogram({ distances, counts, accesses, line_bytes: size }) {
  const bins = distances.map((distance, k) => {
    const [next, share] = [distances[k + 1] ?? Math.max(1, 2 * distance), counts[k] / accesses];
    const range = next - distance > 1 ? `${count(distance)} to ${count(next - 1)}` : count(distance);
    const lines = [`Reuse distance ${range}, in lines`, `${percent(share)} of the accesses`];
    return { from: (distance || 0.5) * size, to: next * size, parts: [["work-0", share]], lines };
  });
  const across = "other data touched between two uses of a line";
  return histogram("Reuse distances", bins, across, "share of the accesses", inPercent, size);
}

/** Each curve has a `name`, an `ink` and its `reuse`. The machine's `caches` are marked. */
export function missCurves(curves, caches) {
  const points = curves.flatMap((curve) => curve.reuse.miss_rate);
  const marked = caches.filter((cache) => cache.kind !== "instruction" && cache.bytes);
  const sizes = [...points, ...marked].map(({ bytes }) => bytes);
  const x = powersOfTwo(sizes, ACROSS);
  const floored = ({ rate }) => Math.max(rate, LEAST_RATE);
  const y = decades([0.7, ...points.map((point) => Math.min(0.7, floored(point)))], FRAME.up, inPercent);
  const level = (cache) => [
    line("mark", x(cache.bytes), y.to, x(cache.bytes), y.from),
    text(`L${cache.level}`, x(cache.bytes) - 4, y.to + 12, "end", { class: "label" }),
  ];
  const curve = ({ name, ink, reuse }) => {
    const places = reuse.miss_rate.map((point) => `${x(point.bytes)},${y(floored(point))}`).join(" ");
    const dot = (point) => {
      const made = svg("circle", { cx: x(point.bytes), cy: y(floored(point)), r: 4, fill: `var(--${ink})` });
      tooltip(made, () => [name, `${inPercent(point.rate)} miss a cache of ${binary(point.bytes)}`]);
      return made;
    };
    return [svg("polyline", { class: "curve", points: places, stroke: `var(--${ink})` }), reuse.miss_rate.map(dot)];
  };
  const grid = axes(x, y, "size of the cache", "accesses that miss");
  return picture("Miss rates", FRAME, grid, marked.map(level), curves.map(curve));
}
