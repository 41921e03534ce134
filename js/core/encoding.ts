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

/** Stores the file chunk by chunk, so that it is never whole in memory. Deletes the encoder. */
export function encodeTo(place: StoragePlace, encoder: NativeEncoder): Promise<void> {
  return using(encoder, () => store(place, chunksOf(encoder)));
}
