// Downloads the files of one repository, and keeps those that prove whole.
import { OntrainError } from "../errors.js";
import { BodyReader, MARKUP, request, SNIFFED_BYTES } from "../storage/http.js";
import { type ReadHooks, SourceReader } from "../storage/source-reader.js";
import { satisfying } from "../util/check.js";
import { ignore } from "../util/tasks.js";

const CACHE = "ontrain-hub";

/** Files are not held as Blobs, of which a private window of Chromium allows 500 MB in all. */
export type Bytes = Uint8Array<ArrayBuffer>;

export interface Address {
  /** Without a final slash. */
  host: string;
  id: string;
  revision: string;
}

/** Gives what a whole file holds, or undefined for any other. A proxy may cut a file and state the size that is left. */
export type Proof<T> = (file: Bytes) => T | undefined;

export const checkId = satisfying(
  'a model\'s name, such as "Xenova/all-MiniLM-L6-v2"',
  (value): value is string =>
    typeof value === "string" && /^(\w([\w.-]*\w)?\/)?\w([\w.-]*\w)?$/.test(value) && !/--|\.\./.test(value),
);

/** Whether a path stays in the folder that it starts from. */
export function staysInside(path: unknown): path is string {
  return typeof path === "string" && path.split(/[/\\]/).every((part) => part !== "" && part !== "..");
}

/** The hub answers 401 for a model that does not exist, so as not to reveal the private ones. */
function refusal({ status, headers }: Response, { host, id, revision }: Address, path: string): Error | undefined {
  const code = headers.get("x-error-code");
  if (code === "GatedRepo") {
    const advice = "Download its files once you have access, and serve them yourself.";
    return new OntrainError("STORAGE", `${id} is gated: ${host} gives it only to those who log in. ${advice}`);
  }
  const missing = (message: string): Error => new OntrainError("NOT_FOUND", message);
  if (code === "RevisionNotFound") return missing(`${id} has no revision "${revision}".`);
  if (code === "RepoNotFound" || status === 401) return missing(`${host} has no public model ${id}. Check the name.`);
  return status === 404 ? missing(`${id} has no file ${path} at ${host}.`) : undefined;
}

/** Node and insecure pages have none, and a browser may deny it. */
async function openCache(): Promise<Cache | undefined> {
  try {
    return await caches.open(CACHE);
  } catch {
    return undefined;
  }
}

function enlarged(bytes: Bytes, length: number): Bytes {
  try {
    const larger = new Uint8Array(length);
    larger.set(bytes);
    return larger;
  } catch (cause) {
    throw new OntrainError("OUT_OF_MEMORY", `There is no room for ${length} bytes. Choose a smaller dtype.`, { cause });
  }
}

/** It copies nothing until it is read, and has the size, from which transformers.js reports progress. */
export function responseOf(file: Uint8Array): Response {
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      controller.enqueue(file);
      controller.close();
    },
  });
  return new Response(body, { headers: { "content-length": String(file.length) } });
}

/** Reads one file at a time, and reports the progress over all of them. */
export class Repository {
  readonly #address: Address;
  readonly #signal: AbortSignal | undefined;
  readonly #reader: SourceReader;
  #body: BodyReader | undefined;

  constructor(address: Address, { signal, onProgress }: Omit<ReadHooks, "pull">) {
    this.#address = address;
    this.#signal = signal;
    this.#reader = new SourceReader({ signal, onProgress, pull: async () => this.#body?.next(signal) });
  }

  async read<T>(path: string, proof: Proof<T>): Promise<T> {
    const { host, id, revision } = this.#address;
    const url = [host, id, "resolve", ...[revision, ...path.split("/")].map(encodeURIComponent)].join("/");
    const cache = await openCache();
    const known = await cache
      ?.match(url)
      .then(async (response) => response && proof(new Uint8Array(await response.arrayBuffer())))
      .catch(ignore);
    this.#signal?.throwIfAborted();
    if (known !== undefined) return known;

    const file = await this.#download(url, path);
    if (!/\.(html?|xml|svg|md)$/.test(path) && MARKUP.test(new TextDecoder().decode(file.subarray(0, SNIFFED_BYTES)))) {
      throw new OntrainError(
        "STORAGE",
        `${url} is a web page, not that file. Check the host, and any login to the network.`,
      );
    }
    const contents = proof(file);
    if (contents === undefined) {
      throw new OntrainError("STORAGE", `${url} is cut short or damaged: ${file.length} bytes came. Try again.`);
    }
    // A full cache only means another download next time.
    await cache?.put(url, responseOf(file)).catch(ignore);
    this.#signal?.throwIfAborted();
    return contents;
  }

  async #download(url: string, path: string): Promise<Bytes> {
    const response = await request(url, this.#signal);
    const refused = refusal(response, this.#address, path);
    if (refused) {
      response.body?.cancel().catch(ignore);
      throw refused;
    }
    const body = (this.#body = new BodyReader(response, url));
    let [file, length] = [new Uint8Array(), 0];
    const write = (chunk: Uint8Array): void => {
      const needed = length + chunk.length;
      if (needed > file.length) file = enlarged(file, Math.max(needed, body.info.size ?? 0, 2 * length));
      file.set(chunk, length);
      length = needed;
    };
    const source = { kind: "held", index: 0, url, redirected: false, ...body.info } as const;
    await this.#reader.read(source, { begin: ignore, write, finish: ignore }, "STORAGE").finally(() => body.close());
    return length < file.length ? file.slice(0, length) : file;
  }
}
