// Decode the data that packing.py encoded.

async function inflate(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function array({ packed, length, least, stepped, real }) {
  const planes = await inflate(packed);
  const values = new Float64Array(length).fill(least);
  for (let first = 0, scale = 1; first < planes.length; first += length, scale *= 256) {
    for (let i = 0; i < length; i++) values[i] += planes[first + i] * scale;
  }
  for (let i = 0, sum = 0; stepped && i < length; i++) {
    const half = Math.ceil(values[i] / 2);
    values[i] = sum += 2 * half === values[i] ? half : -half;
  }
  return real ? new Float32Array(new Uint32Array(values).buffer) : values;
}

export async function unpack(text) {
  const pending = [];
  const visit = (holder) => {
    for (const [key, value] of Object.entries(holder)) {
      if (typeof value?.packed === "string") pending.push(array(value).then((values) => (holder[key] = values)));
      else if (value && typeof value === "object") visit(value);
    }
  };
  const data = JSON.parse(text);
  visit(data);
  await Promise.all(pending);
  return data;
}
