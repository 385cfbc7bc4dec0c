// The tree of clusters, with a cut-off that can be dragged. Leaves are rows, and distance grows to the right.

import { address } from "address.js";
import { fill, svg } from "dom.js";
import { abridged, rounded } from "format.js";
import { formatterFor } from "metrics.js";
import { CLASSES, mixLines, mixOf } from "mix.js";
import { line, picture, scale, text } from "plot.js";
import { linear } from "scales.js";
import { tooltip } from "tooltip.js";
import { seriesInk } from "widgets.js";

const [WIDTH, TOP, PITCH, LETTER, MIX] = [1200, 50, 24, 7.2, 130];
const [MAX_LETTERS, MAX_VALUES] = [44, 12];

const rowAt = (k) => TOP + (k + 0.5) * PITCH;

/** Leaves and then merges, each with its height on the page, and the first and last leaf under it. */
function nodesOf({ leaves, merges }) {
  const nodes = leaves.map((_, k) => ({ distance: 0, y: rowAt(k), first: k, last: k, children: [] }));
  for (const [first, second, distance] of merges) {
    const [a, b] = [nodes[first], nodes[second]];
    nodes.push({ distance, y: (a.y + b.y) / 2, first: a.first, last: b.last, children: [a, b] });
  }
  return nodes;
}

const below = (node, cut) => (node.distance <= cut ? [node] : node.children.flatMap((child) => below(child, cut)));

function leafRow(leaf, k, { metrics, like }, left, hasMix) {
  const values = Object.fromEntries(metrics.map((name, n) => [name, leaf.values[n]]));
  const mix = hasMix && mixOf({ metrics: values });
  const others = metrics.filter((name) => !mix || !name.startsWith("mix.")).slice(0, MAX_VALUES);
  let at = left - MIX - 8;
  const part = ([name, ink]) => {
    const width = (MIX * mix[name]) / 100;
    return svg("rect", { x: (at += width) - width, y: rowAt(k) - 6, width, height: 12, fill: `var(--${ink})` });
  };
  const words = `${leaf.is_benchmark ? "★ " : ""}${abridged(leaf.label, MAX_LETTERS)}`;
  const name = text(words, 10, rowAt(k) + 4, "start", { class: leaf.id === like ? "subject" : "name" });
  const made = svg("a", { href: address("entry", { id: leaf.id }), class: "leaf" }, name, mix && CLASSES.map(part));
  const lines = others.map((metric) => `${metric}: ${formatterFor(metric)(values[metric])}`);
  tooltip(made, () => [leaf.label, ...(mix ? mixLines(mix) : []), ...lines]);
  return made;
}

/** A drag calls `moved` with the new cut-off. The result's `cutAt` draws one, and returns each cluster's leaves. */
export function dendrogram(found, moved) {
  const [nodes, hasMix] = [nodesOf(found), CLASSES.every(([name]) => found.metrics.includes(`mix.${name}`))];
  const letters = Math.min(MAX_LETTERS, Math.max(...found.leaves.map((leaf) => leaf.label.length))) + 2;
  const left = 28 + LETTER * letters + (hasMix ? MIX : 0);
  const [bottom, root] = [TOP + found.leaves.length * PITCH, nodes.at(-1)];
  const most = 1.06 * root.distance || 1;
  const ticks = linear([most], [0, 1]).ticks.filter((tick) => tick <= most);
  const x = scale([0, most], [left, WIDTH - 24], ticks);
  const [bands, branches, marker] = [svg("g"), svg("g"), svg("g", { "pointer-events": "none" })];

  const grip = svg("rect", { class: "grip", x: left - 6, width: WIDTH - left, height: bottom });
  const drag = (event) => {
    const place = new DOMPoint(event.clientX, event.clientY).matrixTransform(grip.getScreenCTM().inverse());
    moved(most * Math.max(0, Math.min(1, (place.x - x.from) / (x.to - x.from))));
  };
  grip.onpointerdown = (event) => (grip.setPointerCapture(event.pointerId), drag(event));
  grip.onpointermove = (event) => grip.hasPointerCapture(event.pointerId) && drag(event);

  const cutAt = (cut) => {
    const clusters = below(root, cut);
    const inkOf = (node) => `var(--${seriesInk(clusters.findIndex((top) => top.last >= node.first))})`;
    const band = (top) => {
      const size = { y: TOP + top.first * PITCH + 1, width: at, height: (top.last - top.first + 1) * PITCH - 2, rx: 4 };
      return svg("rect", { class: "cluster", ...size, fill: inkOf(top), opacity: 0.14 });
    };
    const at = x(Math.min(cut, most));
    const elbow = (node, child) => {
      const [from, corner] = [`M${x(child.distance)},${child.y}`, `H${x(node.distance)}V${node.y}`];
      const stroke = (d, ink) => svg("path", { class: "curve", d, stroke: ink });
      if (node.distance <= cut) return stroke(from + corner, inkOf(child));
      return [stroke(from + corner, "var(--other)"), child.distance <= cut && stroke(`${from}H${at}`, inkOf(child))];
    };
    fill(bands, clusters.map(band));
    const elbows = nodes.map((node) => node.children.map((child) => elbow(node, child)));
    fill(branches, elbows);
    fill(marker, line("cut", at, TOP - 8, at, bottom), svg("circle", { class: "handle", cx: at, cy: TOP - 8, r: 7 }));
    return clusters.map((top) => found.leaves.slice(top.first, top.last + 1));
  };

  const axis = x.ticks.map((tick) => [
    line("grid", x(tick), TOP - 14, x(tick), bottom),
    text(rounded(tick), x(tick), TOP - 20),
  ]);
  const title = text(`distance, in ${found.unit}`, (x.from + x.to) / 2, 11);
  const leaves = found.leaves.map((leaf, k) => leafRow(leaf, k, found, left, hasMix));
  const layers = [title, axis, bands, branches, leaves, grip, marker];
  const element = picture("Dendrogram", { width: WIDTH, height: bottom + 4 }, layers);
  element.role = "group";
  return { element, most, cutAt };
}
