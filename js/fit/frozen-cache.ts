// What a frozen backbone makes of an example never changes. So `fit` keeps it, and later epochs run only the rest.
//
// The backbone and the rest may round otherwise apart than together. A run's first epoch must not depend on how many
// follow, since a later `fit` may add some. So it runs them apart for every whole batch, even if nothing is kept.
import { hasCode } from "../errors.js";
import { move } from "../runtime/protocol.js";
import { ARRAY_OF, buffersOf, bytesOf, type Feeds, type Tensor } from "../tensor.js";
import { mapValues } from "../util/check.js";
import { Hash } from "../util/hash.js";
import type { BatchSource, EpochRequest } from "./batch-source.js";
import { Arrays } from "./data.js";
import { inBatches, rowRange, takeRows } from "./rows.js";
import type { FitSession } from "./fit-session.js";

/** For one `fit`: first its training data, then its validation data. */
const BUDGET_BYTES = 256 << 20;

/** Of a tensor's largest element. Batches of two sizes may round differently. */
const ROUNDING = 1e-4;

function agree(actual: Tensor | undefined, expected: Tensor): boolean {
  if (actual?.dims.join() !== expected.dims.join()) return false;
  let [largest, gap] = [0, 0];
  for (let index = 0; index < expected.data.length; index++) {
    largest = Math.max(largest, Math.abs(Number(expected.data[index])));
    gap = Math.max(gap, Math.abs(Number(expected.data[index]) - Number(actual.data[index])));
  }
  return gap <= ROUNDING * largest;
}

/** A 32-bit hash of one example of a batch. */
function hashOfRow(batch: Feeds, row: number): number {
  const hash = new Hash();
  for (const { data, dims } of Object.values(batch)) {
    const rowBytes = data.byteLength / (dims[0] ?? 1);
    hash.update(dims.length === 0 ? bytesOf(data) : bytesOf(data).subarray(row * rowBytes, (row + 1) * rowBytes));
  }
  return hash.words()[3];
}

/** Array data whose batches also feed the outputs of the model's frozen part, where those can be kept. */
class CachedArrays implements BatchSource {
  readonly rows: number;
  readonly #arrays: Arrays;
  readonly #session: FitSession;
  readonly #budget: { bytes: number };
  /** Whether there is more than one epoch. */
  readonly #repeats: boolean;
  /** Whether the backbone is run apart at all. Undefined until the first batch. */
  #isApart: boolean | undefined;
  /** Undefined until the first batch, and null if nothing is kept. */
  #outputs: Feeds | null | undefined;
  /** For each row, the `Provenance.edits` at which its outputs were computed. */
  readonly #computedAt: Float64Array;
  /** For each row, its hash when last seen, since a callback may change the arrays, as augmentation does. */
  readonly #hashes: Uint32Array;

  constructor(arrays: Arrays, session: FitSession, budget: { bytes: number }, repeats: boolean) {
    this.rows = arrays.rows;
    this.#arrays = arrays;
    this.#session = session;
    this.#budget = budget;
    this.#repeats = repeats;
    this.#computedAt = new Float64Array(arrays.rows).fill(-1);
    this.#hashes = new Uint32Array(arrays.rows);
  }

