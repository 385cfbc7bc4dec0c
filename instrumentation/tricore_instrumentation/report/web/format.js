// Numbers as people read them.

export const count = (value) => Math.round(value).toLocaleString("en-US");
export const rounded = (value) => (Math.abs(value) >= 1000 ? count(value) : String(Number(value.toPrecision(3))));
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const ranks = (first, last) => (first === last ? `rank ${first}` : `ranks ${first}–${last}`);
export const source = ({ file, line }) => (file ? `${file.split("/").at(-1)}:${line}` : "");
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

/** Shorten a name by cutting out its middle, since long names and paths often differ only at their ends. */
export function abridged(text, letters) {
  const [all, tail] = [[...text], letters < 8 ? 0 : Math.floor(letters / 2)];
  return all.length <= letters ? text : all.toSpliced(letters - tail, all.length - letters, "…").join("");
}

const TIMES = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];
const timeUnit = (nanoseconds) => TIMES.find(([size]) => Math.abs(nanoseconds) >= size * 0.9995) ?? TIMES.at(-1);

export function duration(nanoseconds) {
  const [size, unit] = timeUnit(nanoseconds);
  return Math.abs(nanoseconds) < 0.5 ? "0" : `${rounded(nanoseconds / size)} ${unit}`;
}

export const seconds = (value) => duration(value * 1e9);

/** A moment, with the digits that tell it from one that is a `step` away. */
export function moment(nanoseconds, step, latest = nanoseconds) {
  const [size, unit] = timeUnit(latest);
  return `${(nanoseconds / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / Math.max(step, 1)) - 1e-9)))} ${unit}`;
}

export function percent(share) {
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
}

export function amount(value, unit) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(Math.abs(value) / 0.9995) / 3)));
  const [number, prefix] = [rounded(value / 1000 ** power), ["", "k", "M", "G", "T"][power]];
  return /^\w/.test(unit) ? `${number} ${prefix}${unit}` : `${number}${prefix}${unit}`;
}

/** Round up to the next of 1, 2, 5, 10, 20, … */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * (1 - 1e-9));
}
