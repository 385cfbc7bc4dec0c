// An ink is a colour with a meaning. Work is cool, and MPI is warm. They are stacked in this order.

const NAMED = 6;
const KINDS = [
  ["other", "other work"],
  ["packing", "packing"],
  ["copy", "copies"],
  ["io", "files"],
  ["setup", "set-up"],
  ["outside", "outside any region"],
  ["mpi", "MPI and waiting"],
  ["dimmed", "all else"],
];
const OF_KIND = { packing: "packing", copy: "copy", io: "io", setup: "setup", mpi: "mpi", waiting: "mpi" };

export const INKS = [...Array.from({ length: NAMED }, (_, k) => `work-${k}`), ...KINDS.map(([ink]) => ink)];
export const DIMMED = INKS.indexOf("dimmed");

/** Give each site of some runs its `ink`. The longest regions and kernels get their own, the same in every run. */
export function assignInks(runs) {
  const shares = new Map();
  for (const run of runs) {
    const times = new Float64Array(run.sites.length);
    const { site, length } = run.pieces;
    for (let i = 0; i < site.length; i++) times[site[i]] += length[i] / run.length / run.ranks;
    run.sites.forEach(({ kind, name }, number) => {
      if (number && times[number] && !OF_KIND[kind]) shares.set(name, (shares.get(name) ?? 0) + times[number]);
    });
  }
  const names = [...shares.keys()].sort((a, b) => shares.get(b) - shares.get(a)).slice(0, NAMED);
  for (const run of runs) {
    run.inkNames = [...Array.from({ length: NAMED }, (_, k) => names[k]), ...KINDS.map(([, words]) => words)];
    run.inkOf = ({ kind, name }) => OF_KIND[kind] ?? (names.includes(name) ? `work-${names.indexOf(name)}` : "other");
    run.sites.forEach((site, number) => (site.ink = number ? run.inkOf(site) : "outside"));
  }
}

/** For each site, a place in INKS. If some sites are `marked`, all that lie outside them are dimmed. */
export function inkNumbers(run, marked) {
  const isLit = [];
  run.sites.forEach((site, n) => isLit.push(!marked || marked.includes(n) || (site.parent > 0 && isLit[site.parent])));
  return Uint8Array.from(run.sites, (site, number) => (isLit[number] ? INKS.indexOf(site.ink) : DIMMED));
}
