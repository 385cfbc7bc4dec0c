// A run's report, in a sandboxed frame that has no access to the portal's page or token.

import { address } from "address.js";
import { entryPath, fetchJson, request, save } from "api.js";
import { button, html, note } from "dom.js";
import { anchor } from "widgets.js";

export async function report(params) {
  const entry = await fetchJson(entryPath(params.get("id") || "none"));
  const page = await (await request(entryPath(entry.id, "report"))).text();
  const frame = html("iframe", { src: "viewer", title: "Report", sandbox: "allow-scripts" });
  frame.addEventListener("load", () => frame.contentWindow.postMessage(page, "*"), { once: true });
  const keep = button("Save as one HTML file", () =>
    save(new Blob([page], { type: "text/html" }), `${entry.name}.html`),
  );
  const title = html("h1", { class: "back" }, anchor(entry.name, address("entry", { id: entry.id })));
  return [html("div", { class: "heading" }, title, note(), keep), frame];
}