  async *batches(request: EpochRequest): AsyncIterable<Feeds> {
    const size = this.#session.described.info.fixedBatchSize ?? Math.min(request.batchSize, this.rows);
    for (const rows of this.#arrays.rowsOfBatches(request)) {
      const batch = this.#arrays.take(rows);
      try {
        this.#isApart ??= await this.#isCostly(size);
        if (this.#isApart) Object.assign(batch, await this.#frozenOutputs(rows, batch, size, request.epoch));
      } catch (error) {
        if (hasCode(error, "RELEASED") || hasCode(error, "RUNTIME")) throw error;
        // The step itself will report a fault of the data, and may fit where the cache did not.
        this.#isApart = false;
        this.#outputs = null;
      }
      yield batch;
    }
  }

  fingerprint(): Promise<string> {
    return this.#arrays.fingerprint();
  }

  #isCostly(size: number): Promise<boolean> {
    const feeds = this.#arrays.take(rowRange(0, size));
    return this.#session.handle.run((runtime, id) =>
      runtime.call("isFrozenPartCostly", id, move(feeds, buffersOf(feeds))),
    );
  }

  /** Gives none where the step is to run the whole model. */
  async #frozenOutputs(rows: Uint32Array, batch: Feeds, size: number, epoch: number): Promise<Feeds> {
    // A model that takes one row at a time needs the cache to put a batch together.
    if (this.#outputs === undefined && (this.#repeats || size === 1)) await this.#start(size);
    if (this.#outputs) {
      this.#forgetChanged(rows, batch);
      for (const piece of inBatches(rows, size)) await this.#fill(piece, size);
    }
    if (epoch === 0 && rows.length % size !== 0) return {};
    if (this.#outputs) return mapValues(this.#outputs, (kept) => takeRows(kept, rows));
    if (epoch > 0 || size === 1) return {};
    const computed = await this.#compute(rows);
    this.#isApart = Object.values(computed).every(({ dims }) => dims[0] === size);
    return this.#isApart ? computed : {};
  }

  #compute(rows: Uint32Array): Promise<Feeds> {
    const feeds = this.#arrays.take(rows);
    return this.#session.handle.run((runtime, id) => runtime.call("runFrozenPart", id, move(feeds, buffersOf(feeds))));
  }

  /** Makes room for the outputs, if they fit and each row of them depends on its own example alone. */
  async #start(size: number): Promise<void> {
    this.#outputs = null;
    const sample = await this.#compute(rowRange(0, size));
    const tensors = Object.values(sample);
    const bytes = tensors.reduce((sum, { data }) => sum + (data.byteLength / size) * this.rows, 0);
    if (bytes === 0 || bytes > this.#budget.bytes || tensors.some(({ dims }) => dims[0] !== size)) return;

    // A graph that mixes examples, or looks at their number or position, gives other values for half a batch.
    const half = Math.ceil(size / 2);
    for (const rows of size > 1 ? [rowRange(0, half), rowRange(size - half, half)] : []) {
      const alone = await this.#compute(rows);
      if (!Object.entries(sample).every(([name, tensor]) => agree(alone[name], takeRows(tensor, rows)))) return;
    }
    this.#outputs = mapValues(sample, ({ type, data, dims }) => ({
      type,
      data: new ARRAY_OF[type]((data.length / size) * this.rows),
      dims: [this.rows, ...dims.slice(1)],
    }));
    this.#budget.bytes -= bytes;
  }

  #forgetChanged(rows: Uint32Array, batch: Feeds): void {
    rows.forEach((row, index) => {
      const hash = hashOfRow(batch, index);
      if (hash !== this.#hashes[row]) this.#computedAt[row] = -1;
      this.#hashes[row] = hash;
    });
  }

  async #fill(rows: Uint32Array, size: number): Promise<void> {
    const { edits } = this.#session.provenance;
    if (rows.every((row) => this.#computedAt[row] === edits)) return;
    // Always in a batch of one size, so that a row's bits are the same whenever it is computed, as after a resume.
    const computed = await this.#compute(new Uint32Array(size).map((_, index) => rows[index % rows.length] ?? 0));
    for (const [name, kept] of Object.entries(this.#outputs ?? {})) {
      const fresh = computed[name];
      if (fresh?.dims.join() !== kept.dims.with(0, size).join()) throw new RangeError("The shape depends on the data.");
      const [source, target, rowBytes] = [bytesOf(fresh.data), bytesOf(kept.data), fresh.data.byteLength / size];
      rows.forEach((row, index) => {
        target.set(source.subarray(index * rowBytes, (index + 1) * rowBytes), row * rowBytes);
      });
    }
    for (const row of rows) this.#computedAt[row] = edits;
  }
}

/** Gives a function that adds a cache to array data, where the model allows. */
export function frozenCaches(session: FitSession, epochs: number): (dataset: BatchSource) => BatchSource {
  const budget = { bytes: BUDGET_BYTES };
  const { hasFrozenPart, fixedBatchSize = 1 } = session.described.info;
  // Another fixed size cannot be tried on half a batch.
  const possible = hasFrozenPart && fixedBatchSize === 1;
  return (dataset) =>
    possible && dataset instanceof Arrays && dataset.isBatchFirst
      ? new CachedArrays(dataset, session, budget, epochs > 1)
      : dataset;
}
