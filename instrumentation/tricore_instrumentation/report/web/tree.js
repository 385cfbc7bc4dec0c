// The call tree, or the flat profile, of what is in view.

import { bar, button, fill, heading, html, link, note, remark, row, section, select, swatch, table } from "dom.js";
import { amount, count, duration, percent } from "format.js";

const KINDS = { main: "main threads", thread: "other Python threads", team: "kernels' threads", stream: "streams" };
const [MOST_CHILDREN, MOST_NAMES] = [8, 20];
/** A region with this share of the time is open until it is folded. */
const OPEN = 0.05;

/** For each site, the first that has its kind and name. */
function namesakesOf(sites) {
  const firsts = new Map();
  const key = ({ kind, name }) => `${kind} ${name}`;
  for (const site of sites.toReversed()) firsts.set(key(site), site.number);
  return sites.map((site) => firsts.get(key(site)));
}

class Tree {
  kind = "main";
  isFlat = false;
  folds = new Map();
  unabridged = new Set();
  body = html("div");

  constructor(run, view, statistics) {
    Object.assign(this, { run, view, statistics, namesakes: namesakesOf(run.sites) });
    this.hasEnergy = run.sites[0].joules > 0;
    view.onPause(() => this.update());
  }

  update() {
    const { run, isFlat } = this;
    this.times = this.statistics.of(this.kind, isFlat && this.namesakes);
    const titles = [
      ["Region", "", "Time", "Share"],
      isFlat ? [] : "Own time",
      run.ranks > 1 ? "Slowest rank" : [],
      "Calls*",
      this.hasEnergy && !isFlat ? `${run.energy.modelled ? "Modelled energy" : "Energy"}*` : [],
    ];
    const outermost = isFlat ? run.sites : [run.sites[0], ...run.sites[0].children];
    fill(this.body, table(titles.flat(), this.rows(outermost, 0, "all")));
  }

  rows(sites, depth, key) {
    const { total, whole } = this.times;
    const timed = sites.filter((site) => total[site.number] > 0).sort((a, b) => total[b.number] - total[a.number]);
    const most = this.isFlat ? MOST_NAMES : MOST_CHILDREN;
    const shown = this.unabridged.has(key) || timed.length === most + 1 ? timed : timed.slice(0, most);
    const rows = shown.map((site) => {
      const canOpen = !this.isFlat && site.number > 0 && site.children.some((child) => total[child.number] > 0);
      const isOpen = canOpen && (this.folds.get(site) ?? total[site.number] >= OPEN * whole);
      return [this.row(site, depth, canOpen, isOpen), isOpen && this.rows(site.children, depth + 1, site)];
    });
    if (shown.length === timed.length) return rows;
    const more = link(`${count(timed.length - shown.length)} more`, () => (this.unabridged.add(key), this.update()));
    return [rows, html("tr", {}, html("td", { colspan: 8, style: `padding-left: ${18 * depth + 34}px` }, more))];
  }

  row(site, depth, canOpen, isOpen) {
    const { run, view, isFlat } = this;
    const { whole } = this.times;
    const [own, total, most, slowest] = ["own", "total", "most", "slowest"].map((key) => this.times[key][site.number]);
    const numbers = isFlat ? this.namesakes.flatMap((first, n) => (first === site.number ? n : [])) : [site.number];
    const isMarked = String(view.marked) === String(numbers);
    const calls = numbers.reduce((sum, n) => sum + run.sites[n].calls, 0);
    const joules = site.joules - (site.number ? 0 : site.children.reduce((sum, child) => sum + child.joules, 0));
    const fold = () => (this.folds.set(site, !isOpen), this.update());
    const opener = { class: "link fold", "aria-expanded": String(isOpen), "aria-label": `Open or fold ${site.name}` };
    const mark = button(site.name, () => view.set({ marked: isMarked ? null : numbers }), { class: "link name" });
    const name = html(
      "span",
      { class: "branch", style: `margin-left: ${18 * depth + (canOpen ? 0 : 18)}px` },
      canOpen && button(isOpen ? "▾" : "▸", fold, opener),
      swatch(site.ink),
      html("span", {}, mark, remark(site.source)),
    );
    const cells = [
      name,
      bar([own / whole, site.ink], [(total - own) / whole, site.ink, 0.35]),
      duration(total),
      percent(total / whole),
    ];
    if (!isFlat) cells.push(duration(own));
    if (run.ranks > 1) cells.push([duration(most), remark(`rank ${slowest}`)]);
    cells.push(calls ? count(calls) : "");
    if (this.hasEnergy && !isFlat) cells.push(amount(joules, "J"));
    return Object.assign(row(...cells), { className: isMarked ? "chosen" : "" });
  }
}

export function tree(run, view, statistics) {
  const callTree = new Tree(run, view, statistics);
  const change = (changes) => Object.assign(callTree, changes).update();
  const kinds = statistics.kinds.map((kind) => [kind, KINDS[kind]]);
  const groupings = Object.entries({ tree: "by call path", flat: "by name" });
  const choices = [
    kinds.length > 1 && select("Threads", kinds, (kind) => change({ kind })),
    select("Grouping", groupings, (how) => change({ isFlat: how === "flat" })),
  ];
  const hint = note(
    "The mean rank's time in view. Click a name to pick it out above. * is of the whole run and all ranks.",
  );
  return section("tree", heading("Call tree", hint, choices), callTree.body);
}
