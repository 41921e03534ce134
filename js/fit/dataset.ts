// A caller's `Dataset` as a source of batches.
import { bytesOf, copyFeeds, type Feeds } from "../tensor.js";
import { arrayOf, integerFrom, invalid, nonNegative, optional, text } from "../util/check.js";
import { hashOfText } from "../util/hash.js";
import { unlessAborted } from "../util/tasks.js";
import { type BatchSource, epochOrder, type EpochRequest, splitRows } from "./batch-source.js";
import { renumber } from "./classes.js";
import type { FitSession } from "./fit-session.js";
import { inBatches, rowRange } from "./rows.js";
import { permutation, randomOf } from "./shuffle.js";
import type { Dataset } from "./types.js";

/** Training sorts so many batches' examples at a time, as Hugging Face's `group_by_length` does. */
const SORTED_BATCHES = 50;

export function isDataset(value: unknown): value is Dataset {
  return typeof (value as Partial<Dataset> | null | undefined)?.batch === "function";
}

function checkSizes({ sizes, length }: Dataset, name: string): Float64Array | undefined {
  if (sizes === undefined) return undefined;
  if ((sizes as ArrayLike<number> | null)?.length !== length) {
    throw invalid(`${name} must have a number for each of the ${String(length)} examples.`);
  }
  return Float64Array.from(sizes, (size, index) => nonNegative(size, `${name}[${String(index)}]`));
}

export class DatasetSource implements BatchSource {
  readonly rows: number;
  readonly looksAhead = true;
  readonly name: string;
  readonly classes: string[] | undefined;
  readonly sizes: Float64Array | undefined;
  readonly #dataset: Dataset;
  readonly #session: FitSession;
  /** The examples that it stands for. */
  readonly #part: Uint32Array;

  constructor(dataset: Dataset, name: string, session: FitSession, part?: Uint32Array) {
    this.#part = part ?? rowRange(0, integerFrom(1)(dataset.length, `${name}.length`));
    this.rows = this.#part.length;
    this.name = name;
    this.classes = optional(arrayOf(text))(dataset.classes, `${name}.classes`);
    if (this.classes && new Set(this.classes).size < this.classes.length) {
      throw invalid(`${name}.classes has a name twice.`);
    }
    this.sizes = checkSizes(dataset, `${name}.sizes`);
    this.#dataset = dataset;
    this.#session = session;
    for (const message of optional(arrayOf(text))(dataset.warnings, `${name}.warnings`) ?? []) {
      session.described.warn(message);
    }
  }

  get isOpaque(): boolean {
    return this.#dataset.fingerprint === undefined;
  }

  split(count: number): DatasetSource[] {
    return splitRows(this.rows, count).map((part) => new DatasetSource(this.#dataset, this.name, this.#session, part));
  }

  async *batches(request: EpochRequest): AsyncIterable<Feeds> {
    for (const [index, rows] of this.rowsOfBatches(request).entries()) {
      if (index < (request.skip ?? 0)) continue;
      yield renumber(this.#session, this, await this.take(rows, request, index));
    }
  }

  rowsOfBatches(request: EpochRequest): Uint32Array[] {
    const { batchSize, leastRows, key, shuffle } = request;
    const order = epochOrder(this.rows, request).map((row) => this.#part[row] ?? 0);
    // These are views, so sorting the order changes them.
    const batches = [...inBatches(order, batchSize, leastRows)];
    const { sizes } = this;
    if (!sizes || batches.length < 2 || (key && !shuffle)) return batches;
    const bySize = (a: number, b: number): number => (sizes[a] ?? 0) - (sizes[b] ?? 0);
    if (!key) return (order.sort(bySize), batches);

    // An uneven batch stays last, and of random examples: the longest should not always weigh more than the others.
    const whole = batches.filter(({ length }) => length === batchSize).length;
    for (const run of inBatches(order.subarray(0, whole * batchSize), SORTED_BATCHES * batchSize)) run.sort(bySize);
    const places = permutation(whole, `${key}/batches`);
    return batches.map((batch, index) => batches[places[index] ?? index] ?? batch);
  }

  /** The batch that is at `index` in its epoch, with the dataset's own class numbers. */
  async take(rows: Uint32Array, { key, stopped }: Partial<EpochRequest>, index = 0): Promise<Feeds> {
    const { described } = this.#session;
    const random = randomOf(`${key ?? ""}/${String(index)}`);
    stopped?.throwIfAborted();
    const given = this.#dataset.batch([...rows], { training: !!key, random, model: described.info.description });
    const name = `${this.name}.batch(…)`;
    const batch = copyFeeds(await unlessAborted(given, stopped), name);
    const wrong = described.rows.counts(batch).find(({ count }) => count !== rows.length);
    if (!wrong) return batch;
    throw invalid(
      `${name} must give a row for each of its ${String(rows.length)} indices, but "${wrong.name}" has ${String(wrong.count)}.`,
    );
  }

  /** Any batch of so many examples. */
  sample(count: number, stopped: AbortSignal): Promise<Feeds> {
    return this.take(this.#part.subarray(0, count), { key: "sample", stopped });
  }

  fingerprint(): Promise<string> {
    const given = optional(text)(this.#dataset.fingerprint, `${this.name}.fingerprint`);
    const hash = hashOfText(JSON.stringify([given, this.#dataset.length, this.rows, this.classes]));
    return Promise.resolve(hash.update(bytesOf(this.sizes ?? new Uint8Array())).digest());
  }
}
