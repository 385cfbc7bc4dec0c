// Unpack the data, and lay out the page for one run at a time.

import { answer, changes } from "answer.js";
import { curves } from "curves.js";
import { button, fill, html } from "dom.js";
import { findings } from "findings.js";
import { press } from "gestures.js";
import { assignInks } from "inks.js";
import { matrix } from "matrix.js";
import { roofline } from "roofline.js";
import { Run } from "run.js";
import { stack } from "stack.js";
import { Statistics } from "statistics.js";
import { about, tables } from "tables.js";
import { startTheme } from "theme.js";
import { timeline } from "timeline.js";
import { toolbar } from "toolbar.js";
import { tree } from "tree.js";
import { unpack } from "unpack.js";
import { View } from "view.js";
import { waits } from "waits.js";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const data = await unpack(byId("data").textContent);
const runs = data.runs.map((content) => new Run(content));
let view;

function show(run) {
  view?.close();
  view = new View(run);
  const statistics = new Statistics(run, view);
  const cards = [
    run.has_timeline && run.ranks > 1 && waits(run, view, statistics),
    run.messages.start.length > 0 && matrix(run, view),
  ];
  fill(
    main,
    answer(run, view),
    findings(run),
    run.has_timeline && toolbar(run, view),
    timeline(run, view, statistics),
    run.has_timeline && [stack(run, view), curves(run, view)],
    tree(run, view, statistics),
    html("div", { class: "pair" }, cards),
    html("div", { class: "columns" }, roofline(run), tables(run), about(run)),
  );
  const tab = (own) => button(own.name, () => show(own), { "aria-pressed": String(own === run) });
  fill(byId("runs"), runs.length > 1 && [html("h2", {}, "In detail"), runs.map(tab)]);
  view.redraw();
}

assignInks(runs);
startTheme(byId("theme"), () => view?.redraw());
fill(
  byId("changes"),
  data.changes.map((change, k) => changes(runs[0], runs[k + 1], change)),
);
show(runs.at(-1));
addEventListener("resize", () => view.set({}));
addEventListener("keydown", (event) => press(view, event));
