// The structs of cpp/include/ontrain_custom_op.h in a 32-bit memory: the core's own, or a library's.
import { ARRAY_OF, copyTensor, type DataType, sizeOf, type Tensor } from "../tensor.js";
import type { CustomAttributes, TensorType } from "./types.js";

export const VERSION = 1;
export const MAX_RANK = 8;
export const MAX_OUTPUTS = 64;

const TYPE_CODES: Record<DataType, number> = { float32: 1, uint8: 2, int8: 3, int32: 6, int64: 7, bool: 9 };

// Offsets and sizes in bytes.
export const TENSOR = { type: 0, rank: 4, dims: 8, size: 72, data: 80, bytes: 88 };
export const ATTRIBUTE = { name: 0, isList: 4, count: 8, numbers: 12, strings: 16, tensor: 20, bytes: 24 };
export const CALL = {
  inputCount: 0,
  outputCount: 4,
  attributeCount: 8,
  inputs: 12,
  outputs: 16,
  outputGradients: 20,
  inputGradients: 24,
  attributes: 28,
  bytes: 32,
};
export const OP = { domain: 0, name: 4, outputs: 8, forward: 12, backward: 16, bytes: 20 };
export const LIBRARY = { version: 0, opCount: 4, ops: 8 };

/** Valid until the memory grows. Reading outside it throws a RangeError. */
export class Memory {
  readonly #view: DataView;

  constructor(buffer: ArrayBufferLike) {
    this.#view = new DataView(buffer);
  }

  /** A pointer or a count. */
  word(at: number): number {
    return this.#view.getUint32(at, true);
  }

  setWord(at: number, value: number): void {
    this.#view.setUint32(at, value, true);
  }

  bytes(at: number, length?: number): Uint8Array {
    return new Uint8Array(this.#view.buffer, at, length);
  }

  text(at: number): string {
    const rest = this.bytes(at);
    // A copy, since TextDecoder refuses shared memory.
    return new TextDecoder().decode(rest.slice(0, Math.max(rest.indexOf(0), 0)));
  }

  /** Reads `count` items that lie `size` bytes apart. */
  list<T>(at: number, count: number, size: number, read: (at: number) => T): T[] {
    const { length } = this.bytes(at, count * size);
    return Array.from({ length: length / size }, (_, index) => read(at + index * size));
  }

  /** Null for an absent tensor. */
  tensorType(at: number): TensorType | null {
    const [code, rank] = [this.word(at + TENSOR.type), this.word(at + TENSOR.rank)];
    if (code === 0) return null;
    const type = (Object.keys(TYPE_CODES) as DataType[]).find((name) => TYPE_CODES[name] === code);
    if (!type || rank > MAX_RANK) throw new Error(`no tensor has type ${String(code)} and rank ${String(rank)}`);
    return { type, dims: this.list(at + TENSOR.dims, rank, 8, (dim) => Number(this.#view.getBigInt64(dim, true))) };
  }

  /** Its data is a view of this memory. */
  tensor(at: number): Tensor | null {
    const shape = this.tensorType(at);
    if (!shape) return null;
    const buffer = this.#view.buffer as ArrayBuffer;
    return { ...shape, data: new ARRAY_OF[shape.type](buffer, this.word(at + TENSOR.data), sizeOf(shape.dims)) };
  }

  setTensor(at: number, { type, dims }: TensorType, data: number): void {
    if (dims.length > MAX_RANK) throw new Error(`a tensor can have at most ${String(MAX_RANK)} axes`);
    this.setWord(at + TENSOR.type, TYPE_CODES[type]);
    this.setWord(at + TENSOR.rank, dims.length);
    for (const [axis, size] of dims.entries()) this.#view.setBigInt64(at + TENSOR.dims + 8 * axis, BigInt(size), true);
    this.#view.setBigInt64(at + TENSOR.size, BigInt(sizeOf(dims)), true);
    this.setWord(at + TENSOR.data, data);
  }

  /** Copies of the attributes of the call at `call`. */
  attributes(call: number): CustomAttributes {
    const [first, count] = [this.word(call + CALL.attributes), this.word(call + CALL.attributeCount)];
    const entry = (at: number) => [this.text(this.word(at + ATTRIBUTE.name)), this.#attribute(at)] as const;
    return Object.fromEntries(this.list(first, count, ATTRIBUTE.bytes, entry));
  }

  #attribute(at: number): CustomAttributes[string] {
    const field = (name: keyof typeof ATTRIBUTE): number => this.word(at + ATTRIBUTE[name]);
    const tensor = field("tensor") === 0 ? null : this.tensor(field("tensor"));
    if (tensor) return copyTensor(tensor);
    const values =
      field("numbers") === 0
        ? this.list(field("strings"), field("count"), 4, (pointer) => this.text(this.word(pointer)))
        : this.list(field("numbers"), field("count"), 8, (number) => this.#view.getFloat64(number, true));
    return field("isList") === 0 ? values[0] : values;
  }
}
