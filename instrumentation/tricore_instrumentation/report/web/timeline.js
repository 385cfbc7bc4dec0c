// The lanes of ranks, threads and streams, under their summary.

import { describeArrow, drawChain, drawMessages, drawPath, drawUnfinished, hatchMerged } from "overlays.js";
import { chainCard, follow, waitAt, WAIT_NAMES } from "chain.js";
import { Cover, painted } from "cover.js";
import { checkbox, heading, note, section } from "dom.js";
import { capital, duration, moment, percent } from "format.js";
import { interact } from "gestures.js";
import { inkNumbers, INKS } from "inks.js";
import { labelled, layOut } from "lanes.js";
import { trackName, unfinishedAt, unfinishedWord, unfinishedWords } from "run.js";
import { writeOn } from "stack.js";
import { LEFT, Strip } from "strip.js";
import { describeShares, legend, Summary } from "summary.js";
import { colour } from "theme.js";

const NEAR = 3;
const NAMED_WIDTH = 44;
const NEARLY_ALL = 0.8;

class Timeline {
  constructor(run, view) {
    Object.assign(this, { run, view, summary: new Summary(run, view), hint: note() });
    this.strip = new Strip(view, "What each rank, thread and stream was doing");
    interact(this.strip, view, { describe: (x, y) => this.describe(x, y), click: (x, y) => this.click(x, y) });
    view.onFrame(() => this.draw());
  }

  draw() {
    const { run, view, strip } = this;
    const { lanes, laneOf, height } = Object.assign(this, layOut(run, view));
    strip.begin(height);
    const inks = inkNumbers(run, view.marked);
    for (const lane of lanes) {
      lane.cover = new Cover(strip);
      for (const track of lane.tracks) lane.cover.addTrack(run, track, inks, 1 / lane.tracks.length);
    }
    this.coverWaits();
    painted(strip, (pixels) => {
      for (const lane of lanes) {
        const below = run.waits.start.length && !lane.isAside && lane.height >= 12 ? (lane.height > 24 ? 5 : 3) : 0;
        lane.cover.paint(pixels, lane.top, (lane.body = lane.height - below));
        if (below) lane.waits?.paint(pixels, lane.top + lane.body, below, "card");
      }
    });
    this.summary.draw(lanes.filter((lane) => !lane.isAside));
    for (const lane of labelled(lanes)) {
      const isChosen = !lane.isBlock && lane.tracks[0] === view.track && run.has_timeline;
      const fill = colour(lane.isAside || lane.isBlock ? "soft" : "text");
      strip.label(lane.label, lane.middle, { fill, weight: isChosen ? 700 : 400 });
    }
    strip.clip();
    const isHatched = hatchMerged(strip, run, lanes);
    lanes.forEach((lane) => this.writeNames(lane, inks));
    drawUnfinished(strip, run, lanes);
    this.arrows = view.shows.messages ? drawMessages(strip, run, laneOf) : [];
    if (view.shows.path) drawPath(strip, run, laneOf);
    if (view.chain) drawChain(strip, view.chain, laneOf);
    this.hint.textContent = [
      lanes.some((lane) => lane.isBlock) ? "Click a block of ranks to open it." : "",
      run.waits.start.length ? "Click a wait to find its cause." : "",
      isHatched ? "Hatched calls are merged, and not in their true order." : "",
      lanes.some((lane) => lane.tracks.some((track) => track.unfinished.length)) ? "Dashed calls are unfinished." : "",
      this.arrows ? "" : "Zoom in to see the messages.",
    ].join(" ");
  }

  /** A wait that stands for others counts for them all, until it is wide enough to be seen by itself. */
  coverWaits() {
    const { track, start, length, others } = this.run.waits;
    const { strip, view, laneOf } = this;
    const narrow = NEAR * strip.timePerPixel;
    for (let i = 0; i < start.length && start[i] < view.to; i++) {
      const lane = laneOf[track[i]];
      if (!lane || start[i] + length[i] < view.from) continue;
      const drawn = length[i] + (length[i] + others[i] < narrow ? others[i] : 0);
      (lane.waits ??= new Cover(strip, ["wait"])).add(0, start[i], start[i] + drawn, 1 / lane.tracks.length);
    }
  }

  /** Name the pieces that are wide enough. Each of those must hold one of the points that are tried. */
  writeNames(lane, inks) {
    const { run, strip } = this;
    if (lane.tracks.length !== 1 || lane.body < 13) return;
    for (let x = LEFT; x < LEFT + strip.width; x += NAMED_WIDTH / 2) {
      const piece = run.pieceAt(lane.tracks[0], strip.time(x));
      if (!piece) continue;
      const [left, width] = strip.box(piece.start, piece.end);
      const site = { name: this.nameOf(piece, lane.tracks[0]), ink: INKS[inks[piece.site.number]] };
      if (piece.site.number || !lane.isAside) writeOn(strip, site, piece.isMerged, left, lane.top, width, lane.body);
      x = Math.max(x, left + width - NAMED_WIDTH / 2 + 1);
    }
  }

