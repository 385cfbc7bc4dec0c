// node perfetto.js FOLDER TRACE SQL: load a trace into Perfetto's importer, and print the one text that SQL selects.
const fs = require("fs"), path = require("path"), vm = require("vm");
const [folder, trace, sql] = process.argv.slice(2);

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const field = (number, bytes) => Buffer.concat([Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]), bytes]);
const request = (method, body = Buffer.alloc(0)) => field(1, Buffer.concat([Buffer.from([2 << 3, method]), body]));
const [APPEND, FINALISE, QUERY] = [1, 2, 3];

const worker = { console, WebAssembly, TextDecoder, Uint8Array, performance, crypto, setTimeout, importScripts() {} };
Object.assign(worker, { self: worker, WorkerGlobalScope: class {}, location: { href: "file:///" } });
worker.fetch = async (name) => {
  return new Response(fs.readFileSync(path.join(folder, name)), { headers: { "content-type": "application/wasm" } });
};
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8").replace(
  "onRuntimeInitialized:()=>", "onRuntimeInitialized:()=>self.ready()||"), worker);

const replies = [], port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
worker.onmessage({ data: port });
worker.ready = () => void setTimeout(() => {
  for (const message of [
    request(APPEND, field(101, fs.readFileSync(trace))),
    request(FINALISE),
    request(QUERY, field(103, field(1, Buffer.from(`select char(2, 2) || (${sql}) || char(3, 3)`)))),
  ]) port.onmessage({ data: new Uint8Array(message) });
  const all = Buffer.concat(replies).toString();
  console.log(all.match(/\x02\x02([^\x02]*?)\x03\x03/)?.[1] ?? all);
});
