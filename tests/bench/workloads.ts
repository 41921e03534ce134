// What is trained, and the speed that is aimed for. scripts/models.py defines the networks.
import { type Batch, DATA, type Data, randomBatch } from "../../demos/benchmark/batches.js";

export type { Batch };

export interface Workload extends Data {
  /** The products and convolutions of a step, by the direct method. */
  gflop?: number;
  /** A step takes milliseconds, so fixed costs show. */
  small?: boolean;
  /** It has 4-bit weights, through which no peer can train. */
  quantized?: boolean;
  /** A step generates NEW_TOKENS, and trains nothing. */
  generates?: boolean;
  /** The most that the heap may take. The run is also saved and resumed in it. */
  heapBytes?: number;
  targets: { efficiency?: number; lead?: number; overForward?: number };
}

export const WORKLOADS = {
  mlp: { ...DATA.mlp, gflop: 0.102, small: true, targets: { efficiency: 0.45, lead: 3 } },
  cnn: { ...DATA.cnn, gflop: 1.6, small: true, targets: { efficiency: 0.5, lead: 3 } },
  resnet: { ...DATA.resnet, gflop: 22.8, targets: { efficiency: 0.6, lead: 2, overForward: 2.5 } },
  mobilenet: { ...DATA.mobilenet, gflop: 4.7, targets: { efficiency: 0.55, lead: 2 } },
  encoder: { ...DATA.encoder, gflop: 33.5, targets: { efficiency: 0.8, lead: 2.5, overForward: 2.5 } },
  lora: { ...DATA.lora, gflop: 70, targets: { efficiency: 0.8, lead: 2.5 } },
  long: { ...DATA.lora, dims: [1, 1024], gflop: 750, quantized: true, targets: { efficiency: 0.55 } },
  billion: {
    dims: [1, 512],
    vocabulary: 128256,
    gflop: 2630,
    language: true,
    quantized: true,
    heapBytes: 2.5e9,
    targets: { efficiency: 0.65 },
  },
  lstm: { ...DATA.lstm, gflop: 7.8, targets: { efficiency: 0.6, lead: 3 } },
  table: { dims: [256], vocabulary: 1_000_000, small: true, targets: {} },
  generate: { ...DATA.lora, dims: [1, 16], quantized: true, generates: true, targets: { lead: 1.5 } },
} satisfies Record<string, Workload>;

/** The lengths that `long` is compared with, and at which its activations are recomputed. */
export const SHORT_TOKENS = 128;
export const LONGER_TOKENS = 2048;
/** The one long sequence of `lstm`. */
export const LONG_SEQUENCE = [1, 10_000, 16];
/** The table that `table` is compared with. */
export const SMALL_TABLE_ROWS = 10_000;
export const NEW_TOKENS = 48;

export type WorkloadName = keyof typeof WORKLOADS;

export const workloadOf = (name: WorkloadName): Workload => WORKLOADS[name];

/** The same random rows for every contestant. `scale` multiplies their number. */
export function makeBatch(name: WorkloadName, seed: number, scale = 1, changes: Partial<Workload> = {}): Batch {
  const data = { ...workloadOf(name), ...changes };
  return randomBatch({ ...data, dims: data.dims.with(0, data.dims[0]! * scale) }, seed);
}
