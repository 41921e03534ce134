import { hasCode, OntrainError } from "../errors.js";
import type { Task } from "../handle.js";
import type { Runtime } from "../runtime/index.js";
import type { Feeds } from "../tensor.js";
import { invalid } from "../util/check.js";
import { ignore, unlessAborted } from "../util/tasks.js";
import { type Dataset, inGroups } from "./data.js";
import { evaluateBatches } from "./evaluate.js";
import type { FitSettings } from "./options.js";
import { Speedometer } from "./progress.js";
import { bestEpoch, betterOf, newEpoch, progressOf, type Run } from "./run.js";
import { warnIfScheduleEnded } from "./schedule.js";
import { sendStep } from "./step.js";
import type { FitSession } from "./fit-session.js";
import type { EpochResult, Evaluation, StepEvent } from "./types.js";

/** The checked arguments of one `fit`. */
export interface FitJob {
  dataset: Dataset;
  batchSize: number;
  /** Fewer rows than this at the end of an epoch join the batch before them. */
  leastRows: number;
  options: FitSettings;
  /** As in `Handle.span`. */
  stopped: AbortSignal;
}

export function hasWorkLeft(run: Run, { epochs, earlyStopping }: FitSettings, best: EpochResult | undefined): boolean {
  const done = run.history.length;
  return done < epochs && !(earlyStopping && best && done - 1 - best.epoch >= Math.max(earlyStopping.patience, 1));
}

/** Drives a run to its end, one turn in the session's queue at a time. */
export class Loop {
  readonly #session: FitSession;
  readonly #job: FitJob;
  readonly #run: Run;
  readonly #speed = new Speedometer();
  #saved: { at: number; progress: number };
  #best: EpochResult | undefined;
  /** Queued ahead of the session's release. */
  #lastSave: Promise<void> | undefined;

  constructor(session: FitSession, job: FitJob, run: Run) {
    this.#session = session;
    this.#job = job;
    this.#run = run;
    this.#best = bestEpoch(run);
    this.#saved = { at: performance.now(), progress: progressOf(run) };
  }

  async train(): Promise<EpochResult[]> {
    const run = this.#run;
    const { options, stopped } = this.#job;
    const { released } = this.#session.handle;
    const onRelease = (): void => {
      // The signal is read in the save's turn, so that a clean-up may abort and release in either order.
      this.#lastSave = this.#save(() => options.signal?.aborted === true);
      this.#lastSave.catch(ignore);
    };
    released.addEventListener("abort", onRelease);
    try {
      if (run.step > 0) await this.#notify(options.onResume, { epoch: run.history.length, step: run.step });
      while (hasWorkLeft(run, options, this.#best)) {
        await this.#trainEpoch();
        await this.#endEpoch();
      }
      stopped.throwIfAborted();
      if (!run.finished) await this.#finish();
    } catch (error) {
      await this.#saveAfter(error);
      throw error;
    } finally {
      released.removeEventListener("abort", onRelease);
    }
    this.#session.provenance.completed = run.id;
    return structuredClone(run.history);
  }

  async #trainEpoch(): Promise<void> {
    const run = this.#run;
    const { dataset, batchSize, leastRows, options, stopped } = this.#job;
    const skip = run.current.steps * options.accumulate;
    const batches = dataset.batches({
      epoch: run.history.length,
      batchSize,
      leastRows,
      skip,
      isSameData: options.checkpoint?.resume === "continue" ? (hash) => this.#isSameData(hash) : undefined,
      onAllSkipped: (count) => {
        // The last step may have had fewer than `accumulate` batches.
        if (count > skip - options.accumulate) return;
        this.#session.described.warn(
          `The resumed epoch ended without a step: the data function gave too few batches, ${String(count)}, for ` +
            `the ${String(run.current.steps)} steps already made. It should give the same ones again.`,
        );
      },
      // So two fits of one epoch see the same orders as one fit of two.
      shuffleKey:
        options.shuffle !== false ? `${run.seed}/${String(run.firstStep + run.step - run.current.steps)}` : undefined,
      stopped,
    });
    for await (const group of inGroups(batches, options.accumulate)) {
      stopped.throwIfAborted();
      await this.#notify(options.onStep, await this.#step(group));
      const everySteps = options.checkpoint?.everySteps;
      if (this.#saveIsDue() || (everySteps && run.step % everySteps === 0)) await this.#save();
    }
  }

