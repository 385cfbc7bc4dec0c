// Who sent how much to whom, in view.

import { heading, html, note, section, select } from "dom.js";
import { amount, capital, count, counted, ranks } from "format.js";
import { cleared, write } from "strip.js";
import { channels, colour } from "theme.js";
import { tooltip } from "tooltip.js";

const MOST_CELLS = 64;
const [LEFT, TOP, RIGHT, SIDE] = [58, 40, 92, 384];

/** Cells hold blocks of `size` ranks. A message counts when its send begins. */
function sums({ messages }, view) {
  const size = 2 ** Math.max(0, Math.ceil(Math.log2((view.lastRank - view.firstRank + 1) / MOST_CELLS)));
  const cell = (rank) => Math.floor((rank - view.firstRank) / size);
  const cells = cell(view.lastRank) + 1;
  const found = { size, cells, bytes: new Float64Array(cells * cells), count: new Float64Array(cells * cells) };
  const { start, sender, receiver } = messages;
  for (let i = 0; i < start.length && start[i] <= view.to; i++) {
    if (start[i] < view.from || !view.hasRank(sender[i]) || !view.hasRank(receiver[i])) continue;
    for (const key of ["bytes", "count"]) found[key][cell(sender[i]) * cells + cell(receiver[i])] += messages[key][i];
  }
  return found;
}

/** The least that is not nothing is still plainly darker than nothing. */
function shade(share) {
  const [from, to, part] = [channels("well"), channels("accent"), share && 0.18 + 0.82 * share];
  return `rgb(${from.map((value, k) => value + part * (to[k] - value))})`;
}

function draw(canvas, view, found, measure, side) {
  const { cells, size } = found;
  const [pen, pitch, values] = [cleared(canvas, LEFT + side + RIGHT, TOP + side), side / cells, found[measure]];
  const most = values.reduce((a, b) => Math.max(a, b), 0);
  const words = (value) => (measure === "bytes" ? amount(value, "B") : count(value));
  canvas.style.width = `${LEFT + side + RIGHT}px`;
  values.forEach((value, k) => {
    const [x, y, gap] = [LEFT + (k % cells) * pitch, TOP + Math.floor(k / cells) * pitch, pitch > 12 ? 2 : 0];
    pen.fillStyle = shade(value / (most || 1));
    pen.fillRect(Math.round(x), Math.round(y), Math.ceil(pitch) - gap, Math.ceil(pitch) - gap);
    const fill = colour(value > 0.6 * most ? "card" : "text");
    if (value && pitch > 56) write(pen, words(value), x + pitch / 2, y + pitch / 2, { align: "center", fill });
  });
  for (let k = 0; k < cells; k += 2 ** Math.max(0, Math.ceil(Math.log2(34 / pitch)))) {
    const rank = String(view.firstRank + k * size);
    write(pen, rank, LEFT + (k + 0.5) * pitch, TOP - 9, { align: "center" });
    write(pen, rank, LEFT - 7, TOP + (k + 0.5) * pitch, { align: "right" });
  }
  for (let y = 0; most && y < side / 2; y++) {
    pen.fillStyle = shade(1 - y / (side / 2));
    pen.fillRect(LEFT + side + 14, TOP + y, 10, 1);
  }
  if (most) write(pen, words(most), LEFT + side + 30, TOP + 6);
  if (most) write(pen, "0", LEFT + side + 30, TOP + side / 2 - 6);
  write(pen, "receiver", LEFT + side / 2, 8, { align: "center" });
  pen.rotate(-Math.PI / 2);
  write(pen, "sender", -TOP - side / 2, 8, { align: "center" });
}

export function matrix(run, view) {
  const [canvas, total] = [html("canvas", { role: "img", "aria-label": "Messages by sender and receiver" }), note()];
  let [measure, found, side] = ["bytes", null, SIDE];
  const update = () => {
    found = sums(run, view);
    side = Math.max(64, Math.min(SIDE, 150 * found.cells, card.clientWidth - 40 - LEFT - RIGHT));
    draw(canvas, view, found, measure, side);
    const [number, bytes] = [found.count, found.bytes].map((values) => values.reduce((a, b) => a + b, 0));
    total.textContent = `${counted(number, "message")} in view, ${amount(bytes, "B")}${found.size > 1 ? `, in blocks of ${found.size} ranks` : ""}`;
  };
  const cellAt = (x, y) => {
    const places = [y - TOP, x - LEFT].map((at) => Math.floor((at * found.cells) / side));
    const block = (k) => [
      view.firstRank + k * found.size,
      Math.min(view.firstRank + (k + 1) * found.size - 1, view.lastRank),
    ];
    return (
      places.every((k) => k >= 0 && k < found.cells) && [places[0] * found.cells + places[1], ...places.map(block)]
    );
  };
  tooltip(canvas, (x, y) => {
    const [k, senders, receivers] = cellAt(x, y) || [];
    return (
      senders && [
        `${capital(ranks(...senders))} to ${ranks(...receivers)}`,
        `${counted(found.count[k], "message")}, ${amount(found.bytes[k], "B")}`,
      ]
    );
  });
  canvas.onclick = (event) => {
    const [, ...blocks] = cellAt(event.offsetX, event.offsetY) || [];
    if (blocks.length && found.size > 1)
      view.go({ firstRank: Math.min(...blocks.flat()), lastRank: Math.max(...blocks.flat()) });
  };
  view.onPause(update);
  const choice = select(
    "Measure",
    [
      ["bytes", "bytes"],
      ["count", "messages"],
    ],
    (value) => ((measure = value), update()),
  );
  const card = section("matrix", heading("Communication", total, choice), canvas);
  return card;
}
