import { hasCode, messageOf, OntrainError } from "../errors.js";
import { within } from "../util/deadline.js";
import { ignore } from "../util/tasks.js";
import { nameOf, type UrlPlace } from "./place.js";

/** A connection that has gone silent may never fail by itself. */
const STALL_SECONDS = 60;
/** The statuses with which stores answer a wrong signature. */
const REFUSALS = [400, 401, 403];

/** How a web page begins. Tensors can be any bytes, even printable ones, so the signatures are long and certain. */
export const MARKUP = /^\s*<(!doctype\s|html[\s>]|head[\s>]|body[\s>]|script[\s>]|meta\s|!--\s|\?xml\s)/i;
export const SNIFFED_BYTES = 1024;

/** What is known about a body before it is read. */
export interface BodyInfo {
  /** For messages. */
  name: string;
  size?: number;
  /** Whether a body of another size is damaged. Otherwise `size` serves only to report progress. */
  exact: boolean;
}

function unlessStalled<T>(arriving: Promise<T>, name: string, signal: AbortSignal | undefined): Promise<T> {
  const message = `The download of ${name} stalled: nothing came for ${STALL_SECONDS} seconds.`;
  const stalled = (): Error => new OntrainError("STORAGE", `${message} Check the connection, and try again.`);
  return within(arriving, STALL_SECONDS, stalled, signal);
}

/** Refuses an error status. Only a file that is known not to exist is `NOT_FOUND`. */
function inspectResponse(response: Response, url: string): BodyInfo {
  const name = url ? nameOf({ kind: "url", url }) : "the Response";
  if (!response.ok) {
    response.body?.cancel().catch(ignore);
    const status = `${String(response.status)} ${response.statusText}`.trim();
    if (response.status === 404 || response.status === 410) {
      throw new OntrainError("NOT_FOUND", `There is nothing at ${name}: the server answered ${status}. Check the URL.`);
    }
    throw new OntrainError("STORAGE", `Could not download ${name}: the server answered ${status}.`);
  }
  const length = response.headers.has("content-encoding") ? null : response.headers.get("content-length");
  if (length === null || !/^\d+$/.test(length)) return { name, exact: false };
  // It may still be the compressed size: CORS hides Content-Encoding, and a service worker can hide CORS.
  return { name, size: Number(length), exact: false };
}

/** Reads the body of a successful response in chunks. Safari cannot iterate over a stream. */
export class BodyReader {
  readonly info: BodyInfo;
  readonly #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;

  constructor(response: Response, url = response.url) {
    this.info = inspectResponse(response, url);
    this.#reader = response.body?.getReader();
  }

  /** Gives undefined at the end. */
  async next(signal?: AbortSignal): Promise<Uint8Array | undefined> {
    return this.#reader && (await unlessStalled(this.#reader.read(), this.info.name, signal)).value;
  }

  /** Stops a download that is still running. */
  close(): void {
    this.#reader?.cancel().catch(ignore);
  }
}

/** Gives the answer, whatever its status. */
export function request(url: string, signal: AbortSignal | undefined): Promise<Response> {
  const name = nameOf({ kind: "url", url });
  const stop = new AbortController();
  return unlessStalled(fetch(url, { signal: stop.signal }), name, signal).catch((cause: unknown) => {
    stop.abort();
    signal?.throwIfAborted();
    if (hasCode(cause, "STORAGE")) throw cause;
    const advice = "Check the connection and, for another origin, its CORS headers.";
    throw new OntrainError("STORAGE", `Could not download ${name} (${messageOf(cause)}). ${advice}`, { cause });
  });
}

export async function download({ url, ifRefused }: UrlPlace, signal: AbortSignal | undefined): Promise<BodyReader> {
  const response = await request(url, signal);
  if (!ifRefused || !REFUSALS.includes(response.status)) return new BodyReader(response, url);
  response.body?.cancel().catch(ignore);
  return new BodyReader(await request(ifRefused, signal), ifRefused);
}
