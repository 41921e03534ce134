// Tensors as lists of examples along axis 0. A scalar, such as a flag, belongs to its batch as a whole.
import { ARRAY_OF, bytesOf, copyTensor, type Feeds, type Tensor } from "../tensor.js";
import { mapValues } from "../util/check.js";
import { uninitializedBytes } from "../util/spare-buffers.js";

/** Up to this size, copying a row word by word is faster than making a view of it. */
const SHORT_ROW_BYTES = 128;

export function rowsOf(batch: Feeds): number {
  return Object.values(batch).find(({ dims }) => dims.length > 0)?.dims[0] ?? 1;
}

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

/** A copy of these rows of each tensor. */
export function takeRows(feeds: Feeds, rows: Uint32Array): Feeds {
  return mapValues(feeds, (tensor): Tensor => {
    const [length, ...rest] = tensor.dims;
    if (length === undefined) return copyTensor(tensor);
    const data = new ARRAY_OF[tensor.type](gather(bytesOf(tensor.data), tensor.data.byteLength / length, rows));
    return { type: tensor.type, data, dims: [rows.length, ...rest] };
  });
}

/** Consecutive parts of `rows`. The last may be shorter. */
export function* inBatches(rows: Uint32Array, size: number): Iterable<Uint32Array> {
  for (let first = 0; first < rows.length; first += size) yield rows.subarray(first, first + size);
}

/** Cuts a batch into pieces of the size that a model was exported with, if it has one. */
export function splitBatch(batch: Feeds, fixedBatchSize: number | undefined): Feeds[] {
  if (fixedBatchSize === undefined) return [batch];
  const count = rowsOf(batch);
  // The core has the better message for a batch that cannot be cut.
  if (count <= fixedBatchSize || Object.values(batch).some(({ dims }) => (dims[0] ?? count) !== count)) return [batch];
  return Array.from(inBatches(rowRange(0, count), fixedBatchSize), (rows) => takeRows(batch, rows));
}
