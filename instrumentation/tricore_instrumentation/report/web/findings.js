// What the rules found, the costliest first.

import { bar, heading, html, note, section } from "dom.js";
import { lineLink } from "flames.js";
import { count, percent, seconds } from "format.js";

const INKS = { low: "other", medium: "mpi", high: "wait" };

function card(run, view, finding, number) {
  const { stretch } = finding.part === run.window.name ? run.window : run.scope;
  const line = run.samples?.ownLines.get(finding.source);
  const parts = [
    ["Where", line && lineLink(view, `${line.function} (${line.source})`, line.source, stretch)],
    ["What", finding.explanation],
    ["Remedy", finding.remedy],
    ["Gain", finding.gain !== null && `about ${seconds(finding.gain)} (estimated)`],
    ["Evidence", finding.readings.join("; ")],
    ["Rule", `${finding.rule}, at ${finding.severity} severity`],
  ];
  const part = !run.window.is_whole && html("div", { class: "note" }, `of ${finding.part}`);
  const where = html("span", { class: "note" }, [finding.place, finding.source].filter(Boolean).join(", "));
  const what = html("span", { class: "what" }, html("b", {}, finding.title), " ", where);
  const cost = html("span", { class: "cost" }, `${seconds(finding.seconds)}, ${percent(finding.share)}`, part);
  const summary = html("summary", {}, what, bar([finding.share, INKS[finding.severity]]), cost);
  const terms = parts.map(([label, text]) => Boolean(text) && [html("dt", {}, label), html("dd", {}, text)]);
  return html("details", { class: "finding", open: number === 0 }, summary, html("dl", { class: "about" }, terms));
}

export function findings(run, view) {
  const { advice } = run;
  const others = advice.count - advice.findings.length;
  const order = run.window.name === run.scope.name ? "" : `Those of ${run.window.name} come first. `;
  const hint = advice.count ? `${order}By the time that each costs the run. Click one for its remedy.` : "None.";
  const notes = advice.notes.map((line) => note(line));
  return section(
    "findings",
    heading("Findings", note(hint)),
    advice.doubts
      .filter((doubt) => !run.headlines.includes(doubt))
      .map((doubt) => html("p", { class: "warning" }, doubt)),
    advice.findings.map((finding, number) => card(run, view, finding, number)),
    others > 0 && note(`tricore advise --json gives ${count(others)} more.`),
    html("details", { class: "note" }, html("summary", {}, "The other rules"), notes),
  );
}
