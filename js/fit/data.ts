// The two forms of `Data` behind one interface.
import { CHUNK_BYTES } from "../storage/place.js";
import { bytesOf, checkFeeds, copyFeeds, type Feeds } from "../tensor.js";
import { attached, type Check, invalid, isRecord, mismatch } from "../util/check.js";
import { hashOfText } from "../util/hash.js";
import { ignore, Pacer, unlessAborted } from "../util/tasks.js";
import { inBatches, rowRange, type Rows } from "./rows.js";
import { permutation } from "./shuffle.js";

export interface EpochRequest {
  epoch: number;
  batchSize: number;
  /** As in `inBatches`. */
  leastRows?: number;
  /** Leaves out the rows that do not fill a batch. */
  dropLast?: boolean | undefined;
  /** Leaves out so many batches at the start, to resume. */
  skip?: number;
  /** Hears the hash of a function's first batch, and tells whether it is still the data that `skip` counts. */
  isSameData?: ((firstBatch: string) => Promise<boolean>) | undefined;
  /** Hears that a function ran out of batches while they were being skipped, and how many it had. */
  onAllSkipped?: (count: number) => void;
  /** Decides the order of array data, which otherwise keeps its own. */
  shuffleKey?: string | undefined;
  /** Ends a wait for the caller's batches. */
  stopped?: AbortSignal;
}

export interface Dataset {
  /** The number of examples, known only for arrays. */
  readonly rows?: number;
  /** Each batch has buffers of its own. */
  batches(request: EpochRequest): Iterable<Feeds> | AsyncIterable<Feeds>;
  /** Tells this data from other data, as far as that can be done without consuming it. */
  fingerprint(): Promise<string>;
}

export function checkData(rows: Rows): Check<Dataset> {
  return (value, name) => {
    if (typeof value === "function") return new BatchFunction(value as (epoch: number) => unknown, name);
    if (isRecord(value)) return new Arrays(checkFeeds(value, name), name, rows);
    throw mismatch(name, "tensors by name, or a function that gives an epoch's batches, such as () => batches", value);
  };
}

async function hashOfFeeds(feeds: Feeds, name: string): Promise<string> {
  const tensors = Object.entries(feeds).sort(([a], [b]) => (a < b ? -1 : 1));
  const hash = hashOfText(JSON.stringify(tensors.map(([key, { type, dims }]) => [key, type, dims])));
  const pacer = new Pacer();
  for (const [key, { data }] of tensors) {
    for (let at = 0; at < attached(data, `"${key}" in ${name}`).byteLength; at += CHUNK_BYTES) {
      hash.update(bytesOf(data).subarray(at, at + CHUNK_BYTES));
      await pacer.breathe();
    }
  }
  return hash.digest();
}

export class Arrays implements Dataset {
  readonly rows: number;
  /** Whether every tensor but a scalar has its rows on axis 0. */
  readonly isBatchFirst: boolean;
  readonly #feeds: Feeds;
  readonly #name: string;
  readonly #layout: Rows;
  /** The rows of the tensors that it stands for, if not all. */
  readonly #part: Uint32Array | undefined;

  constructor(feeds: Feeds, name: string, layout: Rows, part?: Uint32Array) {
    const counts = layout.counts(feeds);
    // Tensors that all lack a batch axis are one example.
    const isOneExample = Object.values(feeds).some(({ dims }) => dims.length > 0);
    this.rows = part?.length ?? counts[0]?.count ?? Number(isOneExample);
    if (counts.some(({ count }) => count !== counts[0]?.count)) {
      const list = counts.map(
        (each) => `"${each.name}" has ${String(each.count)}${each.axis ? ` along axis ${String(each.axis)}` : ""}`,
      );
      throw invalid(
        `The tensors of ${name} must have equally many rows, but ${list.join(", ")}. Check their dims. If ` +
          "one has its examples on another axis, create the session with inputs: { name: { batchAxis } }.",
      );
    }
    if (this.rows === 0) throw invalid(`${name} has no examples. Give tensors with at least one row.`);
    this.isBatchFirst = Object.entries(feeds).every(
      ([key, each]) => each.dims.length === 0 || layout.axisOf(key, each) === 0,
    );
    this.#feeds = feeds;
    this.#name = name;
    this.#layout = layout;
    this.#part = part;
  }

