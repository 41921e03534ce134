import type { Tensors, TestTensor } from "./tensors.js";

interface Entry {
  dtype: keyof typeof DTYPES;
  shape: number[];
  data_offsets: [number, number];
}

const DTYPES = {
  F32: ["float32", Float32Array],
  I64: ["int64", BigInt64Array],
  I32: ["int32", Int32Array],
  I8: ["int8", Int8Array],
  U8: ["uint8", Uint8Array],
  BOOL: ["bool", Uint8Array],
} as const;

/** Reads a safetensors file that the tests trust. Works in a browser too. */
export function readSafetensors(bytes: Uint8Array): { tensors: Tensors; metadata: Record<string, string> } {
  const start = 8 + new DataView(bytes.buffer, bytes.byteOffset).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(bytes.subarray(8, start))) as Record<string, unknown>;
  const { __metadata__: metadata = {}, ...entries } = header;
  const tensors = Object.entries(entries as Record<string, Entry>).map(([name, entry]): [string, TestTensor] => {
    const [type, Values] = DTYPES[entry.dtype];
    const copy = new Uint8Array(bytes.subarray(start + entry.data_offsets[0], start + entry.data_offsets[1]));
    return [name, { type, data: new Values(copy.buffer), dims: entry.shape }];
  });
  return { tensors: Object.fromEntries(tensors), metadata: metadata as Record<string, string> };
}
