// What is trained, and the speed that is aimed for. scripts/models.py defines the networks.

export interface Workload {
  /** One batch of the model's first input. */
  dims: number[];
  /** Token ids are below this. Without it, the input is floats. */
  vocabulary?: number;
  /** The products and convolutions of a step, by the direct method. */
  gflop: number;
  /** A step takes milliseconds, so fixed costs show. */
  small?: boolean;
  targets: { efficiency: number; lead: number; overForward?: number };
}

export const WORKLOADS = {
  mlp: { dims: [64, 784], gflop: 0.102, small: true, targets: { efficiency: 0.45, lead: 3 } },
  cnn: { dims: [64, 1, 28, 28], gflop: 1.6, small: true, targets: { efficiency: 0.5, lead: 3 } },
  resnet: { dims: [8, 3, 112, 112], gflop: 22.8, targets: { efficiency: 0.6, lead: 2, overForward: 2.5 } },
  mobilenet: { dims: [8, 3, 128, 128], gflop: 4.7, targets: { efficiency: 0.3, lead: 2 } },
  encoder: { dims: [8, 64], vocabulary: 30522, gflop: 33.5, targets: { efficiency: 0.6, lead: 2, overForward: 2.5 } },
  lora: { dims: [1, 128], vocabulary: 49152, gflop: 70, targets: { efficiency: 0.55, lead: 2 } },
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;

export const workloadOf = (name: WorkloadName): Workload => WORKLOADS[name];

export interface Batch {
  dims: number[];
  input: Float32Array<ArrayBuffer> | Int32Array<ArrayBuffer>;
  /** A class for each row; for `lora`, the tokens after the first. */
  labels: Int32Array<ArrayBuffer>;
}

/** The same random rows for every contestant. `scale` multiplies their number. */
export function makeBatch(name: WorkloadName, seed: number, scale = 1): Batch {
  const { dims: base, vocabulary } = workloadOf(name);
  const dims = base.map((size, axis) => (axis === 0 ? size * scale : size));
  let state = Math.imul(seed + 1, 0x9e3779b9);
  const random = () => ((state = (Math.imul(state, 1664525) + 1013904223) | 0) >>> 0) / 2 ** 32;
  const length = dims.reduce((product, size) => product * size);
  const input = vocabulary ? new Int32Array(length) : new Float32Array(length);
  for (let i = 0; i < length; i++) input[i] = vocabulary ? random() * vocabulary : 2 * random() - 1;
  const labels =
    name === "lora" ? Int32Array.from(input.subarray(1)) : new Int32Array(dims[0]!).map(() => random() * 10);
  return { dims, input, labels };
}
