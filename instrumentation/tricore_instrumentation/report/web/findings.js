// What the rules found, the costliest first.

import { bar, heading, html, note, section } from "dom.js";
import { lineLink } from "flames.js";
import { count, percent, seconds } from "format.js";

const INKS = { low: "other", medium: "mpi", high: "wait" };

function finding(run, view, own, number) {
  const { stretch } = own.part === run.window.name ? run.window : run.scope;
  const line = run.samples?.ownLines.get(own.source);
  const parts = [
    ["Where", line && lineLink(view, `${line.function} (${line.source})`, line.source, stretch)],
    ["What", own.explanation],
    ["Remedy", own.remedy],
    ["Gain", own.gain !== null && `about ${seconds(own.gain)} (estimated)`],
    ["Evidence", own.readings.join("; ")],
    ["Rule", `${own.rule}, at ${own.severity} severity`],
  ];
  const part = !run.window.is_whole && html("div", { class: "note" }, `of ${own.part}`);
  const where = [own.place, own.source].filter(Boolean).join(", ");
  return html(
    "details",
    { class: "finding", open: number === 0 },
    html(
      "summary",
      {},
      html("span", { class: "what" }, html("b", {}, own.title), " ", html("span", { class: "note" }, where)),
      bar([own.share, INKS[own.severity]]),
      html("span", { class: "cost" }, `${seconds(own.seconds)}, ${percent(own.share)}`, part),
    ),
    html(
      "dl",
      { class: "about" },
      parts.map(([label, text]) => Boolean(text) && [html("dt", {}, label), html("dd", {}, text)]),
    ),
  );
}

export function findings(run, view) {
  const { advice } = run;
  const others = advice.count - advice.findings.length;
  const order = run.window.name === run.scope.name ? "" : `Those of ${run.window.name} come first. `;
  const hint = advice.count ? `${order}By the time that each costs the run. Click one for its remedy.` : "None.";
  return section(
    "findings",
    heading("Findings", note(hint)),
    advice.doubts
      .filter((doubt) => !run.headlines.includes(doubt))
      .map((doubt) => html("p", { class: "warning" }, doubt)),
    advice.findings.map((own, number) => finding(run, view, own, number)),
    others > 0 && note(`tricore advise --json gives ${count(others)} more.`),
    html(
      "details",
      { class: "note" },
      html("summary", {}, "The other rules"),
      advice.notes.map((line) => note(line)),
    ),
  );
}
