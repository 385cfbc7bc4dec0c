// Keep the zoom in the page's address, as in #run=2&from=4.3&to=4.31&ranks=0-3. A reload or a link then finds it again.

/** The number of the run that the address names, counted from 0, and what it says of that run's view. */
export function bookmarked() {
  const params = new URLSearchParams(location.hash.slice(1));
  const [from, to] = ["from", "to"].map((name) => Math.round(parseFloat(params.get(name)) * 1e9));
  const [firstRank, lastRank] = (params.get("ranks") ?? "").split("-").map((text) => parseInt(text));
  return { number: params.get("run") - 1, zoom: { from, to, firstRank, lastRank } };
}

export function bookmark(view, number) {
  const zoom = `from=${view.from / 1e9}&to=${view.to / 1e9}&ranks=${view.firstRank}-${view.lastRank}`;
  // The address is given whole, since in a notebook's frame a bare fragment would be taken for one of the notebook's.
  const address = Object.assign(new URL(location.href), { hash: `run=${number + 1}&${zoom}` });
  history.replaceState(null, "", address);
}
