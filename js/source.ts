import { files } from "#files";

import type { ModelRef, Pull, SourceRef } from "./messages.js";
import { move } from "./runtime/protocol.js";
import { type BodyInfo, BodyReader } from "./storage/http.js";
import { CHUNK_BYTES, INDEXEDDB_PREFIX, nameOf, type Place, type StoragePlace } from "./storage/place.js";
import { bytesOf } from "./tensor.js";
import { attached, classOf, fields, invalid, isRecord, mismatch } from "./util/check.js";

/**
 * A file to read. A string is a URL, `indexeddb://name`, or in Node a path. Bytes are read in pieces, so leave them
 * unchanged until the call has ended.
 */
export type Source = string | URL | Uint8Array | ArrayBuffer | Blob | Response;

/** A model in the two files that Optimum exports. */
export interface EncoderDecoder {
  /** `encoder_model.onnx`. */
  encoder: Source;
  /** `decoder_model_merged.onnx`, which generates faster, or `decoder_model.onnx`. */
  decoder: Source;
}

/** For a call whose source is a place. */
export const noPull: Pull = () => Promise.resolve(undefined);

function locate(value: unknown, name: string): Place | undefined {
  const text = classOf(value) === "URL" ? (value as URL).href : value;
  if (typeof text !== "string") return undefined;
  if (text === "" || text === INDEXEDDB_PREFIX) throw mismatch(name, "a location with a name", text);
  if (text.startsWith(INDEXEDDB_PREFIX)) return { kind: "indexeddb", name: text.slice(INDEXEDDB_PREFIX.length) };
  return files.locate(text);
}

/** Checks a location that is to be written. */
export function checkLocation(value: unknown, name: string): StoragePlace {
  const place = locate(value, name);
  if (place && place.kind !== "url") return place;
  const problem = mismatch(name, `"${INDEXEDDB_PREFIX}name" or, in Node, the path of a file`, value);
  throw place
    ? invalid(`${problem.message} ${nameOf(place)} is a URL: upload the result of toBytes() there.`)
    : problem;
}

interface Held {
  next(): Promise<Uint8Array | undefined>;
  close?(): void;
}

function holdBytes(bytes: Uint8Array, name: string): Held {
  // A large copy would block the page, and hold the file twice.
  const kept = bytes.length <= CHUNK_BYTES ? bytes.slice() : bytes;
  let at = 0;
  const { length } = kept;
  return {
    next: () => Promise.resolve(at < length ? attached(kept, name).subarray(at, (at += CHUNK_BYTES)) : undefined),
  };
}

/** The sources of one call into the core. */
export class Sources {
  readonly #held: Held[] = [];

  /** Runs `call`, and then stops any download of the caller's that it left unfinished. */
  static async use<T>(call: (sources: Sources) => Promise<T>): Promise<T> {
    const sources = new Sources();
    try {
      return await call(sources);
    } finally {
      for (const held of sources.#held) held.close?.();
    }
  }

  /** A `Check` for a source. */
  readonly check = (value: unknown, name: string): SourceRef => {
    const place = locate(value, name);
    if (place) return place;
    const kind = classOf(value);
    if (kind === "Blob" || kind === "File") {
      return { kind: "blob", blob: value as Blob, name: kind === "File" ? (value as File).name : name };
    }
    if (kind === "Response") {
      const response = value as Response;
      if (response.bodyUsed || response.body?.locked) throw invalid(`The body of ${name} has already been read.`);
      const body = new BodyReader(response);
      return this.#hold(body, body.info, response.url, response.redirected);
    }
    if (!["Uint8Array", "ArrayBuffer", "SharedArrayBuffer"].includes(kind)) {
      throw mismatch(name, "a URL, a path, a Uint8Array, an ArrayBuffer, a Blob or a Response", value);
    }
    attached(value as Uint8Array | ArrayBuffer, name);
    const bytes = ArrayBuffer.isView(value) ? bytesOf(value) : new Uint8Array(value as ArrayBuffer);
    return this.#hold(holdBytes(bytes, name), { name, size: bytes.length, exact: true });
  };

  /** A `Check` for a source, or an {@link EncoderDecoder}. */
  readonly checkModel = (value: unknown, name: string): ModelRef =>
    isRecord(value) && ("encoder" in value || "decoder" in value)
      ? { kind: "pair", ...fields({ encoder: this.check, decoder: this.check })(value, name) }
      : this.check(value, name);

  readonly pull: Pull = async (index) => {
    const chunk = await this.#held[index]?.next();
    if (!chunk) return undefined;
    const copy = new Uint8Array(chunk);
    return move(copy, [copy.buffer]);
  };

  #hold(held: Held, info: BodyInfo, url = "", redirected = false): SourceRef {
    return { kind: "held", index: this.#held.push(held) - 1, url, redirected, ...info };
  }
}
