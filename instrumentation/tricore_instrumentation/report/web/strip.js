// A canvas on the time axis. All strips have the same margins, so that they line up.

import { html } from "dom.js";
import { abridged, roundStep } from "format.js";
import { colour, font } from "theme.js";

export const LEFT = 132;

/** Clear a canvas, give it a size in CSS pixels, and return its pen. */
export function cleared(canvas, width, height) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: font(), textBaseline: "middle", imageSmoothingEnabled: false });
}

/** Text that is no wider than `room` in a pen's font. It loses its middle, and is empty if too little would be left. */
export function fitted(pen, text, room) {
  let shown = text;
  for (let letters = Math.min(text.length, Math.floor(room / 4)); pen.measureText(shown).width > room;) {
    if (--letters < 2) return "";
    shown = abridged(text, letters);
  }
  return shown;
}

export function write(pen, text, x, y, { align = "left", fill = colour("soft"), room = Infinity, weight } = {}) {
  Object.assign(pen, { textAlign: align, fillStyle: fill, font: font(weight) });
  pen.fillText(fitted(pen, text, room), x, y);
}

export class Strip {
  /** `span` has the `from` and `to` that are shown. */
  constructor(span, label) {
    this.span = span;
    this.canvas = html("canvas", { role: "img", "aria-label": label });
    this.element = html("div", { class: "strip" }, this.canvas);
  }

  /** Start a new picture. */
  begin(height) {
    this.width = Math.max(this.element.clientWidth - LEFT, 1);
    this.height = height;
    return (this.pen = cleared(this.canvas, LEFT + this.width, height));
  }

  get timePerPixel() {
    return (this.span.to - this.span.from) / this.width;
  }

  x(time) {
    return LEFT + (time - this.span.from) / this.timePerPixel;
  }

  /** Left and width of a stretch of time, as far as it is near the strip: canvases lose precision far outside. */
  box(start, end) {
    const [left, right] = [start, end].map((time) => Math.min(Math.max(this.x(time), LEFT - 9), LEFT + this.width + 9));
    return [left, right - left];
  }

  time(x) {
    return this.span.from + Math.min(Math.max(x - LEFT, 0), this.width) * this.timePerPixel;
  }

  label(text, y, options) {
    const inside = Math.max(6, Math.min(y, this.height - 6));
    write(this.pen, text, LEFT - 10, inside, { align: "right", room: LEFT - 12, ...options });
  }

  /** What is drawn after this stays out of the margin. */
  clip() {
    this.pen.beginPath();
    this.pen.rect(LEFT, 0, this.width, this.height);
    this.pen.clip();
  }

  ticks() {
    const step = Math.max(1, roundStep(110 * this.timePerPixel));
    const times = [];
    for (let k = Math.ceil(this.span.from / step); k * step <= this.span.to; k++) times.push(k * step);
    return { step, times };
  }

  grid() {
    this.pen.fillStyle = colour("line");
    for (const time of this.ticks().times) this.pen.fillRect(Math.floor(this.x(time)), 0, 1, this.height);
  }
}
