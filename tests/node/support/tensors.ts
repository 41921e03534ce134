/** The shape of ontrain's `Tensor`, so that these helpers need no build. */
export interface TestTensor {
  type: "float32" | "int64" | "int32" | "int8" | "uint8" | "bool";
  data: Float32Array | BigInt64Array | Int32Array | Int8Array | Uint8Array;
  dims: readonly number[];
}
export type Tensors = Record<string, TestTensor>;

export function floats(values: ArrayLike<number>, dims: readonly number[] = [values.length]): TestTensor {
  return { type: "float32", data: Float32Array.from(values), dims };
}

export function int64s(values: ArrayLike<number>, dims: readonly number[] = [values.length]): TestTensor {
  return { type: "int64", data: BigInt64Array.from(Array.from(values), BigInt), dims };
}

export function elementCount(dims: readonly number[]): number {
  return dims.reduce((count, dim) => count * dim, 1);
}

/** Values in [-scale, scale) that depend only on the seed. */
export function randomFloats(dims: readonly number[], seed = 1, scale = 1): TestTensor {
  let state = Math.imul(seed, 0x9e3779b1);
  const next = () => {
    state = Math.imul(state, 1664525) + 1013904223;
    return ((state >>> 8) / 2 ** 23 - 1) * scale;
  };
  return floats(Array.from({ length: elementCount(dims) }, next), dims);
}

/** Rows `start` to `end` of every tensor, along axis 0. */
export function sliceRows(tensors: Tensors, start: number, end: number): Tensors {
  const entries = Object.entries(tensors).map(([name, { type, data, dims }]): [string, TestTensor] => {
    const row = elementCount(dims.slice(1));
    return [name, { type, data: data.slice(start * row, end * row), dims: [end - start, ...dims.slice(1)] }];
  });
  return Object.fromEntries(entries);
}

/** The tensor of that name, or an error that lists the names. */
export function named<T>(tensors: Record<string, T>, name: string): T {
  const found = tensors[name];
  if (found === undefined) throw new Error(`No "${name}" among: ${Object.keys(tensors).join(", ")}`);
  return found;
}

export function without(tensors: Tensors, ...names: string[]): Tensors {
  return Object.fromEntries(Object.entries(tensors).filter(([name]) => !names.includes(name)));
}

export const mean = (values: number[]): number => values.reduce((a, b) => a + b) / values.length;
