// Runs the model over more examples than fit in memory at once, for `predict` and `classify`.
import type { Task } from "../handle.js";
import type { Runtime } from "../runtime/index.js";
import { move } from "../runtime/protocol.js";
import { buffersOf, copyFeeds, type Feeds } from "../tensor.js";
import { Lookahead } from "./batch-source.js";
import { Arrays } from "./data.js";
import { DatasetSource, isDataset } from "./dataset.js";
import { chooseBatchSize, type FitSession } from "./fit-session.js";

export type Examples = Feeds | DatasetSource;

/** Copies feeds, so that the caller may change them as soon as the call returns. */
export function checkExamples(session: FitSession, value: unknown): Examples {
  return isDataset(value) ? new DatasetSource(value, "data", session) : copyFeeds(value, "feeds");
}

export interface Inference<T> {
  examples: Examples;
  batchSize: number | undefined;
  signal: AbortSignal | undefined;
  /** Sends a batch to the core. */
  call: (runtime: Runtime, id: number, batch: Feeds) => Promise<T>;
}

export interface Part<T> {
  /** The examples that it is for. */
  rows: Uint32Array;
  result: T;
}

export interface Results<T> {
  count: number;
  parts: Part<T>[];
  /** The batch axis of the first feed. */
  axis: number | undefined;
  /** Runs one more batch. */
  run: (rows: Uint32Array) => Promise<Part<T>>;
}

export function inferAtOnce<T>(batch: Feeds, { signal, call }: Inference<T>): Task<T> {
  return (runtime, id) => {
    signal?.throwIfAborted();
    return call(runtime, id, move(batch, buffersOf(batch)));
  };
}

export function inferInBatches<T, R>(
  session: FitSession,
  inference: Inference<T>,
  combine: (results: Results<T>) => R | Promise<R>,
): Promise<R> {
  const { handle, described } = session;
  const { examples, batchSize, signal } = inference;

  async function runAll(turn: (task: Task<T>) => Promise<T>, stopped?: AbortSignal): Promise<R> {
    const data = examples instanceof DatasetSource ? examples : new Arrays(examples, "feeds", described.rows);
    const request = { epoch: 0, batchSize: chooseBatchSize(session, batchSize, data.rows), stopped };
    async function* taken(): AsyncGenerator<[Uint32Array, Feeds]> {
      let index = 0;
      for (const rows of data.rowsOfBatches(request)) yield [rows, await data.take(rows, request, index++)];
    }
    const batches = new Lookahead(taken());
    const send = (batch: Feeds): Promise<T> =>
      turn((runtime, id) => {
        const sent = inferAtOnce(batch, inference)(runtime, id);
        batches.prefetch();
        return sent;
      });
    const parts: Part<T>[] = [];
    let axis: number | undefined;
    for await (const [rows, batch] of batches) {
      axis ??= described.rows.counts(batch)[0]?.axis;
      let done = 0;
      for (const piece of described.rows.split(batch)) {
        parts.push({ rows: rows.subarray(done, (done += described.rows.count(piece))), result: await send(piece) });
      }
    }
    const run = async (rows: Uint32Array) => ({ rows, result: await send(await data.take(rows, request)) });
    return combine({ count: data.rows, parts, axis, run });
  }

  // A dataset may call the session to make its batches, so it cannot run while the queue is held.
  if (examples instanceof DatasetSource)
    return handle.span(signal, (stopped) => runAll((task) => handle.run(task), stopped));
  return handle.run((runtime, id) => runAll((task) => task(runtime, id)));
}
