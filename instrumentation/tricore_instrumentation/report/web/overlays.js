// What is drawn over the lanes: merged and unfinished calls, messages, the critical path, and a wait's cause.

import { amount, count, duration } from "format.js";
import { colour } from "theme.js";

const MOST_ARROWS = 300;
const TOOTH = 4;

function arrow(pen, x0, y0, x1, y1, head) {
  const angle = Math.atan2(y1 - y0, x1 - x0);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.lineTo(x1, y1);
  pen.stroke();
  pen.beginPath();
  pen.moveTo(x1, y1);
  for (const turn of [-0.42, 0.42]) pen.lineTo(x1 - head * Math.cos(angle + turn), y1 - head * Math.sin(angle + turn));
  pen.fill();
}

function use(pen, name, lineWidth, globalAlpha = 1) {
  Object.assign(pen, { strokeStyle: colour(name), fillStyle: colour(name), lineWidth, globalAlpha });
}

function hatching(pen) {
  const tile = new OffscreenCanvas(6, 6).getContext("2d");
  tile.fillStyle = colour("card");
  tile.globalAlpha = 0.5;
  for (let k = 0; k < 6; k++) tile.fillRect(k, 5 - k, 1, 1);
  return pen.createPattern(tile.canvas, "repeat");
}

/** Merging shows only once pieces are wider than pixels. Returns whether any was hatched. */
export function hatchMerged(strip, run, lanes) {
  const { merged, end, length } = run.pieces;
  let isHatched = false;
  strip.pen.fillStyle = hatching(strip.pen);
  for (const lane of lanes.filter(({ tracks }) => tracks.length)) {
    const [first, stop] = run.between(lane.tracks[0], strip.span.from, strip.span.to);
    for (let i = first; i < stop && stop - first < strip.width; i++) {
      if (!merged[i]) continue;
      const start = end[i] - length[i];
      while (i + 1 < stop && merged[i + 1]) i++;
      const [left, width] = strip.box(start, end[i]);
      strip.pen.fillRect(left, lane.top, width, lane.body);
      isHatched = true;
    }
  }
  return isHatched;
}

/** The innermost of the calls that the record breaks off in has a dashed outline, and a jagged end. */
export function drawUnfinished(strip, run, lanes) {
  const { pen } = strip;
  use(pen, "text", 1.5);
  for (const lane of lanes) {
    for (const track of lane.tracks) {
      for (const call of track.unfinished) {
        const piece = run.pieceAt(track, Math.min(call.end, track.end) - 1);
        if (piece?.site !== call.site) continue;
        const [left, width] = strip.box(Math.max(piece.start, call.start), piece.end);
        pen.setLineDash([4, 3]);
        if (!lane.isBlock) pen.strokeRect(left, lane.top + 0.75, width, lane.body - 1.5);
        pen.setLineDash([]);
        if (call.isLast) jag(pen, left + width, lane.top, lane.body);
      }
    }
  }
}

function jag(pen, x, top, height) {
  const teeth = Math.max(1, Math.round(height / (2 * TOOTH)));
  pen.beginPath();
  for (let k = 0; k <= 2 * teeth; k++) pen.lineTo(x - (k % 2) * 2 * TOOTH, top + (k * height) / (2 * teeth));
  pen.fill();
}

/** Returns the arrows, or null if there are so many that they would hide the lanes. */
export function drawMessages(strip, { messages }, laneOf) {
  const { start, length, start_track, end_track } = messages;
  const { from, to } = strip.span;
  const arrows = [];
  for (let i = 0; i < start.length && start[i] <= to; i++) {
    if (start[i] + length[i] < from || start_track[i] < 0 || end_track[i] < 0) continue;
    const [source, target] = [laneOf[start_track[i]], laneOf[end_track[i]]];
    if (!source || !target || source === target) continue;
    const ends = [strip.x(start[i]), source.middle, strip.x(start[i] + length[i]), target.middle];
    if (arrows.push({ row: i, ends }) > MOST_ARROWS) return null;
  }
  use(strip.pen, "text", 1, arrows.length > 60 ? 0.45 : 0.75);
  for (const { ends } of arrows) arrow(strip.pen, ...ends, 6);
  return arrows;
}

export function describeArrow({ messages }, arrows, x, y) {
  const isNear = ({ ends: [x0, y0, x1, y1] }) => {
    const projection = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / Math.hypot(x1 - x0, y1 - y0) ** 2;
    const along = Math.min(Math.max(projection, 0), 1);
    return Math.hypot(x0 + along * (x1 - x0) - x, y0 + along * (y1 - y0) - y) < 3;
  };
  const row = arrows?.find(isNear)?.row;
  if (row === undefined) return null;
  const [number, size] = [messages.count[row], amount(messages.bytes[row], "B")];
  return [
    `Message from rank ${messages.sender[row]} to rank ${messages.receiver[row]}`,
    `${number > 1 ? "" : `${size}, `}tag ${messages.tag[row]}, received ${duration(messages.length[row])} after the send began`,
    number > 1 && `It stands for ${count(number)} messages, of ${size} in all.`,
  ];
}

export function drawPath(strip, { stretches: { track, start, length } }, laneOf) {
  const { from, to } = strip.span;
  const drawn = new Map();
  use(strip.pen, "text", 1);
  for (let i = 0; i < start.length; i++) {
    const lane = laneOf[track[i]];
    if (!lane || start[i] > to || start[i] + length[i] < from) continue;
    const [left, width] = strip.box(start[i], start[i] + length[i]);
    if (left + width < drawn.get(lane) + 0.5) continue;
    strip.pen.fillRect(left, lane.top, Math.max(width, 0.5), Math.min(4, lane.height / 2));
    drawn.set(lane, left + width);
  }
}

export function drawChain(strip, { waits, cause }, laneOf) {
  const { pen } = strip;
  const outline = (name, { track, start, end }) => {
    const [lane, [left, width]] = [laneOf[track.number], strip.box(start, end)];
    use(pen, name, 2);
    if (lane) pen.strokeRect(left, lane.top + 1, width, lane.height - 2);
  };
  for (const wait of waits) outline("wait", wait);
  if (cause.site) outline("text", cause);
  for (const { late, track, end, isUnfinished } of waits) {
    const [source, target, x] = [laneOf[late.number], laneOf[track.number], strip.x(end) - 4 * TOOTH * isUnfinished];
    use(pen, "wait", 2);
    if (source && target && source !== target) arrow(pen, x, source.middle, x, target.middle, 10);
  }
}
