// The one interface behind which `fit`, `evaluate` and `predict` see every form of `Data`.
import type { Feeds } from "../tensor.js";
import { ignore } from "../util/tasks.js";
import { rowRange } from "./rows.js";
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
  /** Set in training. It decides the epoch's order and random numbers. */
  key?: string;
  shuffle?: boolean;
  /** Ends a wait for the caller's batches. */
  stopped?: AbortSignal;
}

export interface BatchSource {
  /** The number of examples, unknown for a function. */
  readonly rows?: number;
  /** Whether the fingerprint may stay the same when the examples change. */
  readonly isOpaque?: boolean;
  /** Whether a batch may be made before the step on the last has ended, and before that step's callbacks. */
  readonly looksAhead?: boolean;
  /** Each batch has buffers of its own. */
  batches(request: EpochRequest): Iterable<Feeds> | AsyncIterable<Feeds>;
  /** Tells this data from other data, as far as that can be done without consuming it. */
  fingerprint(): Promise<string>;
}

/** The rows that an epoch visits, in its order. */
export function epochOrder(rows: number, { batchSize, dropLast, key = "", shuffle }: EpochRequest): Uint32Array {
  const order = shuffle ? permutation(rows, key) : rowRange(0, rows);
  return order.subarray(0, dropLast ? rows - (rows % batchSize) : rows);
}

/** The rest, and `count` rows that are held out. Which those are depends on nothing but the two numbers. */
export function splitRows(rows: number, count: number): [rest: Uint32Array, heldOut: Uint32Array] {
  const order = permutation(rows, "validation");
  return [order.slice(count).sort(), order.slice(0, count).sort()];
}

/** Consecutive batches in groups of `size`. The last group may be smaller. */
export async function* inGroups(batches: ReturnType<BatchSource["batches"]>, size: number): AsyncGenerator<Feeds[]> {
  let group: Feeds[] = [];
  for await (const batch of batches) {
    if (group.push(batch) < size) continue;
    yield group;
    group = [];
  }
  if (group.length > 0) yield group;
}

/** The items of a generator, of which the next can be started early. */
export class Lookahead<T> implements AsyncIterableIterator<T> {
  readonly #items: AsyncGenerator<T>;
  #next: Promise<IteratorResult<T>> | undefined;

  constructor(items: AsyncGenerator<T>) {
    this.#items = items;
  }

  /**
   * For right after a call to the core. A microtask later that call has been sent to the worker, and a core on this
   * thread has not yet begun it. So the item is made while the core computes.
   */
  prefetch(): void {
    this.#next ??= Promise.resolve().then(() => this.#items.next());
    this.#next.catch(ignore);
  }

  next(): Promise<IteratorResult<T>> {
    const next = this.#next ?? this.#items.next();
    this.#next = undefined;
    return next;
  }

  /** Waits for an item that was started, so that nothing goes on behind the caller's back. */
  return(): Promise<IteratorResult<T>> {
    return this.#items.return(undefined);
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}
