// Who sent how much to whom, in view.

import { heading, note, section, select } from "dom.js";
import { amount, counted } from "format.js";
import { heatMap, Traffic } from "heat.js";

/** A message counts when its send begins. */
function sums({ messages }, view) {
  const found = new Traffic(view.firstRank, view.lastRank);
  const { start, sender, receiver, bytes, count } = messages;
  for (let i = 0; i < start.length && start[i] <= view.to; i++) {
    if (start[i] < view.from || !view.hasRank(sender[i]) || !view.hasRank(receiver[i])) continue;
    found.add(sender[i], receiver[i], bytes[i], count[i]);
  }
  return found;
}

export function matrix(run, view) {
  const [map, total] = [heatMap((firstRank, lastRank) => view.go({ firstRank, lastRank })), note()];
  let measure = "bytes";
  const update = () => {
    const found = sums(run, view);
    map.show(found, measure, card.clientWidth - 40);
    const blocks = found.size > 1 ? `, in blocks of ${found.size} ranks` : "";
    total.textContent = `${counted(found.total("count"), "message")} in view, ${amount(found.total("bytes"), "B")}${blocks}`;
  };
  view.onPause(update);
  const measures = Object.entries({ bytes: "bytes", count: "messages" });
  const choice = select("Measure", measures, (value) => ((measure = value), update()));
  const card = section("matrix", heading("Communication", total, choice), map.canvas);
  return card;
}
