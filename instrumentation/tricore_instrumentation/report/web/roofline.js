// Each kernel's rate against its intensity, under the machine's roofs.

import { heading, note, row, section, svg, swatch, table } from "dom.js";
import { abridged, percent, rounded, seconds } from "format.js";
import { axes, decades, FRAME, picture, text } from "plot.js";
import { tooltip } from "tooltip.js";

const [MOST_KERNELS, LABEL] = [10, 90];

function roofs(x, y, peak, bandwidth) {
  const first = Math.max(x.ticks[0], y.ticks[0] / bandwidth);
  const [x0, y0, x1, y1] = [x(first), y(first * bandwidth), x(peak / bandwidth), y(peak)];
  const slope = `rotate(${(Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI} ${x0} ${y0})`;
  return [
    svg("polyline", { class: "roof", points: `${x0},${y0} ${x1},${y1} ${x.to},${y1}` }),
    text(`memory, ${rounded(bandwidth)} GB/s`, x0 + 14, y0 - 7, "start", { transform: slope }),
    text(`peak, ${rounded(peak)} GFLOP/s`, x.to - 4, y1 - 7, "end"),
  ];
}

/** A dot's area follows its time. A name that would lie on another is left to the table. */
function dots(kernels, x, y) {
  const named = [];
  return kernels.map((kernel) => {
    const [cx, cy] = [x(kernel.flops_per_byte), y(kernel.gflops)];
    const r = 4 + 5 * Math.sqrt(kernel.seconds / kernels[0].seconds);
    const dot = svg("circle", { cx, cy, r, fill: `var(--${kernel.ink})` });
    tooltip(dot, () => [
      kernel.kernel,
      `${rounded(kernel.gflops)} GFLOP/s at ${rounded(kernel.flops_per_byte)} flops per byte`,
    ]);
    const isFree = (side) =>
      cx + side * LABEL > 0 &&
      cx + side * LABEL < FRAME.width &&
      named.every(([x0, y0]) => Math.abs(x0 - cx - (side * LABEL) / 2) > LABEL || Math.abs(y0 - cy) > 13);
    const side = [1, -1].find(isFree);
    if (!side) return dot;
    named.push([cx + (side * LABEL) / 2, cy]);
    const anchor = side > 0 ? "start" : "end";
    return [dot, text(abridged(kernel.kernel, 14), cx + side * (r + 4), cy + 4, anchor, { class: "label" })];
  });
}

export function roofline(run) {
  const { peak_gflops: peak, gb_per_second: bandwidth } = run.roofline;
  const kernels = run.roofline.kernels
    .slice(0, MOST_KERNELS)
    .map((point) => ({ ...point, ink: run.inkOf({ name: point.kernel }) }));
  if (!kernels.length) return null;
  const ridge = peak ? [peak / bandwidth] : [];
  const x = decades([...kernels.map((point) => point.flops_per_byte), ...ridge], FRAME.across);
  const y = decades([...kernels.map((point) => point.gflops), ...(peak ? [peak] : [])], FRAME.up);
  const drawn = [axes(x, y, "flops per byte", "GFLOP/s"), peak && roofs(x, y, peak, bandwidth), dots(kernels, x, y)];
  const line = (point) => {
    const share = peak ? [`${percent(point.share_of_roof)} of ${point.bound}`] : [];
    const rates = [point.flops_per_byte, point.gflops].map(rounded);
    return row([swatch(point.ink), point.kernel], seconds(point.seconds), ...rates, ...share);
  };
  const hint = !peak && " To see the roofs, run tricore probe on the run's machine, or give --probe.";
  return section(
    "roofline",
    heading("Roofline", note(`Of ${run.window.name}.`, hint)),
    picture("Roofline", FRAME, drawn),
    table(["Kernel", "Time", "Flops per byte", "GFLOP/s", ...(peak ? ["Share of its roof"] : [])], kernels.map(line)),
    kernels.some((point) => point.gflops > bandwidth * point.flops_per_byte && peak) &&
      note("A kernel above the memory roof found its data in the caches."),
  );
}
