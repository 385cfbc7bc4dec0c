// The flame graph of the samples in view, with the outermost function on top. Its boxes are buttons.

import { button, fill, heading, html, link, note, section, select, swatch } from "dom.js";
import { rankField } from "field.js";
import { counted, duration, percent, ranks } from "format.js";
import { fitted } from "strip.js";
import { font, textOn } from "theme.js";
import { hideTooltip, tooltip } from "tooltip.js";

const [PITCH, LEAST_WIDTH, NAMED_WIDTH, PADDING] = [22, 3, 44, 5];
const [MOST_LINES, FEW_SAMPLES] = [3, 30];
/** A line with a smaller share is too narrow to be pointed out, so the graph zooms to its function. */
const LEGIBLE = 0.05;
const LEGEND = {
  own: "the program's own code",
  library: "libraries",
  kernel: "kernels",
  packing: "packing",
  copy: "copies",
  io: "files",
  setup: "set-up",
  mpi: "MPI and waiting",
};
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

function tracksOf(view) {
  const tracks = view.flame.isOneRank ? view.run.byRank[view.track.rank] : view.run.tracks;
  return tracks.filter((track) => view.run.samples.has(track) && (view.flame.isOneRank || view.hasRank(track.rank)));
}

/**
 * Words that lead to a line in the flame graph, or plain words if no sample has it. With a `rank`, it is shown on that
 * rank alone, and with `from` and `to`, in that stretch of time.
 */
export function lineLink(view, words, source, { rank, ...stretch } = {}) {
  const { samples, byRank } = view.run;
  if (!samples?.ownLines.has(source)) return words;
  const reveal = () => {
    const [gesture, track] = [{}, byRank[rank]?.[0]];
    const ranksShown = track ? { track } : { firstRank: 0, lastRank: view.run.ranks - 1 };
    view.go({ ...stretch, ...ranksShown, flame: { isOneRank: Boolean(track), source } }, gesture);
    const { times } = samples.sum(tracksOf(view), view.from, view.to);
    const boxes = samples.boxes.filter((box) => box.line?.source === source);
    const best = boxes.reduce((a, b) => (times[b.number] > times[a.number] ? b : a));
    const isNarrow = times[best.number] > 0 && times[best.number] < LEGIBLE * times[0];
    view.go({ flame: { ...view.flame, root: isNarrow ? best.parent : null } }, gesture);
    view.redraw();
    document.getElementById("flames").scrollIntoView();
    document.querySelector(`#flames [data-box="${best.number}"]`)?.focus();
  };
  return button(words, reveal, { class: "link source", title: "Show this line in the flame graph" });
}

class FlameGraph {
  graph = html("div", { class: "flames", role: "group", "aria-label": "Flame graph. Arrow keys move, Enter zooms." });
  legend = html("ul", { class: "legend" });
  details = html("p", { id: "flame-details", class: "note" });
  hint = note();
  /** For each depth, the boxes that are drawn, each with its `left`, `width` and `element`. */
  rows = [];

  constructor(run, view) {
    Object.assign(this, { view, samples: run.samples });
    this.graph.addEventListener("keydown", (event) => this.press(event));
    view.onPause(() => this.update());
  }

  zoom(box) {
    const root = box.parent && box;
    if (root !== (this.view.flame.root ?? null)) this.view.go({ flame: { ...this.view.flame, root } });
  }

  update() {
    const { view, samples, graph } = this;
    const focused = this.rows.flat().find(({ element }) => element === document.activeElement)?.box;
    this.tracks = tracksOf(view);
    const { times, count } = Object.assign(this, samples.sum(this.tracks, view.from, view.to));
    const root = times[view.flame.root?.number] > 0 ? view.flame.root : samples.root;
    const above = [];
    for (let box = root.parent; box; box = box.parent) above.unshift(box);
    ruler.font = font();
    this.rows = [];
    if (count) {
      const width = graph.clientWidth;
      above.forEach((box, depth) => this.add(box, depth, 0, width).classList.add("above"));
      this.place(root, above.length, 0, width / times[root.number]);
    }
    const drawn = this.rows.flat();
    const elements = drawn.map(({ element }) => element);
    fill(graph, html("div", { style: `height: ${this.rows.length * PITCH}px` }, elements));
    this.details.textContent = "";
    const entry = (drawn.find(({ box }) => box === focused) ?? drawn.find(({ box }) => box === root))?.element;
    if (entry) entry.tabIndex = 0;
    if (focused) entry?.focus({ preventScroll: true });
    this.explain(root);
  }

