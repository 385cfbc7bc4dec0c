// The one tooltip, which follows the pointer.

import { each, fill } from "dom.js";

const box = document.getElementById("tooltip");
const GAP = 14;

export const hideTooltip = () => (box.hidden = true);

/** `describe` gives the lines for a point of the element, or nothing. */
export function tooltip(element, describe) {
  element.addEventListener("pointerleave", hideTooltip);
  element.addEventListener("pointermove", (event) => {
    const { left, top } = element.getBoundingClientRect();
    const lines = event.buttons ? null : describe(event.clientX - left, event.clientY - top);
    box.hidden = !lines;
    if (!lines) return;
    fill(box, each("div", lines.filter(Boolean)));
    const beside = (at, size, room) => Math.max(0, at + GAP + size < room ? at + GAP : at - GAP - size);
    box.style.left = `${beside(event.clientX, box.offsetWidth, document.documentElement.clientWidth)}px`;
    box.style.top = `${beside(event.clientY, box.offsetHeight, innerHeight)}px`;
  });
}

addEventListener("scroll", hideTooltip);
