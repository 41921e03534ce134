import type { Runtime } from "../runtime/index.js";
import type { Unlock } from "../storage/place.js";
import { lockForFit, requireRoom } from "../storage/storage.js";
import { invalid } from "../util/check.js";
import { ignore } from "../util/tasks.js";
import type { BatchSource } from "./batch-source.js";
import { classesAfter, classesOf, classNumbers } from "./classes.js";
import { DatasetSource } from "./dataset.js";
import type { FitSession } from "./fit-session.js";
import { checkJob, type FitJob, prepareData } from "./job.js";
import { hasWorkLeft, Loop } from "./loop.js";
import { describeSchedule } from "./rates.js";
import { findRun, type Search } from "./resume.js";
import { beginning, bestEpoch, type LoopSettings, type Run, type RunSettings } from "./run.js";
import { afterStoppingFits } from "./running.js";
import { setTrainable } from "./trainable.js";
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

async function loopSettingsOf({ dataset, validation, batchSize, options }: FitJob): Promise<LoopSettings> {
  const { earlyStopping, schedule } = options;
  // Only a run that is saved will ever be compared.
  const hash = (data: BatchSource | undefined): Promise<string> | string =>
    options.checkpoint && data ? data.fingerprint() : "";
  const arrays = dataset.rows !== undefined;
  return {
    data: await hash(dataset),
    validation: await hash(earlyStopping || schedule?.type === "plateau" ? validation : undefined),
    batchSize: arrays ? batchSize : 0,
    shuffle: arrays && options.shuffle !== false,
    accumulate: options.accumulate,
    restoreBest: earlyStopping?.restoreBest ?? false,
    dropLast: (arrays && options.dropLast) || undefined,
    proximal: options.proximal,
    schedule: describeSchedule(options),
    monitor: earlyStopping?.monitor === "loss" ? undefined : earlyStopping?.monitor,
    minDelta: earlyStopping?.minDelta || undefined,
  };
}

/** Undoes the end of an epoch that `maxSteps` cut short, if the run may now be longer. */
function reopen(run: Run, { epochs, maxSteps }: FitJob["options"]): void {
  if (!run.cutShort || run.step >= maxSteps || run.history.length > epochs) return;
  run.history.pop();
  run.current = run.cutShort;
  delete run.cutShort;
}

/**
 * Between two epochs nothing tells whether a function's data is new. Going on must then neither leave it without a step,
 * nor judge it by the old data's best.
 */
function isLeftForNewData(run: Run, { dataset, options }: FitJob): boolean {
  if (options.checkpoint?.resume !== "continue" || dataset.rows !== undefined) return false;
  if (run.current.steps > 0) return run.step >= options.maxSteps;
  return options.earlyStopping !== undefined || !hasWorkLeft(run, options, undefined);
}

/** The saved run that this fit goes on with, if there is one. The session is left at its position. */
async function takeUpSaved(
  session: FitSession,
  job: FitJob,
  runtime: Runtime,
  search: Search,
): Promise<Run | undefined> {
  const { handle, provenance } = session;
  const setUp = session.setUp.splice(0);
  const { origin } = provenance;
  const run = await findRun(session, runtime, search);
  if (run) reopen(run, job.options);
  if (run && !isLeftForNewData(run, job)) {
    if (run.trainable) await setTrainable(session, runtime, run.trainable.parameters);
    return run;
  }
  if (run && !hasWorkLeft(run, job.options, bestEpoch(run))) {
    await provenance.forFit(() => runtime.call("restoreBestWeights", handle.id));
  }
  // A new run builds on the checkpoint as if that had been given before these calls.
  for (const call of provenance.origin === origin ? [] : setUp) await call(runtime, handle.id);
  return undefined;
}

