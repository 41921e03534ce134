// The data that each network is timed on.
import type { Network } from "./networks.js";

export interface Data {
  /** One batch of the network's input. */
  dims: number[];
  /** Token ids are below this. Without it, the input is floats. */
  vocabulary?: number;
  /** It trains LoRA to predict each next token. */
  language?: boolean;
}

export const DATA = {
  mlp: { dims: [64, 784] },
  cnn: { dims: [64, 1, 28, 28] },
  resnet: { dims: [8, 3, 112, 112] },
  mobilenet: { dims: [8, 3, 128, 128] },
  encoder: { dims: [8, 64], vocabulary: 30522 },
  lora: { dims: [1, 128], vocabulary: 49152, language: true },
  lstm: { dims: [32, 200, 16] },
} satisfies Record<Network, Data>;

export interface Batch {
  dims: number[];
  input: Float32Array<ArrayBuffer> | Int32Array<ArrayBuffer>;
  /** A class for each row; for a language model, the tokens after the first. */
  labels: Int32Array<ArrayBuffer>;
}

/** Trains on a batch, and gives the loss. */
export type Step = (batch: Batch) => Promise<number | undefined>;

/** Numbers from 0 to 1, the same for each library. */
export function seeded(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  return () => ((state = (Math.imul(state, 1664525) + 1013904223) | 0) >>> 0) / 2 ** 32;
}

export const sizeOf = (dims: number[]): number => dims.reduce((product, size) => product * size, 1);

export function randomBatch({ dims, vocabulary, language }: Data, seed: number): Batch {
  const random = seeded(seed);
  const input = vocabulary ? new Int32Array(sizeOf(dims)) : new Float32Array(sizeOf(dims));
  for (let i = 0; i < input.length; i++) input[i] = vocabulary ? random() * vocabulary : 2 * random() - 1;
  const labels = language ? Int32Array.from(input.subarray(1)) : new Int32Array(dims[0]!).map(() => random() * 10);
  return { dims, input, labels };
}
