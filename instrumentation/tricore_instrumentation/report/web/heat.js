// A heat map of who sent how much to whom.

import { html } from "dom.js";
import { amount, capital, count, counted, ranks } from "format.js";
import { cleared, write } from "strip.js";
import { channels, colour } from "theme.js";
import { tooltip } from "tooltip.js";

const MOST_CELLS = 64;
const [LEFT, TOP, RIGHT, SIDE] = [58, 40, 92, 384];

/** Sums of bytes and messages among some ranks. Cells hold blocks of `size` ranks. */
export class Traffic {
  constructor(firstRank, lastRank) {
    Object.assign(this, { firstRank, lastRank });
    this.size = 2 ** Math.max(0, Math.ceil(Math.log2((lastRank - firstRank + 1) / MOST_CELLS)));
    this.cells = this.#cell(lastRank) + 1;
    [this.bytes, this.count] = [0, 0].map(() => new Float64Array(this.cells ** 2));
  }

  #cell(rank) {
    return Math.floor((rank - this.firstRank) / this.size);
  }

  add(sender, receiver, bytes, count) {
    const k = this.#cell(sender) * this.cells + this.#cell(receiver);
    this.bytes[k] += bytes;
    this.count[k] += count;
  }

  /** The first and last rank of a row or column. */
  block(k) {
    return [this.firstRank + k * this.size, Math.min(this.firstRank + (k + 1) * this.size - 1, this.lastRank)];
  }

  total(measure) {
    return this[measure].reduce((a, b) => a + b, 0);
  }
}

/** The colour of a cell. The smallest amount above zero is still clearly darker than zero. */
function shade(share) {
  const [from, to, part] = [channels("well"), channels("accent"), share && 0.18 + 0.82 * share];
  return `rgb(${from.map((value, k) => value + part * (to[k] - value))})`;
}

function draw(canvas, found, measure, side) {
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
    const rank = String(found.firstRank + k * size);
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

/** A click on a cell that holds several ranks gives `zoom` the first and last of them. */
export function heatMap(zoom) {
  const canvas = html("canvas", { class: "heat", role: "img", "aria-label": "Messages by sender and receiver" });
  let found, side;
  const cellAt = (x, y) => {
    const places = [y - TOP, x - LEFT].map((at) => Math.floor((at * found.cells) / side));
    const isInside = places.every((k) => k >= 0 && k < found.cells);
    return isInside ? [places[0] * found.cells + places[1], ...places.map((k) => found.block(k))] : [];
  };
  tooltip(canvas, (x, y) => {
    const [k, senders, receivers] = cellAt(x, y);
    return (
      senders && [
        `${capital(ranks(...senders))} to ${ranks(...receivers)}`,
        `${found.total("count") ? `${counted(found.count[k], "message")}, ` : ""}${amount(found.bytes[k], "B")}`,
      ]
    );
  });
  canvas.onclick = (event) => {
    const ends = cellAt(event.offsetX, event.offsetY).slice(1).flat();
    if (ends.length && found.size > 1) zoom(Math.min(...ends), Math.max(...ends));
  };
  /** `measure` is "bytes" or "count", and `room` the width that the picture may take. */
  const show = (traffic, measure, room) => {
    [found, side] = [traffic, Math.max(64, Math.min(SIDE, 150 * traffic.cells, room - LEFT - RIGHT))];
    draw(canvas, found, measure, side);
  };
  return { canvas, show };
}
