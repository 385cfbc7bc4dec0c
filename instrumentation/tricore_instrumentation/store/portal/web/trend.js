// One metric, from version to version.

import { address, changed, filtersOf } from "address.js";
import { boxLines } from "boxplot.js";
import { compared } from "comparison.js";
import { heading, html, note, remark, row, section, svg, swatch, table } from "dom.js";
import { abridged, percent } from "format.js";
import { formatterFor, metricChoice } from "metrics.js";
import { axes, frame, picture, scale } from "plot.js";
import { fitted } from "scales.js";
import { tooltip } from "tooltip.js";
import { chooser, classed, legend, seriesInk, verdict } from "widgets.js";

const [FRAME, MAX_TICKS] = [frame(1200, 380, 80), 12];
/** More ids than this would make an address that some proxies refuse. */
const MAX_IDS = 100;

const nameOf = (series, by) => series.name || `(no ${by})`;

function chart({ metric, by, versions, by_date: byDate, series }, filters) {
  const [words, stride] = [formatterFor(metric), Math.ceil(versions.length / MAX_TICKS)];
  const ticks = [...versions.keys()].filter((k) => (versions.length - 1 - k) % stride === 0);
  const margin = Math.max(0.5, stride / 2);
  const x = scale([-margin, versions.length - 1 + margin], FRAME.across, ticks, {
    words: (k) => abridged(versions[k], 14),
  });
  const ends = series.flatMap((line) => line.points.flatMap(({ box }) => [box.least, box.most]));
  const y = fitted(ends, FRAME.up, words);
  const curve = (line, k) => {
    const [ink, across] = [`var(--${seriesInk(k)})`, (point) => x(versions.indexOf(point.name))];
    const dot = (point) => {
      const [cx, { least, median, most }] = [across(point), point.box];
      const style = { stroke: ink, "stroke-width": 5, opacity: 0.3 };
      const range = svg("line", { x1: cx, x2: cx, y1: y(least), y2: y(most), ...style });
      // Link by ids where possible. Labels would also match entries without the metric, and cannot match "no label".
      const ids = point.ids.length <= MAX_IDS || !line.name ? { id: point.ids } : {};
      const group = by === "tag" ? [...new Set([...filters.getAll("tag"), line.name])] : line.name;
      const href = address("browse", { version: point.name, [by]: group, ...ids }, filters);
      const mark = svg("a", { href }, svg("circle", { cx, cy: y(median), r: stride > 4 ? 3 : 5, fill: ink }));
      tooltip(mark, () => [`${nameOf(line, by)} ${point.name}`, ...boxLines(point.box, words, ["entry", "entries"])]);
      return [range, mark];
    };
    const points = line.points.map((point) => `${across(point)},${y(point.box.median)}`).join(" ");
    return [svg("polyline", { class: "curve", points, stroke: ink }), line.points.map(dot)];
  };
  const up = abridged(metric, 36) + (y.isLogarithmic ? " (logarithmic)" : "");
  const order = byDate.length === versions.length ? ", by date" : byDate.length ? ", partly by date" : "";
  return picture(`${metric} by version`, FRAME, axes(x, y, `version${order}`, up), series.map(curve));
}

/** The medians, newest first, each with its change from the version before. */
function medians({ metric, by, versions, by_date: byDate, series }) {
  const cell = (version, { points }) => {
    const k = points.findIndex((point) => point.name === version);
    const [now, before] = [points[k]?.box.median, points[k - 1]?.box.median];
    const change = before ? (now - before) / Math.abs(before) : 0;
    const signed = `${change < 0 ? "−" : "+"}${percent(Math.abs(change))}`;
    return k >= 0 && [formatterFor(metric)(now), Math.abs(change) >= 0.005 && remark(signed)];
  };
  const titles = series.map((line, k) => html("span", {}, swatch(seriesInk(k)), abridged(nameOf(line, by), 24)));
  const title = (version) => [version, byDate.includes(version) && remark("by date")];
  const versionRow = (version) => row(title(version), ...series.map((line) => cell(version, line)));
  return classed("tall", table(["Version", ...titles], versions.toReversed().map(versionRow)));
}

export async function trend(params, { facets }) {
  const [[choice, menus], filters] = [metricChoice(params, facets, "A line for each", "version"), filtersOf(params)];
  const draw = (found) => [
    verdict(found.sentences),
    section(
      "trend",
      heading(found.metric, note("Medians, with bars from the least to the most. Click one for its entries.")),
      legend(found.series.map((line, k) => [seriesInk(k), nameOf(line, found.by)])),
      classed("scroll wide", chart(found, filters)),
    ),
    section("figures", medians(found)),
  ];
  return [chooser(menus), await compared("trend", changed(filters, choice), draw)];
}
