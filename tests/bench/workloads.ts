// What is trained, and the speed that is aimed for. scripts/models.py defines the networks.

export interface Workload {
  /** One batch of the model's first input. */
  dims: number[];
  /** Token ids are below this. Without it, the input is floats. */
  vocabulary?: number;
  /** The products and convolutions of a step, by the direct method. */
  gflop?: number;
  /** A step takes milliseconds, so fixed costs show. */
  small?: boolean;
  /** It trains LoRA to predict each next token. */
  language?: boolean;
  /** It has 4-bit weights, through which no peer can train. */
  quantized?: boolean;
  /** A step generates NEW_TOKENS, and trains nothing. */
  generates?: boolean;
  /** The most that the heap may take. The run is also saved and resumed in it. */
  heapBytes?: number;
  targets: { efficiency?: number; lead?: number; overForward?: number };
}

const SMOLLM = { vocabulary: 49152, language: true };

export const WORKLOADS = {
  mlp: { dims: [64, 784], gflop: 0.102, small: true, targets: { efficiency: 0.45, lead: 3 } },
  cnn: { dims: [64, 1, 28, 28], gflop: 1.6, small: true, targets: { efficiency: 0.5, lead: 3 } },
  resnet: { dims: [8, 3, 112, 112], gflop: 22.8, targets: { efficiency: 0.6, lead: 2, overForward: 2.5 } },
  mobilenet: { dims: [8, 3, 128, 128], gflop: 4.7, targets: { efficiency: 0.55, lead: 2 } },
  encoder: { dims: [8, 64], vocabulary: 30522, gflop: 33.5, targets: { efficiency: 0.8, lead: 2.5, overForward: 2.5 } },
  lora: { ...SMOLLM, dims: [1, 128], gflop: 70, targets: { efficiency: 0.8, lead: 2.5 } },
  long: { ...SMOLLM, dims: [1, 1024], gflop: 750, quantized: true, targets: { efficiency: 0.55 } },
  billion: {
    dims: [1, 512],
    vocabulary: 128256,
    gflop: 2630,
    language: true,
    quantized: true,
    heapBytes: 2.5e9,
    targets: { efficiency: 0.65 },
  },
  lstm: { dims: [32, 200, 16], gflop: 7.8, targets: { efficiency: 0.6, lead: 3 } },
  table: { dims: [256], vocabulary: 1_000_000, small: true, targets: {} },
  generate: { ...SMOLLM, dims: [1, 16], quantized: true, generates: true, targets: { lead: 1.5 } },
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

export interface Batch {
  dims: number[];
  input: Float32Array<ArrayBuffer> | Int32Array<ArrayBuffer>;
  /** A class for each row; for a language model, the tokens after the first. */
  labels: Int32Array<ArrayBuffer>;
}

/** The same random rows for every contestant. `scale` multiplies their number. */
export function makeBatch(name: WorkloadName, seed: number, scale = 1, changes: Partial<Workload> = {}): Batch {
  const { dims: base, vocabulary, language } = { ...workloadOf(name), ...changes };
  const dims = base.map((size, axis) => (axis === 0 ? size * scale : size));
  let state = Math.imul(seed + 1, 0x9e3779b9);
  const random = () => ((state = (Math.imul(state, 1664525) + 1013904223) | 0) >>> 0) / 2 ** 32;
  const length = dims.reduce((product, size) => product * size);
  const input = vocabulary ? new Int32Array(length) : new Float32Array(length);
  for (let i = 0; i < length; i++) input[i] = vocabulary ? random() * vocabulary : 2 * random() - 1;
  const labels = language ? Int32Array.from(input.subarray(1)) : new Int32Array(dims[0]!).map(() => random() * 10);
  return { dims, input, labels };
}
