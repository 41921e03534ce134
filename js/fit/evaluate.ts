import type { Task } from "../handle.js";
import type { EvaluationSums, WeightsOptions } from "../messages.js";
import { move } from "../runtime/protocol.js";
import { buffersOf } from "../tensor.js";
import { type BatchSource, type EpochRequest, inGroups, Lookahead } from "./batch-source.js";
import { Arrays, checkData } from "./data.js";
import { checkEvaluateOptions } from "./options.js";
import { chooseBatchSize, warnOfArrayOption, type FitSession } from "./fit-session.js";
import type { Evaluation, Metric } from "./types.js";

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
  dataset: BatchSource,
  { metrics, weights, ...request }: EpochRequest & WeightsOptions & { metrics: Metric[] },
  run: <T>(task: Task<T>) => Promise<T>,
): Promise<Evaluation> {
  let total: EvaluationSums | undefined;
  const observations: EvaluationSums["observations"] = [];
  const groups = new Lookahead(inGroups(dataset.batches(request), 1));
  for await (const group of groups) {
    for (const piece of group.flatMap((batch) => described.rows.split(batch))) {
      request.stopped?.throwIfAborted();
      const sums = await run((runtime, id) => {
        const sent = runtime.call("evaluate", id, move(piece, buffersOf(piece)), { metrics, weights });
        if (dataset.looksAhead) groups.prefetch();
        return sent;
      });
      total = add(total, sums);
      observations.push(...sums.observations);
    }
  }
  if (total?.losses.every(({ count }) => count === 0)) {
    described.warn("Every target of the evaluated data is ignored, so its loss of 0 means nothing. Check the labels.");
  }
  if (metrics.length === 0) return summarize(total);
  const values = await run((runtime) => runtime.call("metrics", metrics, observations));
  for (const metric of metrics.filter((name) => values[name] === undefined)) {
    described.warn(`The metric "${metric}" is left out: the evaluated data has too few examples or classes for it.`);
  }
  return { ...summarize(total), ...values };
}

export async function evaluate(session: FitSession, data: unknown, options: unknown): Promise<Evaluation> {
  const { handle } = session;
  handle.released.throwIfAborted();
  const dataset = checkData(session)(data, "data");
  const { batchSize, signal, ...choices } = checkEvaluateOptions(options, "options");
  const request = {
    ...choices,
    epoch: 0,
    batchSize: chooseBatchSize(session, batchSize, dataset.rows),
    stopped: signal,
  };
  if (dataset instanceof Arrays) {
    return handle.run((runtime, id) => evaluateBatches(session, dataset, request, (task) => task(runtime, id)));
  }
  if (batchSize !== undefined && dataset.rows === undefined) warnOfArrayOption(session, "batchSize");
  // The caller's code may call the session to make its batches, so it cannot run while the queue is held.
  return handle.span(signal, (stopped) =>
    evaluateBatches(session, dataset, { ...request, stopped }, (task) => handle.run(task)),
  );
}
