// How much of each column of pixels each ink covers. Nothing is sampled, so a picture is true at any zoom.

import { INKS } from "inks.js";
import { LEFT } from "strip.js";
import { channels } from "theme.js";

const scratch = document.createElement("canvas");

/** Stores the difference between adjacent columns, so that adding an interval costs the same whatever its length. */
export class Cover {
  constructor(strip, inks = INKS) {
    Object.assign(this, { strip, inks, stride: strip.width + 2, from: strip.span.from, scale: 1 / strip.timePerPixel });
    this.steps = new Float32Array(inks.length * this.stride);
    this.isUsed = new Uint8Array(inks.length);
  }

  add(ink, start, end, weight) {
    const { steps, stride } = this;
    const left = Math.max((start - this.from) * this.scale, 0);
    const right = Math.min((end - this.from) * this.scale, stride - 2);
    if (right <= left) return;
    const i = left | 0;
    const j = right | 0;
    const row = ink * stride;
    this.isUsed[ink] = 1;
    if (i === j) {
      steps[row + i] += weight * (right - left);
      steps[row + i + 1] -= weight * (right - left);
    } else {
      steps[row + i] += weight * (i + 1 - left);
      steps[row + i + 1] += weight * (left - i);
      steps[row + j] -= weight * (j + 1 - right);
      steps[row + j + 1] -= weight * (right - j);
    }
  }

  /** A thread other than the main one is idle outside its spans, and is left blank there. */
  addTrack(run, track, inkNumbers, weight) {
    const { site, end, length } = run.pieces;
    const [first, stop] = run.between(track, this.from, this.strip.span.to);
    const { isMain } = track;
    for (let i = first; i < stop; i++) {
      if (isMain || site[i]) this.add(inkNumbers[site[i]], end[i] - length[i], end[i], weight);
    }
  }

  addCover({ steps, isUsed }, weight) {
    isUsed.forEach((isPresent, ink) => {
      this.isUsed[ink] |= isPresent;
      for (let i = ink * this.stride; isPresent && i < (ink + 1) * this.stride; i++) this.steps[i] += weight * steps[i];
    });
  }

  /** For each ink, its share of the column at a strip's `x`. */
  shares(x) {
    const columns = Math.min(Math.floor(x - LEFT) + 1, this.stride);
    const sum = (first) => this.steps.subarray(first, first + columns).reduce((a, b) => a + b, 0);
    return this.inks.map((_, ink) => sum(ink * this.stride));
  }

  /** Each column is a stack of its inks, from the bottom up. */
  paint(pixels, top, height, background = "well") {
    const { steps, stride } = this;
    const used = this.inks.map((_, ink) => ink).filter((ink) => this.isUsed[ink]);
    const colours = Float64Array.from([...used.map((ink) => this.inks[ink]), background].flatMap(channels));
    const shares = new Float64Array(used.length + 1).fill(Infinity, -1);
    const words = new Uint32Array(pixels.data.buffer);
    const { width } = pixels;
    for (let x = 0; x < width; x++) {
      for (let k = 0; k < used.length; k++) shares[k] += steps[used[k] * stride + x];
      for (let y = top + height - 1, k = 0, left = shares[0] * height; y >= top;) {
        let red = 0.5;
        let green = 0.5;
        let blue = 0.5;
        while (left <= 0) left = shares[++k] * height;
        const rows = left < 1 ? 1 : Math.min(Math.floor(left), y - top + 1); // Those of one ink are mixed once.
        for (let room = 1; room > 0;) {
          while (left <= 0) left = shares[++k] * height;
          const part = left < room ? left : room;
          red += part * colours[3 * k];
          green += part * colours[3 * k + 1];
          blue += part * colours[3 * k + 2];
          room -= part;
          left -= part * rows;
        }
        const word = red | (green << 8) | (blue << 16) | (255 << 24);
        for (const last = y - rows; y > last; y--) words[y * width + x] = word;
      }
    }
  }
}

/** Show on a strip what `paint` puts into its pixels. */
export function painted(strip, paint) {
  const pixels = new ImageData(strip.width, strip.height);
  paint(pixels);
  Object.assign(scratch, { width: strip.width, height: strip.height }).getContext("2d").putImageData(pixels, 0, 0);
  strip.pen.drawImage(scratch, LEFT, 0);
}