  /** New data starts the epoch over, so that none of it is skipped. */
  #isSameData(firstBatch: string): boolean {
    const run = this.#run;
    const isSame = (run.current.firstBatch ?? firstBatch) === firstBatch;
    run.current = { ...(isSame ? run.current : newEpoch()), firstBatch };
    return isSame;
  }

  async #step(group: Feeds[]): Promise<StepEvent> {
    const run = this.#run;
    const { rows } = this.#session.described;
    const samples = group.reduce((sum, batch) => sum + rows.count(batch), 0);
    const pieces = group.flatMap((batch) => rows.split(batch));
    const { loss, learningRate } = await this.#advance(async (runtime, id) => {
      const result = await sendStep(runtime, id, pieces, true);
      run.step++;
      run.current.steps++;
      if (!result.isEmpty) run.current.samples += samples;
      run.current.lossSum += result.loss * samples;
      if (result.learningRate === 0) await warnIfScheduleEnded(this.#session, runtime);
      return result;
    });
    this.#speed.record(samples);
    const { samplesPerSecond, secondsPerStep } = this.#speed;
    const event = { epoch: run.history.length, step: run.step, loss, learningRate, samplesPerSecond };
    const totalSteps = this.#totalSteps();
    if (totalSteps === undefined) return event;
    return { ...event, totalSteps, secondsLeft: (totalSteps - run.step) * secondsPerStep };
  }

  #totalSteps(): number | undefined {
    const { dataset, batchSize, leastRows, options } = this.#job;
    const { step, current, history } = this.#run;
    if (dataset.rows !== undefined)
      return Math.ceil((dataset.rows - leastRows + 1) / (batchSize * options.accumulate)) * options.epochs;
    if (history.length === 0) return undefined;
    return Math.max(step, Math.round(((step - current.steps) / history.length) * options.epochs));
  }

  async #endEpoch(): Promise<void> {
    const run = this.#run;
    const { options, stopped } = this.#job;
    stopped.throwIfAborted();
    this.#session.described.warnOfWrites();
    if (run.current.samples === 0) this.#refuseEmptyEpoch();
    const result: EpochResult = { epoch: run.history.length, loss: run.current.lossSum / run.current.samples };
    if (options.validation) result.validation = await this.#validate(options.validation, result.epoch);
    await this.#advance(async (runtime, id) => {
      const best = betterOf(this.#best, result);
      if (best === result && run.settings.restoreBest) await runtime.call("keepBestWeights", id);
      this.#best = best;
      run.history.push(result);
      run.current = newEpoch();
    });
    await this.#notify(options.onEpoch, structuredClone(result));
    if (this.#saveIsDue() && hasWorkLeft(run, options, this.#best)) await this.#save();
  }

  #refuseEmptyEpoch(): never {
    const run = this.#run;
    // With mended data the epoch starts over. A run that has learned nothing is not saved, to stand in that data's way.
    run.current = newEpoch();
    if (run.history.length === 0) this.#saved.progress = progressOf(run);
    throw invalid(
      `Epoch ${String(run.history.length)} had nothing to learn from: every target is ignored. ` +
        "Check the labels for -100, and any attention mask.",
    );
  }

  async #validate(dataset: Dataset, epoch: number): Promise<Evaluation> {
    const request = { epoch, batchSize: this.#job.batchSize, stopped: this.#job.stopped };
    const result = await evaluateBatches(this.#session, dataset, request, (task) => this.#session.handle.run(task));
    if (Number.isFinite(result.loss)) return result;
    const message = `The validation loss of epoch ${String(epoch)} is ${String(result.loss)}.`;
    throw new OntrainError("NON_FINITE", `${message} Look for NaN in the validation data, or lower the learning rate.`);
  }

  #finish(): Promise<void> {
    return this.#advance(async (runtime, id) => {
      await runtime.call("restoreBestWeights", id);
      await runtime.call("checkFinite", id);
      this.#run.finished = true;
      await this.#write(runtime, id);
    });
  }

  /** Changes the weights and the run's position in one turn, so that no save sees one without the other. */
  #advance<T>(task: Task<T>): Promise<T> {
    const { handle, provenance } = this.#session;
    return handle.run(async (runtime, id) => {
      const result = await provenance.forFit(() => task(runtime, id));
      if (this.#job.options.checkpoint) provenance.follow(this.#run);
      else provenance.leaveRun();
      return result;
    });
  }

  /** A callback may never return, or await `release`, which waits for `fit`. So a stopped `fit` leaves it behind. */
  #notify<T>(callback: ((event: T) => unknown) | undefined, event: T): Promise<unknown> | undefined {
    const result = callback?.(event) as Partial<PromiseLike<unknown>> | undefined;
    return result?.then ? unlessAborted(result, this.#job.stopped) : undefined;
  }

  #saveIsDue(): boolean {
    return performance.now() - this.#saved.at >= (this.#job.options.checkpoint?.everySeconds ?? Infinity) * 1000;
  }

  /** Saves, unless the run is where the last save found it. */
  async #save(isWanted = (): boolean => true): Promise<void> {
    if (!this.#job.options.checkpoint) return;
    await this.#session.handle.run(async (runtime, id) => {
      if (progressOf(this.#run) === this.#saved.progress || !isWanted()) return;
      await runtime.call("checkFinite", id);
      await this.#write(runtime, id);
    });
  }

  async #write(runtime: Runtime, id: number): Promise<void> {
    const place = this.#job.options.checkpoint?.location;
    if (!place) return;
    // Beforehand, so that a save that fails is not tried again on the way out.
    this.#saved.progress = progressOf(this.#run);
    this.#session.provenance.follow(this.#run);
    const contents = { includeOptimizerState: true, includeFrozen: false, run: JSON.stringify(this.#run) };
    await runtime.call("saveState", id, place, contents);
    this.#saved.at = performance.now();
  }

  /** Keeps the steps since the last save, unless they may have led to the failure. An abort hears if that fails. */
  async #saveAfter(error: unknown): Promise<void> {
    const { signal } = this.#job.options;
    const saving = this.#lastSave ?? (hasCode(error, "NON_FINITE") ? undefined : this.#save());
    const wasAborted = signal?.aborted && (error === signal.reason || hasCode(error, "RELEASED"));
    await (wasAborted ? saving : saving?.catch(ignore));
  }
}