  /** The rest, and `count` rows that are held out. Which those are depends on nothing but the two numbers. */
  split(count: number): [rest: Arrays, heldOut: Arrays] {
    const order = permutation(this.rows, "validation");
    const part = (rows: Uint32Array): Arrays => new Arrays(this.#feeds, this.#name, this.#layout, rows.sort());
    return [part(order.slice(count)), part(order.slice(0, count))];
  }

  *batches(request: EpochRequest): Iterable<Feeds> {
    for (const rows of this.rowsOfBatches(request)) yield this.take(rows);
  }

  rowsOfBatches({ batchSize, leastRows, dropLast, skip = 0, shuffleKey }: EpochRequest): Iterable<Uint32Array> {
    const order = shuffleKey === undefined ? rowRange(0, this.rows) : permutation(this.rows, shuffleKey);
    const end = dropLast ? this.rows - (this.rows % batchSize) : this.rows;
    return inBatches(order.subarray(skip * batchSize, end), batchSize, leastRows);
  }

  take(rows: Uint32Array): Feeds {
    for (const [key, { data }] of Object.entries(this.#feeds))
      if (data.length === 0) attached(data, `"${key}" in ${this.#name}`);
    const part = this.#part;
    return this.#layout.take(this.#feeds, part ? rows.map((row) => part[row] ?? 0) : rows);
  }

  async fingerprint(): Promise<string> {
    const hash = await hashOfFeeds(this.#feeds, this.#name);
    return this.#part ? `${hash}/${String(this.rows)}` : hash;
  }
}

class BatchFunction implements Dataset {
  readonly #give: (epoch: number) => unknown;
  readonly #name: string;

  constructor(give: (epoch: number) => unknown, name: string) {
    this.#give = give;
    this.#name = name;
  }

  async *batches({ epoch, skip = 0, isSameData, onAllSkipped, stopped }: EpochRequest): AsyncIterable<Feeds> {
    const call = `${this.#name}(${String(epoch)})`;
    const iterator = iterate(this.#give(epoch), call);
    const pacer = new Pacer();
    let count = 0;
    try {
      for (;;) {
        const next = await unlessAborted(iterator.next(), stopped);
        if (next.done) break;
        const name = `batch ${String(count)} of ${call}`;
        if (count === 0 && isSameData && !(await isSameData(await hashOfFeeds(checkFeeds(next.value, name), name))))
          skip = 0;
        if (count++ < skip) await pacer.breathe();
        else yield copyFeeds(next.value, name);
      }
    } finally {
      // Not awaited: after an abort, the iterator may still be busy with a batch that never comes.
      iterator.return(undefined).catch(ignore);
    }
    if (count === 0) throw invalid(`${call} gave no batches. It must return a fresh iterable each time it is called.`);
    if (count <= skip) onAllSkipped?.(count);
  }

  fingerprint(): Promise<string> {
    return Promise.resolve("batches");
  }
}

async function* iterate(given: unknown, call: string): AsyncGenerator<unknown, void> {
  const iterable: unknown = await given;
  const isObject = typeof iterable === "object" && iterable !== null;
  if (!isObject || !(Symbol.iterator in iterable || Symbol.asyncIterator in iterable)) {
    throw mismatch(call, "an iterable or async iterable of batches", iterable);
  }
  yield* iterable as AsyncIterable<unknown>;
}

/** Consecutive batches in groups of `size`. The last group may be smaller. */
export async function* inGroups(batches: ReturnType<Dataset["batches"]>, size: number): AsyncIterable<Feeds[]> {
  let group: Feeds[] = [];
  for await (const batch of batches) {
    if (group.push(batch) < size) continue;
    yield group;
    group = [];
  }
  if (group.length > 0) yield group;
}
