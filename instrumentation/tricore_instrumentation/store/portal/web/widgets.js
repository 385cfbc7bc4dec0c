// Small elements that several views use, beyond those of the report's dom.js.

import { address } from "address.js";
import { sentences } from "answer.js";
import { button, fill, html, remark, swatch } from "dom.js";

const SERIES_INKS = ["work-0", "mpi", "work-1", "packing", "work-3", "copy", "io", "work-2"];
const TOAST_MILLISECONDS = 6000;

export const seriesInk = (k) => SERIES_INKS[k % SERIES_INKS.length];
export const when = (date) => new Date(date).toLocaleString("sv-SE").slice(0, 16);

export const anchor = (text, href, kind) => html("a", { href, class: kind }, text);
export const entryLink = ({ id, label }) => html("a", { href: address("entry", { id }), title: label }, label);
export const namedLink = (named) => [entryLink(named), named.is_benchmark && remark("benchmark")];
export const incompleteMark = ({ incomplete }) =>
  incomplete ? html("span", { class: "worse", title: incomplete }, "incomplete") : null;
export const controls = (...children) => html("div", { class: "controls" }, children);
export const chooser = (...children) => html("section", { class: "controls choose" }, children);
export const labelled = (text, ...control) => html("label", {}, text, control);
export const classed = (kind, child) => html("div", { class: kind }, child);

export const verdict = (lines, ...rest) => html("section", { id: "answer", class: "answer" }, sentences(lines), rest);

const fact = ([label, value]) => (value ? [html("dt", {}, label), html("dd", {}, value)] : null);
export const facts = (pairs) => html("dl", { class: "about" }, pairs.map(fact));

const legendItem = ([ink, words]) => html("li", {}, swatch(ink), words);
export const legend = (items) => html("ul", { class: "legend" }, items.map(legendItem));

/** The values for a menu: the `limit` keys with the highest counts, and the one that is `chosen` at present. */
export function commonest(counts, limit, chosen) {
  const values = Object.keys(counts).filter(Boolean);
  const common = values.sort((a, b) => counts[b] - counts[a]).slice(0, limit);
  return [...new Set([...common, chosen].filter(Boolean))];
}

export const chip = (text, href, drop) =>
  html(
    "span",
    { class: "chip", title: text },
    href ? anchor(text, href) : html("span", {}, text),
    drop && button("×", drop, { class: "link", "aria-label": `Remove ${text}` }),
  );

export const tagChip = (tag, drop) => chip(tag, address("browse", { tag }), drop);

/** The server's messages set commands in backticks. */
const withCode = (text) => text.split("`").map((part, k) => (k % 2 ? html("code", {}, part) : part));

export const empty = (title, text, ...actions) =>
  html("section", { class: "empty" }, html("h1", {}, title), html("p", {}, withCode(text)), controls(actions));

let toastTimer;

export function toast(text) {
  const box = fill(document.getElementById("toast"), text);
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), TOAST_MILLISECONDS);
}

let jobs = 0;

/** Mark the page as busy during some work, and tell the reader if it fails. */
export async function working(work) {
  document.body.ariaBusy = ++jobs > 0;
  try {
    await work();
  } catch (error) {
    toast(error.message);
  } finally {
    document.body.ariaBusy = --jobs > 0;
  }
}

export const action = (text, work, attributes) => button(text, () => working(work), attributes);

export function form(submit, ...children) {
  const onsubmit = (event) => (event.preventDefault(), working(() => submit(event.target.elements)));
  return html("form", { onsubmit }, children);
}

/** A canvas does not follow CSS, so `redraw` is called once it is on the page, and when the theme or width changes. */
export const drawn = (element, redraw) => (element.classList.add("drawn"), Object.assign(element, { redraw }));
export const redrawAll = () => document.querySelectorAll(".drawn").forEach((element) => element.redraw());
