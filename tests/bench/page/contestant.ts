import type { Batch, Workload, WorkloadName } from "../workloads.js";

export interface Setup {
  library: "peak" | "ontrain" | "ort-training" | "ort-forward" | "jax-js" | "tfjs" | "transformers-js";
  workload: WorkloadName;
  threads: number;
  /** Multiplies the batch. */
  scale?: number;
  /** Hides relaxed SIMD from the page, as in Safari. */
  simd128?: boolean;
  /** Steps through `fit`. */
  fit?: boolean;
  /** "groups" gives the optimizer the usual ones. "search" trains the batch's halves as anchors and positives. */
  variant?: "groups" | "search" | "sgd";
  /** Other data than the workload's. A smaller vocabulary takes the model with the small table. */
  changes?: Partial<Workload>;
  /** Computes on the GPU. */
  webgpu?: boolean;
}

export interface Contestant {
  /** Takes `count` steps, each on the next batch, and gives the last loss if there is one. */
  run(count: number): Promise<number | undefined>;
  memory?(): Promise<Memory>;
  profile?(): Promise<Kernel[]>;
}

export interface Memory {
  peakBytes: number;
  totalBytes: number;
  parameterBytes: number;
  activationBytes: number;
  /** Of `long`, at LONGER_TOKENS with `recompute`. */
  recomputedBytes?: number;
}

export interface Kernel {
  kernel: string;
  milliseconds: number;
  flops: number;
}

export type Create = (setup: Setup, batches: Batch[]) => Promise<Contestant>;

/** A `run` that goes round the batches. */
export function stepping<T>(batches: T[], step: (batch: T) => Promise<number | undefined>): Contestant["run"] {
  let taken = 0;
  return async (count) => {
    let loss;
    for (let i = 0; i < count; i++) loss = await step(batches[taken++ % batches.length]!);
    return loss;
  };
}

/** Stands in for a loss, so that the tokens of two contestants are compared. */
export const checksumOf = (tokens: number[]): number =>
  1 + tokens.reduce((sum, token) => (31 * sum + token) % 997, tokens.length);

export async function fetchBytes(url: string): Promise<Uint8Array<ArrayBuffer>> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} is missing`);
  return new Uint8Array(await response.arrayBuffer());
}
