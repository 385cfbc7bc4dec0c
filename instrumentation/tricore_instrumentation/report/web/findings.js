// What the rules found, the costliest first.

import { bar, heading, html, note, section } from "dom.js";
import { count, percent, seconds } from "format.js";

const INKS = { low: "other", medium: "mpi", high: "wait" };

function finding(own, number) {
  const parts = [
    ["What", own.explanation],
    ["Remedy", own.remedy],
    ["Gain", own.gain !== null && `about ${seconds(own.gain)} (estimated)`],
    ["Evidence", own.readings.join("; ")],
    ["Rule", `${own.rule}, at ${own.severity} severity`],
  ];
  const where = [own.place, own.source].filter(Boolean).join(", ");
  return html(
    "details",
    { class: "finding", open: number === 0 },
    html(
      "summary",
      {},
      html("span", { class: "what" }, html("b", {}, own.title), " ", html("span", { class: "note" }, where)),
      bar([own.share, INKS[own.severity]]),
      html("span", { class: "cost" }, `${seconds(own.seconds)}, ${percent(own.share)}`),
    ),
    html(
      "dl",
      { class: "about" },
      parts.map(([label, text]) => Boolean(text) && [html("dt", {}, label), html("dd", {}, text)]),
    ),
  );
}

export function findings({ advice }) {
  const others = advice.count - advice.findings.length;
  const hint = advice.count ? "By the time that each costs the run. Click one for its remedy." : "None.";
  return section(
    "findings",
    heading("Findings", note(hint)),
    advice.doubts.map((doubt) => html("p", { class: "warning" }, doubt)),
    advice.findings.map(finding),
    others > 0 && note(`tricore advise --json gives ${count(others)} more.`),
    html(
      "details",
      { class: "note" },
      html("summary", {}, "The other rules"),
      advice.notes.map((line) => note(line)),
    ),
  );
}
