// The safetensors format: the length of a JSON header, the header, and then the tensors' bytes.
import { OntrainError } from "../errors.js";
import { bytesOf, sizeOf, type Tensor } from "../tensor.js";
import { isRecord } from "../util/check.js";
import { readFloat16 } from "../util/float16.js";

export interface Safetensors {
  /** All float32. */
  tensors: [name: string, tensor: Tensor][];
  metadata: Record<string, unknown>;
}

const LENGTH_BYTES = 8;
/** The format's own limit. */
const MOST_HEADER_BYTES = 100_000_000;

const scratch = new DataView(new ArrayBuffer(4));

function readBfloat16(view: DataView, at: number): number {
  scratch.setUint32(0, view.getUint16(at, true) << 16);
  return scratch.getFloat32(0);
}

const FLOAT_TYPES = new Map<unknown, [size: number, read: (view: DataView, at: number) => number]>([
  ["F16", [2, readFloat16]],
  ["BF16", [2, readBfloat16]],
  ["F32", [4, (view, at) => view.getFloat32(at, true)]],
  ["F64", [8, (view, at) => view.getFloat64(at, true)]],
]);

function damaged(problem: string): OntrainError {
  return new OntrainError("INVALID_CHECKPOINT", `The adapter's weights are not a whole safetensors file: ${problem}.`);
}

function isCounts(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((item) => Number.isSafeInteger(item) && item >= 0);
}

/** For bytes that do not start with a header's length. That length may spell anything, so this cannot come first. */
function explainStart(bytes: Uint8Array): string {
  const start = new TextDecoder().decode(bytes.subarray(0, 32));
  if (start.startsWith("version https://git-lfs")) return "they are a Git LFS pointer. Fetch the file itself";
  if (start.startsWith("PK\x03\x04")) return "they are a PyTorch pickle. Save them with safe_serialization=True";
  if (/^\s*<(!doctype|html)/i.test(start)) return "they are an HTML page. Check the address";
  return "they are cut short, or of another kind";
}

function readHeader(bytes: Uint8Array): { header: Record<string, unknown>; data: DataView } {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const length = bytes.length < LENGTH_BYTES ? Infinity : Number(view.getBigUint64(0, true));
  const end = LENGTH_BYTES + length;
  if (length > MOST_HEADER_BYTES || end > bytes.length || bytes[LENGTH_BYTES] !== "{".charCodeAt(0)) {
    throw damaged(explainStart(bytes));
  }
  let header: unknown;
  try {
    header = JSON.parse(new TextDecoder().decode(bytes.subarray(LENGTH_BYTES, end)));
  } catch {
    throw damaged("their header is not JSON");
  }
  if (!isRecord(header)) throw damaged("their header is not an object");
  return { header, data: new DataView(bytes.buffer, bytes.byteOffset + end, bytes.length - end) };
}

/** Reads a file of float tensors, of any precision. */
export function readSafetensors(bytes: Uint8Array): Safetensors {
  const { header, data } = readHeader(bytes);
  const { __metadata__: metadata, ...entries } = header;
  // Tensors that overlap could make a small file take any amount of memory.
  let bytesLeft = data.byteLength;
  const tensors = Object.entries(entries).map(([name, entry]): [string, Tensor] => {
    const { dtype, shape, data_offsets: offsets } = isRecord(entry) ? entry : {};
    if (typeof dtype !== "string" || !isCounts(shape) || !isCounts(offsets))
      throw damaged(`"${name}" is not described`);
    const [size, read] = FLOAT_TYPES.get(dtype) ?? [];
    if (!size || !read) {
      throw new OntrainError("UNSUPPORTED", `The adapter's "${name}" is ${dtype}. Save it as float32 or float16.`);
    }
    const [begin = NaN, end = NaN] = offsets;
    const count = sizeOf(shape);
    bytesLeft -= count * size;
    if (end - begin !== count * size || end > data.byteLength || bytesLeft < 0) {
      throw damaged(`the bytes of "${name}" are not all there`);
    }
    const values = new Float32Array(count);
    for (let index = 0; index < count; index++) values[index] = read(data, begin + index * size);
    return [name, { type: "float32", data: values, dims: shape }];
  });
  return { tensors, metadata: isRecord(metadata) ? metadata : {} };
}

export function writeSafetensors({ tensors, metadata }: Safetensors): Uint8Array<ArrayBuffer> {
  let size = 0;
  const entries = tensors.map(([name, { data, dims }]) => {
    return [name, { dtype: "F32", shape: dims, data_offsets: [size, (size += data.byteLength)] }] as const;
  });
  const header = new TextEncoder().encode(JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(entries) }));
  // Spaces align the data.
  let at = LENGTH_BYTES + Math.ceil(header.length / LENGTH_BYTES) * LENGTH_BYTES;
  const bytes = new Uint8Array(at + size).fill(" ".charCodeAt(0), 0, at);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(at - LENGTH_BYTES), true);
  bytes.set(header, LENGTH_BYTES);
  for (const [, { data }] of tensors) {
    bytes.set(bytesOf(data), at);
    at += data.byteLength;
  }
  return bytes;
}
