// The timeline's rows. Where the ranks are too many, a lane holds a block of them, but those that matter keep their own.

import { ranks } from "format.js";
import { ownName } from "run.js";

const MOST_LANES = 64;
const ROOM = 520;
const [TALLEST, LEGIBLE] = [40, 16];
const MOST_CAUSES = 3;

function singledOut(run, view) {
  const causes = run.causes.slice(0, MOST_CAUSES).map((cause) => cause.rank);
  return new Set([...causes, view.track?.rank, ...(view.chain?.tracks ?? []).map((track) => track.rank)]);
}

function lanesOfRank(tracks, rank) {
  if (!tracks.length) return [{ label: `rank ${rank} (no record)`, first: rank, last: rank, tracks }];
  const lane = (track, label, isAside) => ({ label, first: rank, last: rank, tracks: [track], isAside });
  return tracks.map((track, k) => lane(track, k ? ownName(track) : `rank ${rank}`, k > 0));
}

function unplaced(run, view, special) {
  const inView = run.byRank.slice(view.firstRank, view.lastRank + 1);
  const hasRoom = inView.reduce((sum, tracks) => sum + tracks.length, 0) <= MOST_LANES;
  const size = 2 ** Math.max(0, Math.ceil(Math.log2(inView.length / MOST_LANES)));
  const lanes = [];
  inView.forEach((tracks, k) => {
    const [rank, block] = [view.firstRank + k, lanes.at(-1)];
    const isWhole = view.shows.threads && (hasRoom || rank === view.track?.rank);
    const shown = tracks.filter((track, n) => isWhole || n === 0 || view.chain?.tracks.includes(track));
    if (size === 1 || special.has(rank)) lanes.push(...lanesOfRank(shown, rank));
    else if (block?.isBlock && rank % size) {
      block.tracks.push(...shown);
      Object.assign(block, { last: rank, label: ranks(block.first, rank) });
    } else lanes.push({ label: ranks(rank, rank), first: rank, last: rank, tracks: shown, isBlock: true });
  });
  return lanes;
}

/** Each lane has its `top` and `height`; `laneOf` gives a track's by its number, if it is in view. */
export function layOut(run, view) {
  const special = singledOut(run, view);
  const lanes = unplaced(run, view, special);
  const pitch = Math.min(TALLEST, Math.max(6, Math.floor(ROOM / lanes.length)));
  const gap = pitch > 20 ? 6 : pitch > 10 ? 2 : 1;
  const laneOf = new Array(run.tracks.length).fill(null);
  let top = 0;
  lanes.forEach((lane, k) => {
    lane.isSpecial = !lane.isBlock && !lane.isAside && special.has(lane.first);
    const span = lane.isAside ? Math.min(pitch, 24) : lane.isSpecial ? Math.max(pitch, LEGIBLE + 4) : pitch;
    Object.assign(lane, { top, height: span - gap, middle: top + (span - gap) / 2 });
    top = lane.bottom = top + span - (lanes[k + 1]?.isAside ? Math.max(0, gap - 2) : 0);
    for (const track of lane.tracks) laneOf[track.number] = lane;
  });
  return { lanes, laneOf, height: Math.max(top - gap, 1) };
}

/** The lanes whose labels fit without overlapping. */
export function labelled(lanes) {
  const chosen = lanes.filter((lane) => lane.isSpecial);
  for (const lane of lanes) {
    if (chosen.every((other) => Math.abs(other.middle - lane.middle) >= (lane.isBlock ? 24 : 14))) chosen.push(lane);
  }
  return chosen;
}
