// Who sends how much to whom, in several runs and profiles.

import { filtersOf } from "address.js";
import { boxPlot } from "boxplot.js";
import { compared } from "comparison.js";
import { heading, html, link, note, section, select } from "dom.js";
import { amount, counted } from "format.js";
import { heatMap, Traffic } from "heat.js";
import { binary, powersOfTwo } from "scales.js";
import { classed, drawn, entryLink, verdict } from "widgets.js";

const MEASURES = [
  ["bytes", "bytes"],
  ["count", "messages"],
];
const inBytes = (value) => amount(value, "B");

export const hasTraffic = (messages) => messages?.bytes.some((sent) => sent.some(Boolean));

/** `bytes` and `count` are [sender][receiver]. A click on a block of ranks zooms into it. */
export function matrixCard(title, { bytes, count }, hasCollectives) {
  const whole = [0, bytes.length - 1];
  let [measure, [first, last]] = ["bytes", whole];
  const zoom = (...ends) => (([first, last] = ends), redraw());
  const [map, total, back] = [heatMap(zoom), note(), link("All ranks", () => zoom(...whole))];
  const redraw = () => {
    const found = new Traffic(first, last);
    for (let from = first; from <= last; from++) {
      for (let to = first; to <= last; to++) found.add(from, to, bytes[from][to], count[from][to]);
    }
    map.show(found, measure, card.clientWidth - 40);
    const sums = `${counted(found.total("count"), "message")}, ${inBytes(found.total("bytes"))}`;
    total.textContent = `${sums}, ${hasCollectives ? "with" : "without"} collectives`;
    back.hidden = last - first === whole[1];
  };
  const choice = select("Measure", MEASURES, (value) => ((measure = value), redraw()));
  const card = html("section", { class: "matrix" }, heading(title, note(), back, choice), map.canvas, total);
  return drawn(card, redraw);
}

function draw({ sentences, rows }) {
  const boxes = (key) => rows.filter((row) => row[key]).map((row) => [row.label, row[key]]);
  const card = (id, title, hint, options) =>
    boxes(id).length > 0 &&
    section(id, heading(title, note(hint)), boxPlot(title, boxes(id), { width: 580, ...options }));
  const widened = (end) => [end / 2, end * 2];
  const padded = (ends, stretch) => powersOfTwo(ends.flatMap(widened), stretch);
  const sent = card("sent", "Bytes that a rank sends", "To other ranks.", { words: inBytes, noun: ["rank", "ranks"] });
  const options = { words: binary, noun: ["message", "messages"], fit: padded };
  const sizes = card("sizes", "Message sizes", "Rounded up to a power of two.", options);
  const maps = rows.map((row) => matrixCard(entryLink(row), row, row.with_collectives));
  return [verdict(sentences), classed("pair", [sent, sizes]), classed("maps", maps)];
}

export const communication = (params) => compared("traffic", filtersOf(params), draw);
