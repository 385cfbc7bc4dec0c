// One track's call stack over time, with the outermost region on top.

import { fill, heading, html, note, section, select } from "dom.js";
import { rankField } from "field.js";
import { duration, moment } from "format.js";
import { interact } from "gestures.js";
import { INKS, inkNumbers } from "inks.js";
import { ownName, trackName, unfinishedAt, unfinishedWord, unfinishedWords } from "run.js";
import { LEFT, Strip, write } from "strip.js";
import { colour, textOn } from "theme.js";

const [PITCH, ROOM, NAMED_WIDTH] = [22, 480, 44];

/** Put a site's name on a box of its ink, if there is room. "≈" marks one that stands for many short calls. */
export function writeOn(strip, site, isMerged, left, top, width, height) {
  const from = Math.max(left, LEFT);
  const room = Math.min(left + width, LEFT + strip.width) - from;
  if (room < NAMED_WIDTH || height < 13) return;
  const fill = textOn(site.ink);
  write(strip.pen, `${isMerged ? "≈ " : ""}${site.name}`, from + 5, top + height / 2 + 0.5, { fill, room: room - 8 });
}

/** For each depth, its boxes. Of the pieces that share a pixel only one is looked at. */
function boxesOf(run, strip, track) {
  const rows = [];
  const { to } = strip.span;
  let open = [];
  for (let time = Math.max(strip.span.from, track.start); time < to;) {
    const piece = run.pieceAt(track, time);
    if (!piece) break;
    const [start, path] = [open.length ? time : piece.start, piece.site.number ? run.path(piece.site) : []];
    time = Math.max(piece.end, time + strip.timePerPixel);
    const isExact = !piece.isMerged && time === piece.end;
    open = path.map((site, depth) => {
      if (open[depth]?.site !== site)
        (rows[depth] ??= []).push((open[depth] = { site, start, isExact: start === piece.start }));
      const isMerged = piece.isMerged && site === piece.site && open[depth].start === start;
      return Object.assign(open[depth], { end: time, isMerged, endsExactly: isExact });
    });
  }
  return rows;
}

function chooser(run, view) {
  const threads = html("span");
  let shown;
  view.onFrame(() => {
    if (shown === view.track) return;
    const tracks = run.byRank[(shown = view.track).rank];
    const options = tracks.map((track) => [track.number, ownName(track)]);
    const choice = select("Thread", options, (n) => view.set({ track: run.tracks[n] }));
    choice.value = shown.number;
    fill(threads, tracks.length > 1 && choice);
  });
  return [run.ranks > 1 && rankField(view, "stack-rank"), threads];
}

export function stack(run, view) {
  const strip = new Strip(view, "The call stack over time");
  const depth = run.sites.reduce((most, site) => Math.max(most, site.depth), 1);
  const pitch = Math.max(3, Math.min(PITCH, Math.floor(ROOM / depth)));
  let rows = [];
  const boxAt = (x, y) =>
    x >= LEFT && rows[Math.floor(y / pitch)]?.find((box) => box.start <= strip.time(x) && strip.time(x) < box.end);
  const describe = (x, y) => {
    const box = boxAt(x, y);
    if (!box) return null;
    const about = box.isExact && box.endsExactly && box.start > view.from && box.end < view.to ? "" : "about ";
    const [start, end] = [Math.max(box.start, view.from), Math.min(box.end, view.to)];
    const isCut = start === view.from || end === view.to;
    const length = isCut ? `${duration(end - start)} in view` : `${about}${duration(end - start)}`;
    return [
      run.pathName(box.site),
      `${length}, from ${moment(start, strip.timePerPixel, view.to)}`,
      box.site.source,
      unfinishedWords(unfinishedAt(view.track, box.site, strip.time(x))),
    ];
  };
  const click = (x, y) => {
    const box = boxAt(x, y);
    if (box) view.go({ from: box.start, to: box.end });
  };
  interact(strip, view, { describe, click });
  view.onFrame(() => {
    const [pen, inks] = [strip.begin(depth * pitch), inkNumbers(run, view.marked)];
    strip.label(trackName(view.track), Math.max(pitch, 14) / 2, { fill: colour("text"), weight: 700 });
    strip.grid();
    strip.clip();
    rows = boxesOf(run, strip, view.track);
    rows.forEach((boxes, level) => {
      for (const { site, start, end, isMerged } of boxes) {
        const [[left, width], ink] = [strip.box(start, end), INKS[inks[site.number]]];
        pen.fillStyle = colour(ink);
        pen.fillRect(left, level * pitch, width > 5 ? width - 1 : width, pitch - 1);
        const name = site.name + unfinishedWord(unfinishedAt(view.track, site, (start + end) / 2));
        writeOn(strip, { name, ink }, isMerged, left, level * pitch, width, pitch - 1);
      }
    });
  });
  const title = heading("Call stack", note("Click a call to zoom to it."), chooser(run, view));
  return section("stack", title, strip.element);
}
