// The first write to a fresh buffer faults in each of its pages, which costs a small model a tenth of its step. So the
// core hands a step's buffers back, and the next step's feeds are copied into them.

/** Smaller buffers come from memory that the allocator already reuses. */
const LEAST_BYTES = 16 << 10;

/** Those of the last step only, and only until the garbage collector wants them. */
let spare: WeakRef<ArrayBuffer[]> | undefined;

export function isWorthKeeping(buffer: ArrayBufferLike): buffer is ArrayBuffer {
  return buffer.byteLength >= LEAST_BYTES;
}

export function keepSpare(buffers: ArrayBuffer[]): void {
  spare = new WeakRef(buffers);
}

/** Bytes with a buffer of their own, which the caller must overwrite entirely. */
export function uninitializedBytes(length: number): Uint8Array<ArrayBuffer> {
  const buffers = spare?.deref() ?? [];
  const index = buffers.findIndex(({ byteLength }) => byteLength === length);
  const [reused] = index < 0 ? [] : buffers.splice(index, 1);
  return reused ? new Uint8Array(reused) : new Uint8Array(length);
}
