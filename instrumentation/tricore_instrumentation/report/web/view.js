// What the reader is looking at. Pictures follow each change in the next frame, and tables once changes pause.

const SHORTEST = 100;
const PAUSE = 100;
/** The properties that `back` restores. */
const PLACE = ["from", "to", "firstRank", "lastRank", "track", "chain", "flame"];

export class View {
  #pictures = [];
  #tables = [];
  #history = [];
  #gesture = null;
  #frame = 0;
  #timer = 0;

  constructor(run) {
    this.run = run;
    [this.from, this.to] = run.focus ?? [0, run.length];
    [this.firstRank, this.lastRank] = [0, run.ranks - 1];
    /** The track whose call stack is shown. */
    this.track = run.byRank[run.causes[0]?.rank]?.[0] ?? run.byRank.find((tracks) => tracks.length)?.[0];
    /** The wait that is being explained, and the numbers of the sites that stand out. */
    this.chain = this.marked = null;
    /** Whether the flame graph `isOneRank`, the box that is its `root`, and the `source` of a line that stands out. */
    this.flame = {};
    this.shows = { threads: true, messages: true, path: false };
  }

  get length() {
    return this.to - this.from;
  }

  get hasAllRanks() {
    return this.lastRank - this.firstRank === this.run.ranks - 1;
  }

  get isWhole() {
    return this.length === this.run.length && this.hasAllRanks;
  }

  get canGoBack() {
    return this.#history.length > 0;
  }

  hasRank(rank) {
    return rank >= this.firstRank && rank <= this.lastRank;
  }

  onFrame(draw) {
    this.#pictures.push(draw);
  }

  onPause(update) {
    this.#tables.push(update);
  }

  /** A change that `back` undoes. Those in a row that have the same `gesture`, which is any object, are one step. */
  go(changes, gesture = {}) {
    const before = Object.fromEntries(PLACE.map((key) => [key, this[key]]));
    this.set(changes);
    if (PLACE.every((key) => this[key] === before[key])) return;
    if (gesture !== this.#gesture) this.#history.push(before);
    this.#gesture = gesture;
  }

  /** Go to the times and the ranks of another view, as far as this run has them. */
  adopt({ from, to, firstRank, lastRank }) {
    const hasTimes = this.run.has_timeline && 0 <= from && from < Math.min(to, this.run.length);
    const hasRanks = 0 <= firstRank && firstRank <= lastRank && lastRank < this.run.ranks;
    this.go({ ...(hasTimes && { from, to: Math.min(to, this.run.length) }), ...(hasRanks && { firstRank, lastRank }) });
  }

  back() {
    this.#gesture = null;
    if (this.canGoBack) this.set(this.#history.pop());
  }

  reset() {
    const flame = this.flame.root ? { ...this.flame, root: null } : this.flame;
    this.go({ from: 0, to: this.run.length, firstRank: 0, lastRank: this.run.ranks - 1, chain: null, flame });
  }

  zoom(factor, gesture, around = (this.from + this.to) / 2) {
    factor = Math.max(factor, SHORTEST / this.length);
    this.go({ from: around - (around - this.from) * factor, to: around + (this.to - around) * factor }, gesture);
  }

  pan(time, gesture) {
    this.go({ from: this.from + time, to: this.to + time }, gesture);
  }

  set(changes) {
    Object.assign(this, changes);
    const length = Math.min(Math.max(Math.round(this.length), SHORTEST), this.run.length);
    this.from = Math.min(Math.max(Math.round(this.from), 0), this.run.length - length);
    this.to = this.from + length;
    document.body.ariaBusy = "true";
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#pictures.forEach((draw) => draw());
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#settle(), PAUSE);
    });
  }

  #settle() {
    if (this.#frame) return;
    this.#tables.forEach((update) => update());
    document.body.ariaBusy = "false";
  }

  redraw() {
    this.#pictures.forEach((draw) => draw());
    this.#settle();
  }

  close() {
    this.#pictures = [];
    this.#tables = [];
  }
}
