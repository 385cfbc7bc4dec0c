// Add records, profiles, probes and other tools' results to the store.

import { address, changed, here } from "address.js";
import { fetchJson } from "api.js";
import { button, fill, heading, html, link, note, row, section, table } from "dom.js";
import { amount, counted } from "format.js";
import { labelFields, tagsIn } from "labels.js";
import { mixOf } from "mix.js";
import { chosenFolder, dropped } from "tar.js";
import { anchor, classed, empty, entryLink, form, incompleteMark, toast, working } from "widgets.js";

const LABELS = ["app", "version", "experiment", "tags", "notes"];
/**
 * The files and the typed labels outlast the view, and uploads go on without it. An item has its `file`, the `labels`
 * that it is sent with, and a `state`: "waiting", "queued", "sending", and then "added" with the server's `answer`, or
 * "failed" with a `reason`.
 */
const [queue, typed] = [[], Object.fromEntries(LABELS.map((name) => [name, ""]))];
const inState = (...states) => queue.filter((item) => states.includes(item.state));
let showQueue = () => {};

addEventListener("beforeunload", (event) => inState("queued", "sending").length && event.preventDefault());

function outcome({ entry, new: isNew }) {
  const { id, kind } = entry;
  const next = mixOf(entry)
    ? anchor("which benchmark is most like it?", address("clusters", { like: id }))
    : kind === "run" && anchor("open its report", address("report", { id }));
  const words = html("span", { class: "better" }, isNew ? `Added the ${kind} ` : "Already in the store, as ");
  const marks = [incompleteMark(entry), next].map((mark) => mark && [" · ", mark]);
  return [words, entryLink({ id, label: entry.name }), marks];
}

async function send({ file, labels: { tags, ...labels } }, maxBytes) {
  if (file.size > maxBytes) throw new Error(`It is larger than the ${amount(maxBytes, "B")} that this server takes.`);
  const params = changed("", { ...labels, tag: tagsIn(tags), file: file.name });
  const headers = { "Content-Type": "application/octet-stream" };
  return fetchJson("entries", params, { method: "POST", headers, body: file });
}

/** One at a time. Each keeps the labels that it has now, whatever is typed while it waits. */
async function sendAll(items, labels, maxBytes) {
  for (const item of items) Object.assign(item, { state: "queued", labels: { ...labels } });
  showQueue();
  if (inState("sending").length) return;
  for (let item; (item = inState("queued")[0]); showQueue()) {
    item.state = "sending";
    showQueue();
    try {
      Object.assign(item, { answer: await send(item, maxBytes), state: "added" });
    } catch (error) {
      Object.assign(item, { reason: error.message, state: "failed" });
      if (here().view !== "upload") toast(`${item.file.name} was not uploaded. It waits under Upload.`);
    }
  }
}

function status(item, maxBytes) {
  const leave = link("Leave out", () => (queue.splice(queue.indexOf(item), 1), showQueue()));
  const retry = (text, labels) => [" · ", link(text, () => working(() => sendAll([item], labels, maxBytes)))];
  if (item.state === "waiting") return leave;
  if (item.state === "added") return outcome(item.answer);
  if (item.state !== "failed") return item.state === "sending" ? "Uploading…" : "Waiting…";
  return [
    html("span", { class: "worse", role: "alert" }, item.reason),
    retry("Retry", item.labels),
    LABELS.some((name) => item.labels[name] !== typed[name]) && retry("Use the labels above and retry", typed),
    [" · ", leave],
  ];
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

export function upload(_, { mayWrite, facets, most_bytes: maxBytes }) {
  if (!mayWrite) return empty("Your token only reads", "To upload, press Change token, and enter one that writes.");
  const [list, submit] = [html("div", { id: "queue" }), html("button", { class: "primary" })];
  showQueue = () => {
    const rows = queue.map((item) => row(item.file.name, amount(item.file.size, "B"), status(item, maxBytes)));
    fill(list, rows.length > 0 && classed("words", table(["File", "Size", ""], rows)));
    submit.disabled = !inState("waiting").length;
    submit.textContent = submit.disabled ? "Upload" : `Upload ${counted(inState("waiting").length, "file")}`;
  };
  showQueue();
  const fields = labelFields(LABELS, typed, facets);
  fields.oninput = ({ target }) => ((typed[target.name] = target.value.trim()), showQueue());
  const hint = note("All may be left empty, and changed later. A version lets you follow a metric over time.");
  return [
    dropZone((files) => (queue.push(...files.map((file) => ({ file, state: "waiting" }))), showQueue())),
    form(
      () => sendAll(inState("waiting"), typed, maxBytes),
      section("labels", heading("Labels", hint), fields, list, submit),
    ),
  ];
}
