// What the reader is looking at. Pictures follow each change in the next frame, and tables once changes pause.

const SHORTEST = 100;
const PAUSE = 100;

export class View {
  #pictures = [];
  #tables = [];
  #history = [];
  #frame = 0;
  #timer = 0;

  constructor(run) {
    this.run = run;
    [this.from, this.to] = run.focus ?? [0, run.length];
    [this.firstRank, this.lastRank] = [0, run.ranks - 1];
    /** The one whose call stack is shown. */
    this.track = run.byRank[run.causes[0]?.rank]?.[0] ?? run.byRank.find((own) => own.length)?.[0];
    /** The wait that is being explained, and the numbers of the sites that stand out. */
    this.chain = this.marked = null;
    this.shows = { threads: true, messages: true, path: false };
  }

  get length() {
    return this.to - this.from;
  }

  get isWhole() {
    return this.length === this.run.length && this.lastRank - this.firstRank === this.run.ranks - 1;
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

  /** A change that `back` undoes. */
  go(changes) {
    const { from, to, firstRank, lastRank, track, chain } = this;
    this.#history.push({ from, to, firstRank, lastRank, track, chain });
    this.set(changes);
  }

  back() {
    if (this.canGoBack) this.set(this.#history.pop());
  }

  reset() {
    this.go({ from: 0, to: this.run.length, firstRank: 0, lastRank: this.run.ranks - 1, chain: null });
  }

  zoom(factor, around = (this.from + this.to) / 2) {
    factor = Math.max(factor, SHORTEST / this.length);
    this.set({ from: around - (around - this.from) * factor, to: around + (this.to - around) * factor });
  }

  pan(time) {
    this.set({ from: this.from + time, to: this.to + time });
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
