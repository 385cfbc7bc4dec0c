// Scales that choose their range and ticks from the values. They build on the report's plot.js.

import { rounded, roundStep } from "format.js";
import { decades, scale } from "plot.js";

const MAX_TICKS = 8;
const thinned = (ticks) => ticks.filter((_, k) => k % Math.ceil(ticks.length / MAX_TICKS) === 0);
export const extent = (values) => [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));

/** A linear scale. It includes zero, so that a small change does not look large. */
export function linear(values, stretch, words) {
  const [least, most] = extent([0, ...values]);
  const step = roundStep((most - least || 1) / 6);
  const [first, last] = [Math.floor(least / step), Math.ceil((most === least ? 1 : most) / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, k) => (first + k) * step);
  return scale([ticks[0], ticks.at(-1)], stretch, ticks, { words });
}

/** A logarithmic scale if the values span more than two decades, and otherwise a linear one. */
export function fitted(values, stretch, words) {
  const [least, most] = extent(values);
  if (least <= 0 || most < 100 * least) return linear(values, stretch, words);
  const made = decades([least, most], stretch, words);
  return Object.assign(made, { ticks: thinned(made.ticks), isLogarithmic: true });
}

export function binary(bytes) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return `${rounded(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** A logarithmic scale for sizes in bytes. */
export function powersOfTwo(values, stretch) {
  const [least, most] = extent(values).map(Math.log2);
  const [lo, hi] = [Math.floor(least), Math.max(Math.ceil(most), Math.floor(least) + 1)];
  const ticks = Array.from({ length: hi - lo + 1 }, (_, k) => 2 ** (lo + k));
  return scale([2 ** lo, 2 ** hi], stretch, thinned(ticks), { words: binary, bend: Math.log2 });
}