  explain(root) {
    const { view, times, count, tracks } = this;
    const whose = tracks.length > 1 ? "The mean rank's time in view" : "The time in view";
    const few = count < FEW_SAMPLES ? ", which are too few to trust" : "";
    const said = count ? `${whose}, from ${counted(count, "sample")}${few}. ` : "No sample is in view.";
    const out = link("Show all functions", () => this.zoom(this.samples.root));
    fill(this.hint, said, count > 0 && (root.parent ? out : "Click a box to zoom to it."));
    const shares = {};
    for (const box of this.samples.boxes.filter((leaf) => !leaf.children.length && times[leaf.number])) {
      const ink = box.ink === "own-line" ? "own" : box.ink;
      shares[ink] = (shares[ink] ?? 0) + times[box.number] / times[0];
    }
    const item = (ink) => html("li", {}, swatch(ink), LEGEND[ink], " ", html("b", {}, percent(shares[ink])));
    const inks = Object.keys(LEGEND).filter((ink) => shares[ink]);
    fill(this.legend, inks.map(item), view.flame.source && html("li", {}, swatch("card", "lit"), view.flame.source));
  }

  /** A box and all under it, the longest on the left. A library's lines are left to its description. */
  place(box, depth, left, scale) {
    const { times } = this;
    this.add(box, depth, left, times[box.number] * scale);
    // Imports are short and deep, and would make the graph tall with boxes too narrow for their names.
    if (box.ink === "library" && times[box.number] * scale < NAMED_WIDTH) return;
    const isDrawn = (child) => times[child.number] * scale >= LEAST_WIDTH && !(child.isLine && !child.line.isOwn);
    for (const child of box.children.filter(isDrawn).sort((a, b) => times[b.number] - times[a.number])) {
      this.place(child, depth + 1, left, scale);
      left += times[child.number] * scale;
    }
  }

  nameOf(box) {
    return box.parent ? box.name : ranks(this.tracks[0].rank, this.tracks.at(-1).rank);
  }

  add(box, depth, left, width) {
    const [name, time] = [this.nameOf(box), duration(this.times[box.number])];
    const room = width - 2 * PADDING - 1;
    const label = ruler.measureText(`${name}, ${time}`).width <= room ? `${name}, ${time}` : fitted(ruler, name, room);
    const place = `top: ${depth * PITCH}px; left: ${left}px; width: ${width - 1}px`;
    const element = button(label, () => (hideTooltip(), this.zoom(box)), {
      class: box.line && box.line.source === this.view.flame.source && "lit",
      style: `${place}; background: var(--${box.ink}); color: ${textOn(box.ink)}`,
      tabindex: -1,
      "data-box": box.number,
      "aria-label": `${name}, ${time}`,
      "aria-describedby": "flame-details",
      onfocus: () => (this.details.textContent = describe().filter(Boolean).join(" · ")),
    });
    let lines;
    const describe = () => (lines ??= this.describe(box));
    tooltip(element, describe);
    (this.rows[depth] ??= []).push({ box, left, width, element });
    return element;
  }

  describe(box) {
    const { view, times, tracks } = this;
    const time = times[box.number];
    const lines = new Map();
    for (const { line, number } of box.isFunction ? box.children : []) {
      if (times[number]) lines.set(line.source, (lines.get(line.source) ?? 0) + times[number]);
    }
    const costliest = [...lines].sort((a, b) => b[1] - a[1]).slice(0, MOST_LINES);
    const slowest = tracks.length > 1 && this.samples.slowest(box, tracks, view.from, view.to);
    return [
      box.isLine ? `${box.line.source}, in ${box.line.function}` : this.nameOf(box),
      `${duration(time)}, ${percent(time / times[0])} of the sampled time`,
      slowest && `Most on rank ${slowest.rank}: ${duration(slowest.time)}`,
      ...costliest.map(([source, spent]) => `${source}: ${duration(spent)}`),
      box.line && !box.isLine && `Called at ${box.line.source}`,
    ];
  }

  press(event) {
    const depth = this.rows.findIndex((row) => row.some(({ element }) => element === event.target));
    if (depth < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    const row = this.rows[depth];
    const place = row.findIndex(({ element }) => element === event.target);
    const moves = {
      ArrowLeft: row[place - 1],
      ArrowRight: row[place + 1],
      ArrowUp: this.rows[depth - 1]?.find(({ box }) => box === row[place].box.parent),
      ArrowDown: this.rows[depth + 1]?.find(({ box }) => box.parent === row[place].box),
    };
    if (event.key === "Escape") this.view.go({ flame: { isOneRank: this.view.flame.isOneRank } });
    else if (!(event.key in moves)) return;
    event.preventDefault();
    event.stopPropagation();
    const next = moves[event.key]?.element;
    if (!next) return;
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  }
}

export function flames(run, view) {
  if (!run.samples) return null;
  const { graph, legend, details, hint } = new FlameGraph(run, view);
  const options = [
    ["all", "all ranks in view"],
    ["one", "one rank"],
  ];
  const choice = select("Ranks", options, (which) => view.go({ flame: { ...view.flame, isOneRank: which === "one" } }));
  const rank = rankField(view, "flame-rank");
  view.onFrame(() => ([choice.value, rank.hidden] = view.flame.isOneRank ? ["one", false] : ["all", true]));
  return section("flames", heading("Flame graph", hint, run.ranks > 1 && [choice, rank]), graph, legend, details);
}
