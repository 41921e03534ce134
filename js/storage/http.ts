import { messageOf, OntrainError } from "../errors.js";
import { ignore } from "../util/tasks.js";
import { nameOf } from "./place.js";

/** What a response says about its body before that is read. */
export interface BodyInfo {
  /** For messages. */
  name: string;
  size?: number;
  /** Another origin may hide that it compressed the body, whose real size is then larger. */
  exact: boolean;
}

/** Refuses an error status. Only a file that is known not to exist is `NOT_FOUND`. */
export function inspectResponse(response: Response, url = response.url): BodyInfo {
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
  return { name, size: Number(length), exact: response.type !== "cors" };
}

export async function download(url: string, signal: AbortSignal | undefined): Promise<Response> {
  try {
    return await fetch(url, { signal: signal ?? null });
  } catch (cause) {
    signal?.throwIfAborted();
    const message =
      `Could not download ${nameOf({ kind: "url", url })} (${messageOf(cause)}). ` +
      "Check the connection and, for another origin, its CORS headers.";
    throw new OntrainError("STORAGE", message, { cause });
  }
}

/** Reads a body in chunks. Safari cannot iterate over a stream. */
export class BodyReader {
  readonly #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;

  constructor(body: ReadableStream<Uint8Array> | null) {
    this.#reader = body?.getReader();
  }

  /** Gives undefined at the end. */
  async next(): Promise<Uint8Array | undefined> {
    return (await this.#reader?.read())?.value;
  }

  /** Stops a download that is still running. */
  close(): void {
    this.#reader?.cancel().catch(ignore);
  }
}
