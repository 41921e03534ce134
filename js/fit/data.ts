// Tells the forms of `Data` apart, and makes sources of batches from arrays and functions.
import { CHUNK_BYTES } from "../storage/place.js";
import { bytesOf, checkFeeds, copyFeeds, type Feeds } from "../tensor.js";
import { attached, type Check, invalid, isRecord, mismatch } from "../util/check.js";
import { hashOfText } from "../util/hash.js";
import { ignore, Pacer, unlessAborted } from "../util/tasks.js";
import { type BatchSource, epochOrder, type EpochRequest, splitRows } from "./batch-source.js";
import { DatasetSource, isDataset } from "./dataset.js";
import type { FitSession } from "./fit-session.js";
import { inBatches, type Rows } from "./rows.js";

export function checkData(session: FitSession): Check<BatchSource> {
  return (value, name) => {
    if (typeof value === "function") return new BatchFunction(value as (epoch: number) => unknown, name);
    if (isDataset(value)) return new DatasetSource(value, name, session);
    if (isRecord(value)) return new Arrays(checkFeeds(value, name), name, session.described.rows);
    throw mismatch(
      name,
      "tensors by name, a Dataset, or a function that gives an epoch's batches, such as () => batches",
      value,
    );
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

export class Arrays implements BatchSource {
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

  split(count: number): Arrays[] {
    return splitRows(this.rows, count).map((part) => new Arrays(this.#feeds, this.#name, this.#layout, part));
  }

  *batches(request: EpochRequest): Iterable<Feeds> {
    for (const rows of this.rowsOfBatches(request)) yield this.take(rows);
  }

  rowsOfBatches(request: EpochRequest): Iterable<Uint32Array> {
    const { batchSize, leastRows, skip = 0 } = request;
    return inBatches(epochOrder(this.rows, request).subarray(skip * batchSize), batchSize, leastRows);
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

class BatchFunction implements BatchSource {
  readonly isOpaque = true;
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
