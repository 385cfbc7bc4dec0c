// Build elements. A string always becomes text, and never markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

/** Replace a node's children. Arrays are flattened, and what is false or missing is left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (...text) => html("p", { class: "note" }, text);
export const remark = (text) => (text ? html("span", { class: "note" }, " ", text) : null);
export const button = (text, onclick, attributes) => html("button", { type: "button", onclick, ...attributes }, text);
export const link = (text, onclick) => button(text, onclick, { class: "link" });
export const swatch = (ink, kind = "") => html("span", { class: `swatch ${kind}`, style: `background: var(--${ink})` });
export const heading = (title, ...rest) => html("div", { class: "heading" }, html("h2", {}, title), rest);
export const section = (id, ...children) => html("section", { id }, children);

export function checkbox(text, checked, change) {
  const onchange = (event) => change(event.target.checked);
  return html("label", {}, html("input", { type: "checkbox", checked, onchange }), text);
}

/** `options` are pairs of a value and its words. */
export function select(label, options, change, chosen) {
  const onchange = (event) => change(event.target.value);
  const option = ([value, text]) => html("option", { value, selected: value === chosen }, text);
  return html("select", { "aria-label": label, onchange }, options.map(option));
}

/** A horizontal bar. Each part is [share, ink, opacity], of which the last two are optional. */
export function bar(...parts) {
  const style = ([share, ink, opacity = 1]) =>
    `width: ${100 * share}%; opacity: ${opacity}; background: ${ink ? `var(--${ink})` : "none"}`;
  const segment = (part) => html("div", { style: style(part) });
  return html("div", { class: "bar" }, parts.map(segment));
}

/** Wrap each item in an element of this tag. */
export const each = (tag, items) => items.map((item) => html(tag, {}, item));
export const row = (...cells) => html("tr", {}, each("td", cells));

export function table(titles, rows) {
  const head = html("thead", {}, html("tr", {}, each("th", titles)));
  return html("div", { class: "scroll" }, html("table", {}, head, html("tbody", {}, rows)));
}
