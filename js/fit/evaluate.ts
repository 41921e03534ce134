import type { Task } from "../handle.js";
import type { EvaluationSums } from "../messages.js";
import { move } from "../runtime/protocol.js";
import { buffersOf } from "../tensor.js";
import { checkData, type Dataset, type EpochRequest } from "./data.js";
import { checkEvaluateOptions } from "./options.js";
import { chooseBatchSize, warnOfArrayOption, type FitSession } from "./fit-session.js";
import type { Evaluation } from "./types.js";

function add(total: EvaluationSums | undefined, sums: EvaluationSums): EvaluationSums {
  if (!total) return sums;
  const losses = sums.losses.map((loss, index) => {
    const before = total.losses[index] ?? { sum: 0, count: 0 };
    return { ...loss, sum: before.sum + loss.sum, count: before.count + loss.count };
  });
  return { ...sums, losses, correct: total.correct + sums.correct, counted: total.counted + sums.counted };
}

function summarize(total: EvaluationSums | undefined): Evaluation {
  let loss = 0;
  for (const { sum, count, weight, mean } of total?.losses ?? []) {
    if (!mean || count > 0) loss += weight * (mean ? sum / count : sum);
  }
  return total?.hasAccuracy ? { loss, accuracy: total.correct / Math.max(total.counted, 1) } : { loss };
}

/** Adds up sums, not means, so that the result does not depend on the batches. `run` gives each one its turn. */
export async function evaluateBatches(
  { described }: FitSession,
  dataset: Dataset,
  request: EpochRequest,
  run: (task: Task<EvaluationSums>) => Promise<EvaluationSums>,
): Promise<Evaluation> {
  let total: EvaluationSums | undefined;
  for await (const batch of dataset.batches(request)) {
    for (const piece of described.rows.split(batch)) {
      request.stopped?.throwIfAborted();
      total = add(total, await run((runtime, id) => runtime.call("evaluate", id, move(piece, buffersOf(piece)))));
    }
  }
  if (total?.losses.every(({ count }) => count === 0)) {
    described.warn("Every target of the evaluated data is ignored, so its loss of 0 means nothing. Check the labels.");
  }
  return summarize(total);
}

export async function evaluate(session: FitSession, data: unknown, options: unknown): Promise<Evaluation> {
  const { handle } = session;
  handle.released.throwIfAborted();
  const dataset = checkData(session.described.rows)(data, "data");
  const { batchSize } = checkEvaluateOptions(options, "options");
  const request = { epoch: 0, batchSize: chooseBatchSize(session, batchSize, dataset) };
  if (dataset.rows !== undefined) {
    return handle.run((runtime, id) => evaluateBatches(session, dataset, request, (task) => task(runtime, id)));
  }
  if (batchSize !== undefined) warnOfArrayOption(session, "batchSize");
  // A function may call the session to make its batches, so it cannot run while the queue is held.
  return handle.span(undefined, (stopped) =>
    evaluateBatches(session, dataset, { ...request, stopped }, (task) => handle.run(task)),
  );
}
