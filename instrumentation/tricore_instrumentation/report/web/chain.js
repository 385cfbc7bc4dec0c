// From a wait, through the waits of the ranks that were late, to the work that held them all up.

import { button, fill, html, link } from "dom.js";
import { capital, counted, duration } from "format.js";
import { trackName } from "run.js";

const MOST_STEPS = 8;
export const WAIT_NAMES = { late_sender: "late sender", late_receiver: "late receiver", collective: "at a collective" };
const AWAITED = { late_sender: "to send", late_receiver: "to receive", collective: "to arrive" };

export function waitAt(run, row) {
  const { track, late_track, site, kind, start, length } = run.waits;
  const times = { start: start[row], length: length[row], end: start[row] + length[row] };
  const tracks = { track: run.tracks[track[row]], late: run.tracks[late_track[row]] };
  return { row, site: run.sites[site[row]], kind: run.wait_kinds[kind[row]], ...tracks, ...times };
}

/** Its times are those of its longest stay in the site since the two ranks last met, or else all that time. */
export function causeOf(run, row) {
  const { cause_track, cause_site, cause_end, cause_length } = run.waits;
  const [track, site, to] = [run.tracks[cause_track[row]], run.sites[cause_site[row]], cause_end[row]];
  const from = to - cause_length[row];
  const cause = { track, site, start: from, end: to, spent: 0 };
  const [first, stop] = run.between(track, from, to);
  for (let i = first, longest = 0; i < stop; i++) {
    if (run.pieces.site[i] !== site?.number) continue;
    const piece = run.piece(i);
    const [start, end] = [Math.max(piece.start, from), Math.min(piece.end, to)];
    cause.spent += end - start;
    cause.isMerged ||= piece.isMerged;
    if (end - start > longest) [longest, cause.start, cause.end] = [end - start, start, end];
  }
  return cause;
}

/** Zoom so that a wait and its cause are both in view, and show the stack of the rank that caused it. */
export function follow(view, row) {
  const { run } = view;
  const waits = [];
  for (let k = row; k >= 0 && waits.length < MOST_STEPS; k = run.waits.passed_on[k]) waits.push(waitAt(run, k));
  const cause = causeOf(run, row);
  const tracks = [...waits.flatMap((wait) => [wait.track, wait.late]), cause.track];
  const ranks = [view.firstRank, view.lastRank, ...tracks.map((track) => track.rank)];
  const [from, to] = [Math.min(cause.start, ...waits.map((wait) => wait.start)), waits[0].end];
  view.go({
    chain: { waits, cause, tracks, skipped: run.waits.steps[row] + 1 - waits.length },
    track: cause.track,
    from: Math.max(0, from - (to - from) / 6),
    to: Math.min(run.length, to + (to - from) / 6),
    firstRank: Math.min(...ranks),
    lastRank: Math.max(...ranks),
  });
  requestAnimationFrame(() => {
    const { top, bottom } = document.getElementById("timeline").getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) document.getElementById("timeline").scrollIntoView();
  });
}

/** The longest wait whose chain ends in one of the analysis's root causes, or else on its rank; or -1. */
export function exampleOf(run, { rank, site }) {
  const { cause_track, cause_site, length } = run.waits;
  const worth = (row) => length[row] + (cause_site[row] === site ? run.length : 0);
  let best = -1;
  for (let row = 0; row < length.length; row++) {
    if (run.tracks[cause_track[row]].rank === rank && (best < 0 || worth(row) >= worth(best))) best = row;
  }
  return best;
}

function causeWords(run, { track, site, spent, isMerged }) {
  if (!site)
    return [html("b", {}, `The trail ends at ${trackName(track)}`), ": no region was found in which it lost the time."];
  const time = isMerged || !spent ? "longer there" : `${duration(spent)} there, longer`;
  return [
    html("b", {}, `The cause is ${trackName(track)} ${run.place(site)}`),
    site.source && ` (${site.source})`,
    `. Since the two last met it spent ${time} than the rank that waited for it.`,
  ];
}

export function chainCard(run, view) {
  const card = html("div", { id: "cause", "aria-live": "polite" });
  const step = (wait, k) => {
    const who = capital(trackName(wait.track));
    const what = ` waited ${duration(wait.length)} in ${wait.site.name} for ${trackName(wait.late)} ${AWAITED[wait.kind]}.`;
    return html("li", {}, k ? [link(who, () => follow(view, wait.row)), " had itself"] : who, what);
  };
  let shown;
  view.onFrame(() => {
    if (shown === view.chain) return;
    card.hidden = !(shown = view.chain);
    if (!shown) return;
    const close = button("Close", () => view.set({ chain: null }));
    const skipped =
      shown.skipped > 0 && html("li", {}, `The delay came through ${counted(shown.skipped, "earlier wait")}.`);
    fill(
      card,
      html("div", { class: "heading" }, html("h3", {}, "Why this wait?"), html("span", { class: "note" }), close),
      html("ol", {}, shown.waits.map(step), skipped, html("li", {}, causeWords(run, shown.cause))),
    );
  });
  return card;
}
