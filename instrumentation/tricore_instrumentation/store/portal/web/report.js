// A run's report, in a frame that can reach nothing of the portal's.

import { address } from "address.js";
import { ask, entryPath, request, save } from "api.js";
import { button, html, note } from "dom.js";
import { anchor } from "parts.js";

export async function report(params) {
  const entry = await ask(entryPath(params.get("id") || "none"));
  const page = await (await request(entryPath(entry.id, "report"))).text();
  const frame = html("iframe", { src: "viewer", title: "Report", sandbox: "allow-scripts" });
  frame.addEventListener("load", () => frame.contentWindow.postMessage(page, "*"), { once: true });
  const keep = button("Save as one HTML file", () =>
    save(new Blob([page], { type: "text/html" }), `${entry.name}.html`),
  );
  const title = html("h1", { class: "back" }, anchor(entry.name, address("entry", { id: entry.id })));
  return [html("div", { class: "heading" }, title, note(), keep), frame];
}
