// One run's data, as content.py gives it, and the searches that the views share.

/** A binary search: the first index from `lo` up to `hi` whose value is greater than `value`. */
export function after(values, value, lo = 0, hi = values.length) {
  while (lo < hi) {
    const middle = (lo + hi) >> 1;
    if (values[middle] > value) hi = middle;
    else lo = middle + 1;
  }
  return lo;
}

export class Run {
  constructor(content) {
    Object.assign(this, content);
    const { counts, length } = this.pieces;
    const end = (this.pieces.end = new Float64Array(length.length));
    /** For each rank, its tracks. The main thread comes first. */
    this.byRank = Array.from({ length: this.ranks }, () => []);
    let piece = 0;
    this.tracks.forEach((track, number) => {
      Object.assign(track, { number, first: piece, stop: piece + counts[number], isMain: track.kind === "main" });
      for (let time = track.start; piece < track.stop; piece++) end[piece] = time += length[piece];
      Object.assign(track, { end: counts[number] ? end[piece - 1] : track.start, unfinished: [] });
      if (track.isMain || counts[number] > 1) this.byRank[track.rank].push(track);
    });
    const order = new Intl.Collator("en", { numeric: true }).compare;
    for (const list of this.byRank) list.sort((a, b) => b.isMain - a.isMain || order(a.kind + a.name, b.kind + b.name));
    this.sites.forEach((site, number) => {
      Object.assign(site, { number, children: [], depth: number ? this.sites[site.parent].depth + 1 : 0 });
      if (number) this.sites[site.parent].children.push(site);
    });
    this.unfinished.track.forEach((number, i) => {
      const [track, { site, start, end }] = [this.tracks[number], this.unfinished];
      track?.unfinished.push({ site: this.sites[site[i]], start: start[i], end: end[i], isLast: end[i] >= track.end });
    });
    for (const part of [this.window, this.scope]) {
      part.stretch = part.is_whole ? { from: 0, to: this.length } : { from: part.start * 1e9, to: part.end * 1e9 };
      part.name = part.is_whole ? "the whole run" : part.name;
    }
  }

  /** The first of a track's pieces that meets a stretch of time, and the one after the last. */
  between(track, from, to) {
    const first = after(this.pieces.end, from, track.first, track.stop);
    const stop = to <= track.start ? first : after(this.pieces.end, to - 1e-3, first, track.stop) + 1;
    return [first, Math.min(stop, track.stop)];
  }

  piece(number) {
    const { site, end, length, merged } = this.pieces;
    const times = { start: end[number] - length[number], end: end[number], length: length[number] };
    return { site: this.sites[site[number]], isMerged: merged[number] > 0, ...times };
  }

  pieceAt(track, time) {
    const number = after(this.pieces.end, time, track.first, track.stop);
    return number < track.stop && time >= track.start ? this.piece(number) : null;
  }

  /** From the outermost region down to the site. */
  path(site) {
    const sites = [site];
    while (sites[0].parent) sites.unshift(this.sites[sites[0].parent]);
    return sites;
  }

  place(site) {
    return site.number ? `in ${this.pathName(site)}` : "outside any region";
  }

  pathName(site) {
    return this.path(site)
      .map(({ name }) => name)
      .join(" › ");
  }
}

/** A track's call of a site at a time, if the record lacks one of its ends. It `isLast` if the record ends in it. */
export const unfinishedAt = (track, site, time) =>
  track.unfinished.find((call) => call.site === site && call.start <= time && time <= call.end);
export const unfinishedWord = (call) => (call ? (call.isLast ? " (unfinished)" : " (incomplete)") : "");
export const unfinishedWords = (call) =>
  call &&
  (call.isLast
    ? "Unfinished: it has not returned where the record ends."
    : "Incomplete: one of its ends is in a part of the record that is lost.");

export const ownName = ({ kind, name }) =>
  kind === "stream" ? `stream ${name}` : kind === "main" ? "main thread" : name;
export const trackName = (track) => `rank ${track.rank}${track.isMain ? "" : `, ${ownName(track)}`}`;
