// Tensors as lists of examples along their batch axis. A scalar, such as a flag, belongs to its batch as a whole.
import type { InputInfo } from "../messages.js";
import { ARRAY_OF, bytesOf, copyTensor, type Feeds, sizeOf, type Tensor } from "../tensor.js";
import { mapValues } from "../util/check.js";
import { uninitializedBytes } from "../util/spare-buffers.js";

/** Up to this size, copying a row word by word is faster than making a view of it. */
const SHORT_ROW_BYTES = 128;

/** `first`, `first + 1`, and so on. */
export function rowRange(first: number, count: number): Uint32Array {
  return new Uint32Array(count).map((_, index) => first + index);
}

function gather(source: Uint8Array, rowBytes: number, rows: Uint32Array): ArrayBuffer {
  const target = uninitializedBytes(rows.length * rowBytes);
  let at = 0;
  if (rowBytes <= SHORT_ROW_BYTES && rowBytes % 4 === 0 && source.byteOffset % 4 === 0) {
    const [from, to] = [
      new Int32Array(source.buffer, source.byteOffset, source.length / 4),
      new Int32Array(target.buffer),
    ];
    const width = rowBytes / 4;
    for (const row of rows) for (let word = 0; word < width; word++) to[at++] = from[row * width + word] ?? 0;
  } else {
    for (const row of rows) target.set(source.subarray(row * rowBytes, (row + 1) * rowBytes), rowBytes * at++);
  }
  return target.buffer;
}

/** A copy of these rows of a tensor. */
export function takeRows(tensor: Tensor, rows: Uint32Array, axis = 0): Tensor {
  const { type, dims } = tensor;
  const length = dims[axis] ?? 1;
  // Seen as one list of rows, each position on the earlier axes has its own run of them.
  const runs = sizeOf(dims.slice(0, axis));
  const picked =
    runs === 1
      ? rows
      : rowRange(0, runs * rows.length).map(
          (at) => Math.floor(at / rows.length) * length + (rows[at % rows.length] ?? 0),
        );
  const data = new ARRAY_OF[type](gather(bytesOf(tensor.data), tensor.data.byteLength / (runs * length) || 0, picked));
  return { type, data, dims: dims.with(axis, rows.length) };
}

/** Consecutive parts of `rows`. The last may be shorter, but fewer than `least` rows join the part before them. */
export function* inBatches(rows: Uint32Array, size: number, least = 1): Iterable<Uint32Array> {
  for (let first = 0; first + least <= rows.length; first += size) {
    yield rows.subarray(first, first + size + least <= rows.length ? first + size : rows.length);
  }
}

/** The rows of one model's feeds. */
export class Rows {
  readonly #axes: Map<string, number | null>;
  readonly #fixedBatchSize: number | undefined;

  constructor(feeds: InputInfo[], fixedBatchSize: number | undefined) {
    this.#axes = new Map(feeds.map(({ name, batchAxis }) => [name, batchAxis]));
    this.#fixedBatchSize = fixedBatchSize;
  }

  /** Null for a tensor that has no rows. */
  axisOf(name: string, { dims }: Tensor): number | null {
    // A part's feed, such as "anchor.input_ids", is laid out as that input is.
    const axis = this.#axes.get(this.#axes.has(name) ? name : name.slice(name.indexOf(".") + 1));
    // A target may lack its output's leading axes of size 1.
    return axis === null || dims.length === 0 ? null : Math.min(axis ?? 0, dims.length - 1);
  }

  /** How many rows each tensor has, of those that have any axis for them. */
  counts(feeds: Feeds): { name: string; axis: number; count: number }[] {
    return Object.entries(feeds).flatMap(([name, tensor]) => {
      const axis = this.axisOf(name, tensor);
      return axis === null ? [] : [{ name, axis, count: tensor.dims[axis] ?? 0 }];
    });
  }

  count(batch: Feeds): number {
    for (const [name, tensor] of Object.entries(batch)) {
      const axis = this.axisOf(name, tensor);
      if (axis !== null) return tensor.dims[axis] ?? 0;
    }
    return 1;
  }

  /** A copy of these rows of each tensor. */
  take(feeds: Feeds, rows: Uint32Array): Feeds {
    return mapValues(feeds, (tensor, name) => {
      const axis = this.axisOf(name, tensor);
      return axis === null ? copyTensor(tensor) : takeRows(tensor, rows, axis);
    });
  }

  /** Cuts a batch into pieces of the size that the model was exported with, if it has one. */
  split(batch: Feeds): Feeds[] {
    const size = this.#fixedBatchSize;
    if (size === undefined) return [batch];
    const all = this.count(batch);
    // The core has the better message for a batch that cannot be cut.
    if (all <= size || this.counts(batch).some(({ count }) => count !== all)) return [batch];
    return Array.from(inBatches(rowRange(0, all), size), (rows) => this.take(batch, rows));
  }
}
