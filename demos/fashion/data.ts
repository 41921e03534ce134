import { tensor, type Tensor } from "ontrain";

export const SIDE = 28;
export const CLASSES = [
  "T-shirt",
  "Trousers",
  "Pullover",
  "Dress",
  "Coat",
  "Sandal",
  "Shirt",
  "Sneaker",
  "Bag",
  "Boot",
];

export type Examples = { input: Tensor; labels: Tensor };

/** Reads a gzipped file of one byte for each label, followed by one for each pixel. */
export async function loadExamples(url: string, limit = Infinity): Promise<Examples> {
  const response = await fetch(url);
  if (!response.ok || !response.body) throw new Error(`Could not load the pictures: status ${response.status}.`);
  const bytes = new Uint8Array(
    await new Response(response.body.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer(),
  );
  const stored = bytes.length / (1 + SIDE * SIDE);
  const count = Math.min(stored, limit);
  const pixels = Float32Array.from(bytes.subarray(stored, stored + count * SIDE * SIDE), (value) => value / 255);
  return { input: tensor(pixels, [count, 1, SIDE, SIDE]), labels: tensor(bytes.slice(0, count)) };
}
