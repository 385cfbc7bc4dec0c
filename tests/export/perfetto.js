// node perfetto.js FOLDER TRACE SQL: load a trace into Perfetto's importer, and print the one text that SQL selects.
const fs = require("fs"), path = require("path");
const [folder, trace, sql] = process.argv.slice(2);

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const field = (number, bytes) => Buffer.concat([Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]), bytes]);
const request = (method, body = Buffer.alloc(0)) => field(1, Buffer.concat([Buffer.from([2 << 3, method]), body]));
const [APPEND, FINALISE, QUERY] = [1, 2, 3];

// The bundle is a web worker's script. It gets what a worker has, and says when its module is ready.
Object.assign(globalThis, { self: globalThis, WorkerGlobalScope: class {}, location: { href: "file:///" } });
globalThis.XMLHttpRequest = class {
  open(_, name) { this.response = fs.readFileSync(path.join(folder, name)); }
  send() {}
};
process.on("uncaughtException", (error) => {
  console.error(String(error));
  process.exit(1);
});

const replies = [], port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
self.ready = () => void setTimeout(() => {
  for (const message of [
    request(APPEND, field(101, fs.readFileSync(trace))),
    request(FINALISE),
    request(QUERY, field(103, field(1, Buffer.from(`select char(2, 2) || (${sql}) || char(3, 3)`)))),
  ]) port.onmessage({ data: new Uint8Array(message) });
  const all = Buffer.concat(replies).toString();
  console.log(all.match(/\x02\x02([^\x02]*?)\x03\x03/)?.[1] ?? all);
});
const bundle = fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8");
new Function("process", bundle.replace("onRuntimeInitialized:()=>", "$&self.ready()||"))();
self.onmessage({ data: port });
