import type { Runtime } from "../runtime/index.js";
import type { Unlock } from "../storage/place.js";
import { lockForFit } from "../storage/storage.js";
import { invalid, mapValues } from "../util/check.js";
import { uniqueId } from "../util/hash.js";
import { ignore } from "../util/tasks.js";
import { Arrays, checkData, type Dataset } from "./data.js";
import { frozenCaches } from "./frozen-cache.js";
import { type FitJob, hasWorkLeft, Loop } from "./loop.js";
import { checkFitOptions } from "./options.js";
import { findRun } from "./resume.js";
import { rowRange } from "./rows.js";
import { bestEpoch, type LoopSettings, newEpoch, type Run, type RunSettings } from "./run.js";
import { afterStoppingFits } from "./running.js";
import { chooseBatchSize, type FitSession, warnOfArrayOption } from "./fit-session.js";
import type { EpochResult } from "./types.js";

function checkCanTrain({ described: { info }, trainInfoBatchSize }: FitSession): void {
  if (info.parameters.some(({ trainable }) => trainable)) return;
  throw invalid(
    trainInfoBatchSize === undefined
      ? "fit would train nothing: no parameter is trainable. Set trainable, or add a head or lora."
      : "fit would train nothing: trainInfo.numOfTrainableOps selects no weights, and its default is " +
          "TrainableOps.NONE. Set it to TrainableOps.ALL, or to enough of the model's last nodes to include one.",
  );
}

async function loopSettingsOf({ dataset, batchSize, options }: FitJob): Promise<LoopSettings> {
  // Only a run that is saved will ever be compared.
  const hash = (data: Dataset | undefined): Promise<string> | string =>
    options.checkpoint && data ? data.fingerprint() : "";
  const arrays = dataset.rows !== undefined;
  return {
    data: await hash(dataset),
    validation: await hash(options.earlyStopping && options.validation),
    batchSize: arrays ? batchSize : 0,
    shuffle: arrays && options.shuffle !== false,
    accumulate: options.accumulate,
    restoreBest: options.earlyStopping?.restoreBest ?? false,
  };
}

/** Takes up the saved run or starts one, and readies the session for its next step. */
async function begin(session: FitSession, job: FitJob, runtime: Runtime, id: number): Promise<Run> {
  const { options, stopped } = job;
  const { checkpoint } = options;
  const ofTheLoop = await loopSettingsOf(job);
  // Restoring a checkpoint may change the fingerprints.
  const settings = async (): Promise<RunSettings> => ({ ...(await runtime.call("fingerprints", id)), ...ofTheLoop });
  const found = checkpoint?.resume ? await findRun(session, runtime, { checkpoint, settings, stopped }) : undefined;
  if (found && !hasWorkLeft(found, options, bestEpoch(found))) {
    if (job.dataset.rows === undefined) {
      session.described.warn(
        "The saved run has no epochs left, so fit made no step. It cannot tell whether a function's data is new: " +
          'to train on each time, pass checkpoint: { location, resume: "continue" }.',
      );
    }
    return found;
  }

  const { seed, step, scheduleHasEnded } = await runtime.call("trainingStatus", id);
  if (scheduleHasEnded && (!found || found.finished)) {
    throw invalid(
      `fit would train nothing: the learning-rate schedule has ended, at step ${String(step)}, and its rate stays 0. ` +
        "Register one with more totalSteps, after resetOptimizer() if it should start from its beginning.",
    );
  }
  if (found) {
    // A finished run ended on its best weights, and dropped the copy.
    if (found.finished && ofTheLoop.restoreBest) await runtime.call("keepBestWeights", id);
    found.finished = false;
    return found;
  }
  await runtime.call("dropBestWeights", id);
  const position = { step: 0, current: newEpoch(), history: [], finished: false };
  return {
    version: 1,
    id: uniqueId(),
    origin: session.provenance.origin,
    settings: await settings(),
    seed,
    firstStep: step,
    ...position,
  };
}

/** 2 if an epoch would end on one row, and the model cannot train on that, as when BatchNorm gets one value from it. */
async function leastRowsOf({ dataset, batchSize }: FitJob, runtime: Runtime, id: number): Promise<number> {
  if (!(dataset instanceof Arrays) || dataset.rows === 1 || dataset.rows % batchSize !== 1) return 1;
  const compiles = (rows: number): Promise<unknown> =>
    runtime
      .call(
        "estimateMemory",
        id,
        mapValues(dataset.take(rowRange(0, rows)), ({ dims }) => [...dims]),
      )
      .catch(ignore);
  return !(await compiles(1)) && (await compiles(2)) ? 2 : 1;
}

async function train(session: FitSession, job: FitJob): Promise<EpochResult[]> {
  const { handle, provenance } = session;
  const { options, stopped } = job;
  if (provenance.fitting) throw invalid("Another fit is still running on these weights. Await it, or abort it, first.");
  provenance.fitting = true;
  let unlock: Unlock | undefined;
  try {
    const [run, leastRows] = await handle.run(async (runtime, id) => {
      stopped.throwIfAborted();
      if (options.checkpoint) unlock = await lockForFit(options.checkpoint.location);
      return [await begin(session, job, runtime, id), await leastRowsOf(job, runtime, id)] as const;
    });
    const cached = frozenCaches(session, options.epochs);
    const [dataset, validation] = [cached(job.dataset), options.validation && cached(options.validation)];
    return await new Loop(session, { ...job, dataset, leastRows, options: { ...options, validation } }, run).train();
  } finally {
    await unlock?.().catch(ignore);
    provenance.fitting = false;
  }
}

export async function fit(session: FitSession, data: unknown, givenOptions: unknown): Promise<EpochResult[]> {
  const { handle, provenance, described } = session;
  handle.released.throwIfAborted();
  const dataset = checkData(described.rows)(data, "data");
  const options = checkFitOptions(described.rows)(givenOptions, "options");
  const wanted = options.batchSize ?? session.trainInfoBatchSize;
  const batchSize = chooseBatchSize(session, wanted, dataset, options.validation);
  described.warnOfWrites();
  checkCanTrain(session);
  if (dataset.rows === undefined) {
    if (options.shuffle !== undefined) warnOfArrayOption(session, "shuffle");
    const cutsValidation = options.validation?.rows !== undefined;
    if (options.batchSize !== undefined && !cutsValidation) warnOfArrayOption(session, "batchSize");
  }
  const claim = { provenance, place: options.checkpoint?.location };
  return handle.span(options.signal, (stopped) =>
    afterStoppingFits(claim, stopped, () => train(session, { dataset, batchSize, leastRows: 1, options, stopped })),
  );
}
