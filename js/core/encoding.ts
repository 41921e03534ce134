import { OntrainError } from "../errors.js";
import { move } from "../runtime/protocol.js";
import { CHUNK_BYTES, type StoragePlace } from "../storage/place.js";
import { store } from "../storage/storage.js";
import { allocating, type NativeEncoder, using } from "./native.js";

function readNext(encoder: NativeEncoder, length: number): Uint8Array<ArrayBuffer> {
  const bytes = allocating(() => new Uint8Array(length));
  encoder.read(bytes);
  return bytes;
}

function* chunksOf(encoder: NativeEncoder): Iterable<Uint8Array<ArrayBuffer>> {
  // One buffer serves them all, since the garbage collector would let a hundred megabytes of fresh ones pile up.
  let chunk = new Uint8Array();
  for (let left = encoder.size(); left > 0; left -= CHUNK_BYTES) {
    const length = Math.min(left, CHUNK_BYTES);
    if (chunk.length === length) encoder.read(chunk);
    else chunk = readNext(encoder, length);
    yield chunk;
  }
}

/** The whole file, marked to be moved to the caller. Deletes the encoder. */
export function encodeToBytes(encoder: NativeEncoder): Promise<Uint8Array<ArrayBuffer>> {
  return using(encoder, () => {
    const bytes = readNext(encoder, encoder.size());
    return move(bytes, [bytes.buffer]);
  });
}

/** A browser makes a Blob for which it has no room, and fails only when that is read. */
async function blobOf(encoder: NativeEncoder): Promise<Blob> {
  const parts = [];
  for (const chunk of chunksOf(encoder)) {
    try {
      parts.push(new Blob([chunk]));
      await parts.at(-1)?.slice(-1).arrayBuffer();
    } catch (cause) {
      const message = `There is no room for a Blob of ${encoder.size()} bytes, as in a private window.`;
      throw new OntrainError("OUT_OF_MEMORY", `${message} Quantize, or use exportModelForInferencing.`, { cause });
    }
  }
  return new Blob(parts);
}

/** Files by name, none of which is ever whole in this thread's memory. Deletes the encoders. */
export async function encodeToBlobs(encoders: Record<string, NativeEncoder>): Promise<Record<string, Blob>> {
  try {
    const blobs: Record<string, Blob> = {};
    for (const [name, encoder] of Object.entries(encoders)) blobs[name] = await blobOf(encoder);
    return blobs;
  } finally {
    for (const encoder of Object.values(encoders)) encoder.delete();
  }
}

/** Stores the file chunk by chunk, so that it is never whole in memory. Deletes the encoder. */
export function encodeTo(place: StoragePlace, encoder: NativeEncoder): Promise<void> {
  return using(encoder, () => store(place, chunksOf(encoder)));
}