/** Takes up the saved run or starts one, and readies the session for its next step. */
async function begin(session: FitSession, job: FitJob, runtime: Runtime, stopped: AbortSignal): Promise<Run> {
  const { provenance } = session;
  const { id } = session.handle;
  const { options } = job;
  const { checkpoint } = options;
  const ofTheLoop = await loopSettingsOf(job);
  // Restoring a checkpoint may change the fingerprints.
  const settings = async (): Promise<RunSettings> => ({ ...(await runtime.call("fingerprints", id)), ...ofTheLoop });
  const found = checkpoint?.resume
    ? await takeUpSaved(session, job, runtime, { checkpoint, settings, stopped })
    : undefined;
  if (found && !hasWorkLeft(found, options, bestEpoch(found))) {
    if (job.dataset.isOpaque) {
      session.described.warn(
        "The saved run has no epochs left, so fit made no step. It cannot tell whether a function's data is new, " +
          'nor that of a Dataset without a fingerprint: to train on each time, pass checkpoint: { location, resume: "continue" }.',
      );
    }
    return found;
  }

  const { seed, step, hasSchedule, scheduleHasEnded } = await runtime.call("trainingStatus", id);
  if (hasSchedule && options.schedule) {
    throw invalid(
      "The session has a registered learning-rate schedule, so fit cannot also take the option schedule. " +
        "One that came from a checkpoint is dropped by a session with another optimizer.learningRate.",
    );
  }
  if (scheduleHasEnded && (!found || found.finished)) {
    throw invalid(
      `fit would train nothing: the learning-rate schedule has ended, at step ${String(step)}, and its rate stays 0. ` +
        "Register one with more totalSteps, after resetOptimizer() if it should start from its beginning.",
    );
  }
  if (checkpoint)
    await requireRoom(checkpoint.location, await runtime.call("checkpointBytes", id, ofTheLoop.restoreBest));
  if (found) {
    // A finished run ended on its best weights, and dropped the copy.
    if (found.finished && ofTheLoop.restoreBest) await runtime.call("keepBestWeights", id);
    found.finished = false;
    return found;
  }
  await runtime.call("dropBestWeights", id);
  return {
    version: 1,
    ...beginning(provenance.origin),
    start: provenance.start,
    settings: await settings(),
    seed,
    firstStep: step,
  };
}

/** Names the run's classes, and refuses at once validation data that has others. */
function settleClasses(session: FitSession, { dataset, validation }: FitJob, run: Run): void {
  const data = dataset instanceof DatasetSource ? dataset : undefined;
  // A checkpoint's weights have learned some numbering, perhaps without keeping its names.
  if (data && session.provenance.start !== "" && !classesOf(session)) classNumbers(session, data);
  run.classes = classesAfter(session, data?.classes);
  if (validation instanceof DatasetSource) classNumbers(session, validation);
}

async function train(session: FitSession, job: FitJob, stopped: AbortSignal): Promise<EpochResult[]> {
  const { handle, provenance } = session;
  const { options } = job;
  if (provenance.fitting) throw invalid("Another fit is still running on these weights. Await it, or abort it, first.");
  provenance.fitting = true;
  let unlock: Unlock | undefined;
  try {
    const run = await handle.run(async (runtime, id) => {
      stopped.throwIfAborted();
      checkCanTrain(session);
      if (options.metrics.length > 0) await runtime.call("requireMetrics", id, options.metrics);
      if (options.checkpoint) unlock = await lockForFit(options.checkpoint.location);
      return (provenance.underWay = await begin(session, job, runtime, stopped));
    });
    settleClasses(session, job, run);
    const stoppable = { ...job, stopped };
    return await new Loop(session, stoppable, run, await prepareData(session, stoppable)).train();
  } finally {
    provenance.underWay = undefined;
    await unlock?.().catch(ignore);
    provenance.fitting = false;
  }
}

export async function fit(session: FitSession, data: unknown, givenOptions: unknown): Promise<EpochResult[]> {
  const { handle, provenance, described } = session;
  handle.released.throwIfAborted();
  const job = checkJob(session, data, givenOptions);
  described.warnOfWrites();
  const claim = { provenance, place: job.options.checkpoint?.location };
  return handle.span(job.options.signal, (stopped) =>
    afterStoppingFits(claim, stopped, () => train(session, job, stopped)),
  );
}
