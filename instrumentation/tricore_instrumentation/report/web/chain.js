// From a wait, through the waits of the ranks that were late, to the work that held them all up.

import { button, fill, html, link } from "dom.js";
import { lineLink } from "flames.js";
import { capital, counted, duration, source } from "format.js";
import { trackName } from "run.js";
import { functionName } from "samples.js";

const MOST_STEPS = 8;
export const WAIT_NAMES = { late_sender: "late sender", late_receiver: "late receiver", collective: "at a collective" };
const AWAITED = { late_sender: "to send", late_receiver: "to receive", collective: "to arrive" };

export function waitAt(run, row) {
  const { track, late_track, site, kind, start, length, stalled, unfinished } = run.waits;
  const times = { start: start[row], length: length[row], end: start[row] + length[row] };
  const tracks = { track: run.tracks[track[row]], late: run.tracks[late_track[row]] };
  const states = { isStalled: stalled[row] > 0, isUnfinished: unfinished[row] > 0 };
  return { row, site: run.sites[site[row]], kind: run.wait_kinds[kind[row]], ...tracks, ...times, ...states };
}

/** What a late rank was doing in a site. Its own waits are passed on, so what is left of MPI is the transfer. */
export const doing = (run, site) => `${site.ink === "mpi" ? "moving data, " : ""}${run.place(site)}`;

/** At a chain's end: the `late` rank's time since the two last met, and the `waiting` one's until it waited. */
function stretchesOf({ waits, tracks }, row) {
  const to = waits.cause_end[row];
  const late = { track: tracks[waits.cause_track[row]], from: to - waits.cause_length[row], to };
  return { late, waiting: { ...late, track: tracks[waits.origin_track[row]], to: to - waits.origin_length[row] } };
}

/** A wait's cause. Its times are the longest stay in the site since the ranks last synchronised, or all that time. */
export function causeOf(run, row) {
  const [{ late, waiting }, site] = [stretchesOf(run, row), run.sites[run.waits.cause_site[row]]];
  const { track, from, to } = late;
  const line = site && run.samples?.slowerLine(site, late, waiting);
  const cause = { track, site, line, start: from, end: to, spent: 0 };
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

/**
 * A wait that a root cause's rank caused, or -1. Those that arose in the part that is judged come first, then those
 * that end in the cause's site, then those before which its line was sampled, and then the longest.
 */
export function exampleOf(run, { rank, site, lines }) {
  const { cause_track, cause_site, start, length } = run.waits;
  const { from, to } = run.window.stretch;
  const line = lines.length > 0 && run.samples?.ownLines.get(source(lines[0]));
  let [best, most] = [-1, 0];
  for (let row = 0; row < length.length; row++) {
    if (run.tracks[cause_track[row]].rank !== rank) continue;
    const { late } = stretchesOf(run, row);
    const inside = (late.from >= from && late.from < to) + (start[row] < to && start[row] + length[row] > from);
    const worth = (hasLine) => length[row] + run.length * (4 * inside + 2 * (cause_site[row] === site) + hasLine);
    if (worth(Boolean(line)) < most) continue;
    const score = worth(Boolean(line) && run.samples.lines(run.sites[site], late).has(line));
    if (score >= most) [best, most] = [row, score];
  }
  return best;
}

const named = (view, line, { rank }, stretch) =>
  lineLink(view, `${line.function} (${line.source})`, line.source, { rank, ...stretch });

/** Name the cause's line. If this wait has too few samples, name the root cause's usual line, and say so. */
function lineWords(view, { track, site, line, start }) {
  const { causes, window } = view.run;
  if (line) return [" The extra time was chiefly in ", named(view, line, track), "."];
  const usual = causes.find((cause) => cause.rank === track.rank && cause.site === site.number)?.lines[0];
  if (!usual || start < window.stretch.from || start > window.stretch.to) return null;
  const name = named(view, { function: functionName(usual.function), source: source(usual) }, track, window.stretch);
  return [` Over ${window.name}, its extra time there was chiefly in `, name, "."];
}

function causeWords(view, cause) {
  const { run } = view;
  const { track, site, spent, isMerged } = cause;
  if (!site && run.stuck.some(({ rank, deadlocked }) => deadlocked && rank === track.rank))
    return [html("b", {}, "This looks like a deadlock"), `: ${trackName(track)} is itself waiting as the record ends.`];
  if (!site)
    return [html("b", {}, `The trail ends at ${trackName(track)}`), ": no region was found in which it lost the time."];
  if (!site.number && cause.line) {
    const words = html("b", {}, `The cause is ${trackName(track)} in `, named(view, cause.line, track));
    return [words, ". Since the two last met it spent longer there than the rank that waited for it."];
  }
  const time = isMerged || !spent ? "longer there" : `${duration(spent)} there, longer`;
  return [
    html("b", {}, `The cause is ${trackName(track)} ${doing(run, site)}`),
    site.source && ` (${site.source})`,
    `. Since the two last met it spent ${time} than the rank that waited for it.`,
    lineWords(view, cause),
  ];
}

export function chainCard(run, view) {
  const card = html("div", { id: "cause", "aria-live": "polite" });
  const step = (wait, k) => {
    const who = capital(trackName(wait.track));
    const why = wait.isStalled ? "to come back into MPI, and move the message" : AWAITED[wait.kind];
    const late = trackName(wait.late);
    const whom = wait.isUnfinished ? `, held up by ${late}, and is still waiting` : ` for ${late} ${why}`;
    const what = ` waited ${duration(wait.length)} in ${wait.site.name}${whom}.`;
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
      html("ol", {}, shown.waits.map(step), skipped, html("li", {}, causeWords(view, shown.cause))),
    );
  });
  return card;
}
