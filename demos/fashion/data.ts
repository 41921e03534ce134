import { images } from "ontrain/data";
import { Problem } from "../shared/problem.js";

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
export const IMAGE_OPTIONS = { size: SIDE, grayscale: true, channelsLast: true };

export interface Garment {
  image: { data: Uint8Array; width: number; height: number };
  label: string;
}

/** Reads a gzipped file of one byte for each label, followed by one for each pixel. */
export async function loadGarments(url: string, signal?: AbortSignal): Promise<Garment[]> {
  const bytes = await fetch(url, { signal })
    .then(({ body }) => new Response(body?.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer())
    .catch((cause: unknown) => {
      throw new Problem("Could not load the pictures. Check your connection, and try again.", { cause });
    });
  const area = SIDE * SIDE;
  const labels = new Uint8Array(bytes, 0, bytes.byteLength / (1 + area));
  return Array.from(labels, (label, index) => ({
    image: { data: new Uint8Array(bytes, labels.length + index * area, area), width: SIDE, height: SIDE },
    label: CLASSES[label]!,
  }));
}

export function datasetOf(garments: readonly Garment[]) {
  return images(garments, { ...IMAGE_OPTIONS, classes: CLASSES });
}
