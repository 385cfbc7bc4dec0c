// Who was waiting for whom when the record broke off.

import { html, link, remark, row, table } from "dom.js";
import { count, moment, seconds, source } from "format.js";

const MOST_NAMED = 6;

function awaited({ waits_for: ranks }) {
  const others = ranks.length > MOST_NAMED ? ` and ${count(ranks.length - MOST_NAMED)} more` : "";
  return ranks.length
    ? `rank${ranks.length > 1 ? "s" : ""} ${ranks.slice(0, MOST_NAMED).join(", ")}${others}`
    : "unknown";
}

export function hangs(run, view) {
  const line = (stuck) => {
    const show = () => {
      const from = Math.max(0, (stuck.since - stuck.seconds / 6) * 1e9);
      view.go({ from, to: run.length, firstRank: 0, lastRank: run.ranks - 1, track: run.byRank[stuck.rank][0] });
      document.getElementById("timeline").scrollIntoView();
    };
    return row(
      [link(`Rank ${stuck.rank} in ${stuck.path.join(" › ")}`, show), remark(source(stuck))],
      [awaited(stuck), stuck.deadlocked && remark("deadlock")],
      moment(stuck.since * 1e9, run.length / 1000, run.length),
      seconds(stuck.seconds),
    );
  };
  const titles = [run.running ? "Waiting now" : "Waiting as the record ends", "For", "Since", "Time"];
  return run.stuck.length > 0 && html("div", { id: "stuck" }, table(titles, run.stuck.map(line)));
}
