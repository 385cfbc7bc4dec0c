// Sums over the time and the ranks in view.

const LONGEST_WAITS = 6;

export class Statistics {
  #key = "";
  #known = new Map();

  constructor(run, view) {
    Object.assign(this, { run, view });
    this.kinds = ["main", "thread", "team", "stream"].filter((kind) =>
      run.byRank.flat().some((track) => track.kind === kind),
    );
  }

  #remembered(name, work) {
    const { from, to, firstRank, lastRank } = this.view;
    const key = String([from, to, firstRank, lastRank]);
    if (key !== this.#key) this.#known.clear();
    this.#key = key;
    if (!this.#known.has(name)) this.#known.set(name, work());
    return this.#known.get(name);
  }

  /** For each rank in view that has tracks of a kind, give `visit` its time in each site and in nothing deeper. */
  eachRank(kind, visit) {
    const { run, view } = this;
    const { site, end, length } = run.pieces;
    const [from, to] = run.has_timeline ? [view.from, view.to] : [0, Infinity];
    const times = new Float64Array(run.sites.length);
    for (let rank = view.firstRank; rank <= view.lastRank; rank++) {
      const tracks = run.byRank[rank].filter((track) => track.kind === kind);
      times.fill(0);
      for (const track of tracks) {
        const [first, stop] = run.between(track, from, to);
        for (let i = first; i < stop; i++) times[site[i]] += Math.min(end[i], to) - Math.max(end[i] - length[i], from);
      }
      if (kind !== "main") times[0] = 0;
      if (tracks.length) visit(rank, times);
    }
  }

  /**
   * For each site, the mean rank's `own` time and its `total` with all inside it; and the `most` that any rank has,
   * with the `slowest` rank. With `namesakes`, a site's time goes to the one listed for it, and not to its parents.
   */
  of(kind, namesakes) {
    return this.#remembered(`${kind} ${Boolean(namesakes)}`, () => {
      const { sites } = this.run;
      const [own, total, most, slowest] = [0, 0, 0, 0].map(() => new Float64Array(sites.length));
      let tracks = 0;
      this.eachRank(kind, (rank, times) => {
        tracks++;
        for (let n = 0; namesakes && n < sites.length; n++) {
          if (namesakes[n] !== n) [times[namesakes[n]], times[n]] = [times[namesakes[n]] + times[n], 0];
        }
        for (let n = 0; n < sites.length; n++) own[n] += times[n];
        for (let n = sites.length - 1; n >= 0; n--) {
          if (!namesakes && sites[n].parent) times[sites[n].parent] += times[n];
          if (times[n] > most[n]) [most[n], slowest[n]] = [times[n], rank];
          total[n] += times[n];
        }
      });
      const [meanOwn, meanTotal] = [own, total].map((sums) => sums.map((sum) => sum / (tracks || 1)));
      return { own: meanOwn, total: meanTotal, most, slowest, tracks, whole: meanOwn.reduce((a, b) => a + b, 0) };
    });
  }

  /** For each kind, the `totals` of time over all ranks and the `counts`; and the rows of the `longest`. */
  waits() {
    return this.#remembered("waits", () => {
      const { run, view } = this;
      const { track, kind, start, length, others, count } = run.waits;
      const [totals, counts, longest] = [run.wait_kinds.map(() => 0), run.wait_kinds.map(() => 0), []];
      for (let i = 0; i < start.length && start[i] < view.to; i++) {
        const inside = Math.min(start[i] + length[i], view.to) - Math.max(start[i], view.from);
        if (inside <= 0 || !view.hasRank(run.tracks[track[i]].rank)) continue;
        totals[kind[i]] += inside * (1 + others[i] / length[i]);
        counts[kind[i]] += count[i];
        if (longest.length < LONGEST_WAITS || length[i] > length[longest.at(-1)]) {
          longest.push(i);
          longest.sort((a, b) => length[b] - length[a]).splice(LONGEST_WAITS);
        }
      }
      return { totals, counts, longest };
    });
  }
}
