// An instruction mix, as a stacked bar. Floating point is blue, integers are green, and memory is warm.

import { bar, swatch } from "dom.js";
import { percent } from "format.js";
import { tooltip } from "tooltip.js";
import { legend } from "widgets.js";

/** The classes of instructions, in stacking order, each with its colour and meaning. */
export const CLASSES = [
  ["FpSIMD", "work-0", "vector floating point"],
  ["FpOps", "work-2", "scalar floating point"],
  ["IntSIMD", "work-3", "vector integer arithmetic"],
  ["IntOps", "work-5", "scalar integer arithmetic"],
  ["MemSIMD", "mpi", "vector loads and stores"],
  ["MemOps", "io", "scalar loads and stores"],
  ["BrOps", "packing", "branches and jumps"],
  ["Moves", "other", "copies and conversions"],
  ["Misc", "outside", "the rest"],
];
const LEAST_LABELLED = 4;

/** An entry's mix, from its metrics, if it has one. */
export function mixOf({ metrics }) {
  const pairs = CLASSES.map(([name]) => [name, metrics[`mix.${name}`]]);
  return pairs.every(([, share]) => share != null) && Object.fromEntries(pairs);
}

export const mixLines = (mix) =>
  CLASSES.map(
    ([name, ink, meaning]) => mix[name] > 0 && [swatch(ink), `${percent(mix[name] / 100)} ${name}, ${meaning}`],
  );

export function mixBar(mix, title, size = "") {
  const made = bar(...CLASSES.map(([name, ink]) => [mix[name] / 100, ink]));
  made.className += ` mix ${size}`;
  made.role = "img";
  made.ariaLabel = CLASSES.map(([name]) => `${name} ${percent(mix[name] / 100)}`).join(", ");
  CLASSES.forEach(([name], k) => {
    made.children[k].dataset.class = name;
    if (!size && mix[name] >= LEAST_LABELLED) made.children[k].textContent = `${Math.round(mix[name])}%`;
  });
  tooltip(made, () => [title, ...mixLines(mix)]);
  return made;
}

export const mixKey = () => legend(CLASSES.map(([name, ink]) => [ink, name]));
