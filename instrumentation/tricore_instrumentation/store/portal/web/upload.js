// Add records, profiles, probes and other tools' results to the store.

import { address, changed } from "address.js";
import { ask } from "api.js";
import { button, fill, heading, html, link, note, row, section, table } from "dom.js";
import { chosenFolder, dropped } from "folders.js";
import { amount, counted } from "format.js";
import { labelFields, tagsIn } from "labels.js";
import { mixOf } from "mix.js";
import { anchor, classed, empty, entryLink, form, working } from "parts.js";

const LABELS = ["app", "version", "experiment", "notes"];

function outcome({ entry, new: isNew }) {
  const { id, kind } = entry;
  const next = mixOf(entry)
    ? anchor("which benchmark is most like it?", address("clusters", { like: id }))
    : kind === "run" && anchor("open its report", address("report", { id }));
  const words = html("span", { class: "better" }, isNew ? `Added the ${kind} ` : "Already in the store, as ");
  return [words, entryLink({ id, label: entry.name }), next && [" · ", next]];
}

async function send(file, fields, mostBytes) {
  if (file.size > mostBytes) throw new Error(`It is larger than the ${amount(mostBytes, "B")} that this server takes.`);
  const labels = Object.fromEntries(LABELS.map((name) => [name, fields[name].value.trim()]));
  const params = changed("", { ...labels, tag: tagsIn(fields.tags.value), file: file.name });
  const headers = { "Content-Type": "application/octet-stream" };
  return outcome(await ask("entries", params, { method: "POST", headers, body: file }));
}

function dropZone(add) {
  const input = (attributes, convert) => {
    const made = html("input", { type: "file", hidden: true, ...attributes });
    made.onchange = () => working(() => made.files.length && (add(convert([...made.files])), (made.value = "")));
    return made;
  };
  const files = input({ id: "files", multiple: true }, (chosen) => chosen);
  const folder = input({ id: "folder", webkitdirectory: true }, (chosen) => [chosenFolder(chosen)]);
  const zone = empty(
    "Drop files or folders here",
    "A record from `--record`, as its folder, .zip or .tar.gz; an OTF2 trace; or the JSON of a profile, a probe or another tool.",
    [button("Choose files", () => files.click()), button("Choose a folder", () => folder.click()), files, folder],
  );
  const hover = (isOver) => (event) => (event.preventDefault(), zone.classList.toggle("over", isOver));
  const ondrop = (event) => (hover(false)(event), working(async () => add(await dropped(event.dataTransfer))));
  return Object.assign(zone, { id: "drop", ondragover: hover(true), ondragleave: hover(false), ondrop });
}

export function upload(_, { mayWrite, facets, most_bytes: mostBytes }) {
  if (!mayWrite) return empty("Your token only reads", "To upload, press Change token, and enter one that writes.");
  const [queue, list, submit] = [[], html("div", { id: "queue" }), html("button", { class: "primary" })];
  const waiting = () => queue.filter((item) => !item.state);
  const show = () => {
    const leave = (item) => link("Leave out", () => (queue.splice(queue.indexOf(item), 1), show()));
    const rows = queue.map((item) => row(item.file.name, amount(item.file.size, "B"), item.state ?? leave(item)));
    fill(list, rows.length > 0 && classed("words", table(["File", "Size", ""], rows)));
    submit.disabled = !waiting().length;
    submit.textContent = submit.disabled ? "Upload" : `Upload ${counted(waiting().length, "file")}`;
  };
  const sendAll = async (fields) => {
    for (let item; (item = waiting()[0]); show()) {
      item.state = "Uploading…";
      show();
      const failed = (error) => html("span", { class: "worse", role: "alert" }, error.message);
      item.state = await send(item.file, fields, mostBytes).catch(failed);
    }
  };
  show();
  const fields = labelFields(["app", "version", "experiment", "tags", "notes"], {}, facets);
  const hint = note("All may be left empty, and changed later. A version lets you follow a metric over time.");
  return [
    dropZone((files) => (queue.push(...files.map((file) => ({ file }))), show())),
    form(sendAll, section("labels", heading("Labels", hint), fields, list, submit)),
  ];
}
