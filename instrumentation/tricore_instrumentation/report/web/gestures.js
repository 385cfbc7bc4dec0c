// Zoom and pan with the mouse and the keys. The plain wheel is left to scroll the page.

import { html } from "dom.js";
import { tooltip } from "tooltip.js";

const LEAST_DRAG = 4;
/** After so many milliseconds of rest, the wheel begins a new step for Back to undo. */
const WHEEL_REST = 500;
let burst = { last: -Infinity };
let heldKey = {};

function drag(strip, view, down, click) {
  const { left, top } = strip.element.getBoundingClientRect();
  const [x, from, length] = [down.clientX - left, view.from, view.length];
  const band = html("div", { class: "band" });
  const stretch = (event) => [x, event.clientX - left].map((edge) => strip.time(edge)).sort((a, b) => a - b);
  const isPan = down.shiftKey && strip.span === view;
  const listening = new AbortController();
  const on = (name, listener) => addEventListener(name, listener, { signal: listening.signal });
  const finish = () => (listening.abort(), band.remove());
  let hasMoved = false;

  on("pointermove", (event) => {
    hasMoved ||= Math.abs(event.clientX - down.clientX) >= LEAST_DRAG;
    if (hasMoved && isPan) {
      const start = from - (event.clientX - down.clientX) * strip.timePerPixel;
      view.go({ from: start, to: start + length }, down);
    } else if (hasMoved) {
      const [lo, hi] = stretch(event).map((time) => strip.x(time));
      band.style.cssText = `left: ${lo}px; width: ${hi - lo}px`;
      strip.element.append(band);
    }
  });
  on("pointercancel", finish);
  on("pointerup", (event) => {
    finish();
    const [start, end] = stretch(event);
    if (!hasMoved) click?.(x, down.clientY - top);
    else if (!isPan && end > start) view.go({ from: start, to: end });
  });
}

function wheel(strip, view, event) {
  const scale = event.deltaMode ? 16 : 1;
  if (event.timeStamp - burst.last > WHEEL_REST) burst = {};
  burst.last = event.timeStamp;
  if (event.ctrlKey || event.metaKey) {
    const x = event.clientX - strip.element.getBoundingClientRect().left;
    const turn = Math.min(Math.max(event.deltaY * scale, -40), 40);
    view.zoom(Math.exp(turn / 120), burst, strip.span === view ? strip.time(x) : undefined);
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    view.pan(((event.deltaX || event.deltaY) * scale * view.length) / strip.width, burst);
  } else return;
  event.preventDefault();
}

/** `describe` and `click` are given a point of the strip. */
export function interact(strip, view, { describe, click } = {}) {
  const { element } = strip;
  if (describe) tooltip(element, describe);
  if (!view.run.has_timeline) return;
  element.addEventListener("pointerdown", (event) => event.button === 0 && drag(strip, view, event, click));
  element.addEventListener("wheel", (event) => wheel(strip, view, event), { passive: false });
}

export function press(view, event) {
  if (!event.repeat) heldKey = {};
  const action = {
    "+": () => view.zoom(0.5, heldKey),
    "=": () => view.zoom(0.5, heldKey),
    "-": () => view.zoom(2, heldKey),
    ArrowLeft: () => view.pan(-view.length / 5, heldKey),
    ArrowRight: () => view.pan(view.length / 5, heldKey),
    Backspace: () => view.back(),
    Escape: () => view.set({ chain: null, marked: null }),
    0: () => view.reset(),
  }[event.key];
  const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=number], select");
  if (!action || isTaken || !view.run.has_timeline) return;
  event.preventDefault();
  action();
}
