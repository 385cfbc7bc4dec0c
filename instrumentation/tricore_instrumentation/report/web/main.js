// Unpack the data, and lay out the page for one run at a time.

import { answer, changes } from "answer.js";
import { bookmark, bookmarked } from "bookmark.js";
import { curves } from "curves.js";
import { button, fill, html } from "dom.js";
import { findings } from "findings.js";
import { flames } from "flames.js";
import { press } from "gestures.js";
import { assignInks } from "inks.js";
import { matrix } from "matrix.js";
import { roofline } from "roofline.js";
import { Run } from "run.js";
import { Stacks } from "samples.js";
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
for (const run of runs) run.samples = run.stacks && new Stacks(run);
const views = new Map();
let view;

/** Each run keeps its own view. One that is opened for the first time takes over the zoom that the reader has made. */
function viewOf(run) {
  if (views.has(run)) return views.get(run);
  const opened = new View(run);
  if (view?.canGoBack) {
    const { from, to, firstRank, lastRank, hasAllRanks, length } = view;
    opened.adopt({ ...(length < view.run.length && { from, to }), ...(!hasAllRanks && { firstRank, lastRank }) });
  }
  views.set(run, opened);
  return opened;
}

function show(run, zoom) {
  view?.close();
  view = viewOf(run);
  if (zoom) view.adopt(zoom);
  // The address stays bare until the reader moves, so that a report that is written again opens on its own focus.
  view.onPause(() => (view.canGoBack || location.hash || run !== runs.at(-1)) && bookmark(view, runs.indexOf(run)));
  const statistics = new Statistics(run, view);
  const cards = [
    run.has_timeline && run.ranks > 1 && waits(run, view, statistics),
    run.messages.start.length > 0 && matrix(run, view),
  ];
  fill(
    main,
    answer(run, view),
    findings(run, view),
    run.has_timeline && toolbar(run, view),
    timeline(run, view, statistics),
    run.has_timeline && [flames(run, view), stack(run, view), curves(run, view)],
    tree(run, view, statistics),
    html("div", { class: "pair" }, cards),
    html("div", { class: "columns" }, roofline(run), tables(run), about(run)),
  );
  const tab = (other) => button(other.name, () => show(other), { "aria-pressed": String(other === run) });
  fill(byId("runs"), runs.length > 1 && [html("h2", {}, "In detail"), runs.map(tab)]);
  view.redraw();
}

function showBookmarked() {
  const { number, zoom } = bookmarked();
  show(runs[number] ?? runs.at(-1), zoom);
}

assignInks(runs);
startTheme(byId("theme"), () => view?.redraw());
const comparisons = data.changes.map((change, k) => changes(runs[0], runs[k + 1], change));
fill(byId("changes"), comparisons);
showBookmarked();
addEventListener("hashchange", showBookmarked);
addEventListener("resize", () => view.set({}));
addEventListener("keydown", (event) => press(view, event));