  /** Outside any region, it is the function that has most of the samples, if one has. */
  nameOf({ site, start, end, isMerged }, track) {
    const stretch = { track, from: Math.max(start, this.view.from), to: Math.min(end, this.view.to) };
    const chief = !site.number && !isMerged && this.run.samples?.chiefFunction(site, stretch);
    if (chief) return chief.share < NEARLY_ALL ? `${percent(chief.share)} ${chief.name}` : chief.name;
    return site.name + unfinishedWord(unfinishedAt(track, site, (start + end) / 2));
  }

  /** The wait under the pointer, or else the longest that is near it; or -1. */
  waitNear(lane, x) {
    const { track, start, length } = this.run.waits;
    const [time, slack] = [this.strip.time(x), NEAR * this.strip.timePerPixel];
    const worth = (i) =>
      length[i] + (length[i] > slack && start[i] <= time && time <= start[i] + length[i] ? this.run.length : 0);
    let best = -1;
    for (let i = 0; i < start.length && start[i] <= time + slack; i++) {
      const isNear = start[i] + length[i] >= time - slack && this.laneOf[track[i]] === lane;
      if (isNear && (best < 0 || worth(i) > worth(best))) best = i;
    }
    return x < LEFT || lane.first < lane.last ? -1 : best;
  }

  describe(x, y) {
    const { run, strip } = this;
    const lane = this.lanes.find(({ bottom }) => y < bottom);
    if (!lane?.tracks.length || x < LEFT) return null;
    const row = this.waitNear(lane, x);
    strip.element.style.cursor = row >= 0 || lane.isBlock ? "pointer" : "";
    const piece = lane.tracks.length === 1 && run.pieceAt(lane.tracks[0], strip.time(x));
    const wait = row >= 0 && waitAt(run, row);
    const waiting =
      wait &&
      `Waits ${duration(wait.length)} for ${trackName(wait.late)} (${WAIT_NAMES[wait.kind]}). Click for the cause.`;
    const message = describeArrow(run, this.arrows, x, y);
    if (message) return [...message, waiting];
    if (!piece || piece.length < strip.timePerPixel)
      return [capital(lane.label), ...describeShares(run, lane.cover, x), waiting];
    const instant = { track: lane.tracks[0], from: strip.time(x), to: strip.time(x) + 1 };
    const [line] = run.samples?.lines(piece.site, instant).keys() ?? [];
    const when =
      run.has_timeline && !piece.isMerged
        ? ` from ${moment(piece.start, strip.timePerPixel, this.view.to)}`
        : " in all";
    return [
      piece.site.number || !lane.isAside ? run.pathName(piece.site) : "idle",
      `${duration(piece.length)}${when}, on ${trackName(lane.tracks[0])}`,
      piece.site.source,
      unfinishedWords(unfinishedAt(lane.tracks[0], piece.site, strip.time(x))),
      line && `Sampled in ${line.function} (${line.source})`,
      piece.isMerged && "Short calls are merged here, so this is not their true place.",
      waiting,
    ];
  }

  click(x, y) {
    const lane = this.lanes.find(({ bottom }) => y < bottom);
    if (!lane?.tracks.length) return;
    const row = this.waitNear(lane, x);
    if (row >= 0) follow(this.view, row);
    else if (lane.first < lane.last)
      this.view.go({ firstRank: lane.first, lastRank: lane.last, track: lane.tracks[0] });
    else this.view.set({ track: lane.tracks[0] });
  }
}

export function timeline(run, view, statistics) {
  const { strip, summary, hint } = new Timeline(run, view);
  if (!run.has_timeline) {
    const why = note(
      "This record has only totals, so each rank's time is sorted by kind. Nothing here is in order of time.",
    );
    return section("timeline", heading("Time by rank", why), strip.element, legend(run, view, statistics));
  }
  const choice = (text, key) =>
    checkbox(text, view.shows[key], (on) => view.set({ shows: { ...view.shows, [key]: on } }));
  const choices = [
    run.byRank.some((tracks) => tracks.length > 1) && choice("threads and streams", "threads"),
    run.messages.start.length > 0 && choice("messages", "messages"),
    run.ranks > 1 && choice("critical path", "path"),
  ];
  const remedy = "For every event of a stretch, write the report again with --focus FROM,TO.";
  const reduced =
    run.reductions.length > 0 &&
    note(`Detail is reduced to keep this page small. ${run.reductions.join(" ")} ${remedy}`);
  if (reduced) Object.assign(reduced, { id: "reduced", className: "note warning" });
  const parts = [summary.strip.element, strip.element, legend(run, view, statistics), chainCard(run, view), reduced];
  return section("timeline", heading("Timeline", hint, choices), parts);
}
