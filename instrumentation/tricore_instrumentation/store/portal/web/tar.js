// Pack a record's folder as one file to upload. The format is tar, which needs no file to be read before it is sent.

const BLOCK = 512;

function header(path, size) {
  const [block, bytes] = [new Uint8Array(BLOCK), (text) => new TextEncoder().encode(text)];
  if (bytes(path).length > 100) throw new Error(`The path ${path} is too long. Upload the folder as a .zip.`);
  const octal = (value, digits) => value.toString(8).padStart(digits, "0");
  const fields = { 0: path, 100: "0000644", 124: octal(size, 11), 148: " ".repeat(8), 156: "0", 257: "ustar\x0000" };
  for (const [at, text] of Object.entries(fields)) block.set(bytes(text), at);
  const checksum = block.reduce((a, b) => a + b, 0);
  block.set(bytes(`${octal(checksum, 6)}\0`), 148);
  return block;
}

/** `members` are pairs of a path inside the folder, and its file. */
export function archive(name, members) {
  const padded = ([path, file]) => [header(path, file.size), file, new Uint8Array(-file.size & (BLOCK - 1))];
  return new File([...members.flatMap(padded), new Uint8Array(2 * BLOCK)], `${name}.tar`);
}

/** Pack the files of an <input> in which a folder was chosen. */
export function chosenFolder(files) {
  const paths = files.map((file) => file.webkitRelativePath.split("/"));
  const inside = files.map((file, k) => [paths[k].slice(1).join("/"), file]);
  return archive(paths[0][0], inside);
}

const fileOf = (item) => new Promise((...ends) => item.file(...ends));

async function members(folder, prefix = "") {
  const [reader, found] = [folder.createReader(), []];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length;) {
    for (const item of batch) {
      const path = prefix + item.name;
      found.push(...(item.isDirectory ? await members(item, `${path}/`) : [[path, await fileOf(item)]]));
    }
  }
  return found;
}

/** The files and folders of a drop, each as one file. */
export function dropped({ items }) {
  const each = [...items]
    .filter((item) => item.kind === "file")
    .map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  return Promise.all(
    each.map(async ([item, file]) => (item?.isDirectory ? archive(item.name, await members(item)) : file)),
  );
}
