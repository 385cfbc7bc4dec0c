// How one metric is spread, in each app, version, host or other group.

import { changed, filtersOf } from "address.js";
import { boxPlot } from "boxplot.js";
import { compared } from "comparison.js";
import { heading, note, row, section, table } from "dom.js";
import { count } from "format.js";
import { formatterFor, metricChoice } from "metrics.js";
import { chooser, classed, verdict } from "widgets.js";

const HINT = "A box holds the middle half, and its bar is the median. Dots lie more than 1.5 boxes beyond it.";
const KEYS = ["least", "first_quartile", "median", "third_quartile", "most"];

function draw({ sentences, metric, by, groups }) {
  const [words, rows] = [formatterFor(metric), groups.map(({ name, box }) => [name || `(no ${by})`, box])];
  const plot = boxPlot(`${metric} by ${by}`, rows, { width: 1200, words, noun: ["entry", "entries"] });
  const lines = rows.map(([name, box]) => row(name, count(box.count), ...KEYS.map((key) => words(box[key]))));
  return [
    verdict(sentences),
    section("spread", heading(`${metric}, by ${by}`, note(HINT)), classed("scroll wide", plot)),
    section("figures", table([by, "Entries", "Least", "First quartile", "Median", "Third quartile", "Most"], lines)),
  ];
}

export async function spread(params, { facets }) {
  const [choice, menus] = metricChoice(params, facets, "A box for each");
  return [chooser(menus), await compared("spread", changed(filtersOf(params), choice), draw)];
}
