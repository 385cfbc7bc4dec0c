// Instruction mixes, side by side.

import { filtersOf, go } from "address.js";
import { compared } from "comparison.js";
import { heading, note, row, section, select, table } from "dom.js";
import { CLASSES, mixBar, mixKey } from "mix.js";
import { classed, labelled, namedLink, verdict } from "widgets.js";

export function mixes(params) {
  const order = params.get("order");
  const options = [["", "app and name"], ...CLASSES.map(([name]) => [name, name])];
  const sorter = select("Order", options, (value) => go({ order: value }), order);
  return compared("mix", filtersOf(params), ({ sentences, rows }) => {
    if (order) rows.sort((a, b) => b.mix[order] - a.mix[order]);
    const lines = rows.map((named) => row(namedLink(named), mixBar(named.mix, named.label)));
    return [
      verdict(sentences),
      section(
        "mixes",
        heading("Instruction mixes", note("Shares of the micro-operations."), labelled("Order by", sorter)),
        mixKey(),
        classed("mixes", table([], lines)),
      ),
    ];
  });
}
