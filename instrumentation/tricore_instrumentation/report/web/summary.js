// What the main threads in view were doing, together: over time, and as a legend with each ink's share.

import { Cover, painted } from "cover.js";
import { fill, html, swatch } from "dom.js";
import { moment, percent } from "format.js";
import { interact } from "gestures.js";
import { INKS } from "inks.js";
import { LEFT, Strip } from "strip.js";
import { colour } from "theme.js";

const HEIGHT = 72;

export function describeShares(run, cover, x) {
  const shares = cover
    .shares(x)
    .map((share, ink) => [share, ink])
    .filter(([share]) => share > 0.005);
  return shares.reverse().map(([share, ink]) => [swatch(INKS[ink]), `${percent(share)} ${run.inkNames[ink]}`]);
}

export class Summary {
  constructor(run, view) {
    const strip = (this.strip = new Strip(view, "The share of the ranks in each activity"));
    const title = (x) => `The ranks in view at ${moment(strip.time(x), strip.timePerPixel, view.to)}`;
    interact(strip, view, { describe: (x) => x >= LEFT && [title(x), ...describeShares(run, this.cover, x)] });
  }

  draw(lanes) {
    const { strip } = this;
    if (!strip.element.isConnected) return;
    const count = lanes.reduce((sum, lane) => sum + lane.tracks.length, 0);
    strip.begin(HEIGHT + 6);
    this.cover = new Cover(strip);
    for (const lane of lanes) if (count) this.cover.addCover(lane.cover, lane.tracks.length / count);
    painted(strip, (pixels) => this.cover.paint(pixels, 0, HEIGHT));
    strip.label("summary", HEIGHT / 2 - 8, { fill: colour("text") });
    strip.label("share of the ranks", HEIGHT / 2 + 8);
  }
}

export function legend(run, view, statistics) {
  const list = html("ul", { id: "legend", class: "legend" });
  view.onPause(() => {
    const { own, whole, tracks } = statistics.of("main");
    const asides = statistics.kinds.filter((kind) => kind !== "main").map((kind) => statistics.of(kind).own);
    const [times, isSeen] = [INKS.map(() => 0), INKS.map(() => false)];
    for (const { number, ink } of run.sites) {
      times[INKS.indexOf(ink)] += own[number];
      isSeen[INKS.indexOf(ink)] ||= own[number] > 0 || asides.some((other) => other[number] > 0);
    }
    const item = (mark, words, time) =>
      html("li", {}, mark, words, time > 0 && [" ", html("b", {}, percent(time / whole))]);
    const waiting = statistics.waits().totals.reduce((a, b) => a + b, 0) / tracks;
    fill(
      list,
      INKS.map((ink, k) => isSeen[k] && item(swatch(ink), run.inkNames[k], times[k])),
      waiting > 0 && item(swatch("wait", "thin"), "waiting for a late rank", waiting),
    );
  });
  return list;
}
