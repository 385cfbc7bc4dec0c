// The samples of the Python stacks, as flames.py gives them, and the tree of boxes that they fall into.

import { after } from "run.js";

/** A line stands out if its excess is so many times its sampling error. */
const SIGNIFICANT = 2;

export const functionName = (name) => (name === "<module>" ? "top level" : name);

/** A site of any other kind is the program's own code, and gets no box. */
const INK_OF_SITE = {
  compute: "kernel",
  mpi: "mpi",
  waiting: "mpi",
  packing: "packing",
  copy: "copy",
  io: "io",
  setup: "setup",
};

/**
 * A box is a function, a site such as an MPI call, or the time in a line itself. Each has the `line` of the function
 * above that leads to it, so a function that is called from two lines has two boxes.
 */
export class Stacks {
  #known = new Map();
  #ranges = new Map();

  constructor(run) {
    const { frames, functions, samples } = run.stacks;
    Object.assign(this, { run, samples, boxes: [] });
    this.root = this.#box(null, null, { name: "all", ink: "outside" });
    /** By their `source`, as in "solver.py:12". */
    this.ownLines = new Map();
    const [lines, boxes] = [[], []];
    /** For each frame, the innermost of the program's own lines on its stack. */
    this.ownLineOf = [];
    frames.caller.forEach((caller, frame) => {
      const { name, file, is_own: isOwn } = functions[frames.function[frame]];
      const line = { function: functionName(name), source: `${file}:${frames.line[frame]}`, isOwn };
      if (isOwn && !this.ownLines.has(line.source)) this.ownLines.set(line.source, line);
      const what = { name: line.function, file, ink: isOwn ? "own" : "library", isFunction: true };
      boxes.push(this.#box(boxes[caller] ?? this.root, lines[caller], what));
      lines.push(line);
      this.ownLineOf.push(isOwn ? this.ownLines.get(line.source) : this.ownLineOf[caller]);
    });
    this.boxOf = Uint32Array.from(samples.frame, (frame, i) => {
      const [line, { name, kind }] = [lines[frame], run.sites[samples.site[i]]];
      const itself = { name: `line ${frames.line[frame]}`, ink: line.isOwn ? "own-line" : "library", isLine: true };
      return this.#box(boxes[frame], line, INK_OF_SITE[kind] ? { name, ink: INK_OF_SITE[kind] } : itself).number;
    });
    samples.track.forEach((track, i) => this.#ranges.set(track, [this.#ranges.get(track)?.[0] ?? i, i + 1]));
    this.usualWeight = samples.weight.toSorted()[samples.weight.length >> 1];
  }

  #box(parent, line, what) {
    const key = [parent?.number, line?.source, what.ink, what.file, what.name].join("\n");
    if (!this.#known.has(key)) {
      const box = { ...what, parent, line, number: this.boxes.length, children: [] };
      this.boxes.push(box);
      parent?.children.push(box);
      this.#known.set(key, box);
    }
    return this.#known.get(key);
  }

  has(track) {
    return this.#ranges.has(track.number);
  }

  /** Give `visit` each sample of a track that meets a stretch of time, with the time that it counts for there. */
  each(track, from, to, visit) {
    const { end, length, weight } = this.samples;
    const [first, stop] = this.#ranges.get(track.number) ?? [0, 0];
    for (let i = after(end, from, first, stop); i < stop && end[i] - length[i] < to; i++) {
      visit(i, (weight[i] * (Math.min(end[i], to) - Math.max(end[i] - length[i], from))) / length[i]);
    }
  }

  /** For each box, the mean track's time in it and in all under it; and the `count` of samples. */
  sum(tracks, from, to) {
    const times = new Float64Array(this.boxes.length);
    let count = 0;
    const add = (i, time) => {
      times[this.boxOf[i]] += time / tracks.length;
      count++;
    };
    for (const track of tracks) this.each(track, from, to, add);
    for (let n = times.length - 1; n > 0; n--) times[this.boxes[n].parent.number] += times[n];
    return { times, count };
  }

  /** The rank that has most time in a box, and that time. */
  slowest(box, tracks, from, to) {
    const isInside = [];
    for (const other of this.boxes) isInside.push(other === box || Boolean(isInside[other.parent?.number]));
    let slowest = { time: -1 };
    for (const track of tracks) {
      let time = 0;
      this.each(track, from, to, (i, weight) => (time += isInside[this.boxOf[i]] ? weight : 0));
      if (time > slowest.time) slowest = { rank: track.rank, time };
    }
    return slowest;
  }

  /** For each of the program's own lines, a track's `time` there within a site, and the `count` of its samples. */
  lines(site, { track, from, to }) {
    const found = new Map();
    this.each(track, from, to, (i, weight) => {
      const line = this.ownLineOf[this.samples.frame[i]];
      const { time, count } = found.get(line) ?? { time: 0, count: 0 };
      if (line && this.samples.site[i] === site.number) found.set(line, { time: time + weight, count: count + 1 });
    });
    return found;
  }

  /** The `name` and `share` of the program's function that has over half of a stretch in a site, if any has. */
  chiefFunction(site, stretch) {
    const times = new Map();
    for (const [line, { time }] of this.lines(site, stretch)) {
      times.set(line.function, (times.get(line.function) ?? 0) + time);
    }
    const functions = [...times].map(([name, time]) => ({ name, share: time / (stretch.to - stretch.from) }));
    return functions.find(({ share }) => share > 0.5);
  }

  /** The line of a site in which one stretch has most time beyond another's, unless the samples are too few to tell. */
  slowerLine(site, late, waiting) {
    const others = this.lines(site, waiting);
    let [best, most] = [null, 0];
    for (const [line, { time, count }] of this.lines(site, late)) {
      const other = others.get(line) ?? { time: 0, count: 0 };
      const [excess, error] = [time - other.time, this.usualWeight * Math.sqrt(count + other.count)];
      if (excess > Math.max(most, SIGNIFICANT * error)) [best, most] = [line, excess];
    }
    return best;
  }
}
