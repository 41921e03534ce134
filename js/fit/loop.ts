import { hasCode, OntrainError } from "../errors.js";
import type { Task } from "../handle.js";
import type { Runtime } from "../runtime/index.js";
import type { Feeds } from "../tensor.js";
import { invalid } from "../util/check.js";
import { ignore, unlessAborted } from "../util/tasks.js";
import { type BatchSource, inGroups, Lookahead } from "./batch-source.js";
import { evaluateBatches } from "./evaluate.js";
import { prepareData, type PreparedData, type StoppableJob } from "./job.js";
import type { FitSettings } from "./options.js";
import { Speedometer } from "./progress.js";
import { Rates } from "./rates.js";
import { badness, beginning, bestEpoch, betterOf, newEpoch, progressOf, type Run } from "./run.js";
import { warnIfScheduleEnded } from "./schedule.js";
import { sendStep } from "./step.js";
import type { FitSession } from "./fit-session.js";
import type { EpochResult, Evaluation, StepEvent } from "./types.js";

export function hasWorkLeft(run: Run, options: FitSettings, best: EpochResult | undefined): boolean {
  const { epochs, maxSteps, earlyStopping } = options;
  const done = run.history.length;
  if (done >= epochs || (run.step >= maxSteps && run.current.steps === 0)) return false;
  return !(earlyStopping && best && done - 1 - best.epoch >= Math.max(earlyStopping.patience, 1));
}

/** Drives a run to its end, one turn in the session's queue at a time. */
export class Loop {
  readonly #session: FitSession;
  readonly #job: StoppableJob;
  readonly #run: Run;
  readonly #speed = new Speedometer();
  #rates: Rates | undefined;
  #data: PreparedData;
  /** Whether a callback has called `stop`. */
  #isPaused = false;
  readonly #saved = { at: performance.now(), progress: 0 };
  #best: EpochResult | undefined;
  /** Queued ahead of the session's release. */
  #lastSave: Promise<void> | undefined;

  constructor(session: FitSession, job: StoppableJob, run: Run, data: PreparedData) {
    this.#session = session;
    this.#job = job;
    this.#run = run;
    this.#data = data;
    this.#takeUp();
  }

  /** Works out what follows from the run's position. */
  #takeUp(): void {
    const run = this.#run;
    const { schedule } = this.#job.options;
    this.#rates = schedule && new Rates(schedule, run);
    if (this.#rates?.neverPeaks(this.#length())) {
      this.#session.described.warn(
        `The warm-up takes all ${String(this.#length())} steps of the run, so the rate never peaks.`,
      );
    }
    this.#best = bestEpoch(run);
    this.#saved.progress = progressOf(run);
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
      while (this.#hasWorkLeft() && !this.#isPaused) {
        if (run.step >= options.maxSteps || (await this.#trainEpoch())) await this.#endEpoch();
      }
      stopped.throwIfAborted();
      if (this.#hasWorkLeft()) await this.#pause();
      else if (!run.finished) await this.#finish();
    } catch (error) {
      await this.#saveAfter(error);
      throw error;
    } finally {
      released.removeEventListener("abort", onRelease);
    }
    if (!this.#hasWorkLeft()) this.#session.provenance.completed = run.id;
    return structuredClone(run.history);
  }

  #hasWorkLeft(): boolean {
    return hasWorkLeft(this.#run, this.#job.options, this.#best);
  }

  /** Whether the trainable set has changed since the data was prepared. */
  #isStale(): boolean {
    return this.#data.info !== this.#session.described.info;
  }

  async #freshData(): Promise<PreparedData> {
    if (this.#isStale()) this.#data = await prepareData(this.#session, this.#job);
    return this.#data;
  }

  /** Goes on with the epoch, and tells whether it has come to its end. */
  async #trainEpoch(): Promise<boolean> {
    const run = this.#run;
    const { batchSize, options, stopped } = this.#job;
    const { dataset, leastRows } = await this.#freshData();
    const skip = run.current.steps * options.accumulate;
    const batches = dataset.batches({
      epoch: run.history.length,
      batchSize,
      leastRows,
      dropLast: options.dropLast,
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
      key: `${run.seed}/${String(run.firstStep + run.step - run.current.steps)}`,
      shuffle: options.shuffle !== false,
      stopped,
    });
    const groups = new Lookahead(inGroups(batches, options.accumulate));
    const prefetch = (): void => {
      if (dataset.looksAhead && run.step + 1 < options.maxSteps) groups.prefetch();
    };
    for await (const group of groups) {
      stopped.throwIfAborted();
      await this.#notify(options.onStep, this.#withStop(await this.#step(group, prefetch)));
      const everySteps = options.checkpoint?.everySteps;
      if (this.#saveIsDue() || (everySteps && run.step % everySteps === 0)) await this.#save();
      // Arrays and datasets are taken up again at the next batch. A function's batches need no preparing.
      if (this.#isPaused || run.step >= options.maxSteps || (dataset.rows !== undefined && this.#isStale()))
        return false;
    }
    return true;
  }

  /** Not enumerable, so that the event can still be cloned, as by `postMessage`. */
  #withStop<T>(event: T): T {
    return Object.defineProperty(event, "stop", { value: () => void (this.#isPaused = true) });
  }

  /** New data starts a new run, so that none of it is skipped, or judged by the old data's best. */
  async #isSameData(firstBatch: string): Promise<boolean> {
    const run = this.#run;
    const isSame = (run.current.firstBatch ?? firstBatch) === firstBatch;
    if (!isSame) {
      await this.#advance(async (runtime, id) => {
        await runtime.call("dropBestWeights", id);
        Object.assign(run, beginning(this.#session.provenance.origin), { firstStep: run.firstStep + run.step });
        this.#takeUp();
      });
    }
    run.current.firstBatch = firstBatch;
    return isSame;
  }

  async #step(group: Feeds[], onSent: () => void): Promise<StepEvent> {
    const run = this.#run;
    const { rows } = this.#session.described;
    const samples = group.reduce((sum, batch) => sum + rows.count(batch), 0);
    const pieces = group.flatMap((batch) => rows.split(batch));
    const { loss, learningRate } = await this.#advance(async (runtime, id) => {
      const rateScale = this.#rates?.scale(this.#length());
      const sent = sendStep(runtime, id, pieces, true, { rateScale, proximal: this.#job.options.proximal });
      onSent();
      const result = await sent;
      this.#session.provenance.classes = run.classes;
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

  /** The steps of the whole run, as far as they are known. Those of an epoch can change with what trains. */
  #length(stepsInEpoch = this.#data.stepsInEpoch ?? Infinity): number {
    const { epochs, maxSteps } = this.#job.options;
    const { step, current, history } = this.#run;
    const ahead = history.length < epochs ? stepsInEpoch * (epochs - history.length) : 0;
    return Math.max(step, Math.min(Math.round(step - current.steps + ahead), maxSteps));
  }

  /** With a function's batches, an estimate by the finished epochs. */
  #totalSteps(): number | undefined {
    const { step, current, history } = this.#run;
    const isEstimated = this.#data.stepsInEpoch === undefined && history.length > 0;
    const total = isEstimated ? this.#length((step - current.steps) / history.length) : this.#length();
    return total < Infinity ? total : undefined;
  }

  async #endEpoch(): Promise<void> {
    const run = this.#run;
    const { options, stopped } = this.#job;
    const { validation } = await this.#freshData();
    stopped.throwIfAborted();
    this.#session.described.warnOfWrites();
    if (run.current.samples === 0) this.#refuseEmptyEpoch();
    const result: EpochResult = { epoch: run.history.length, loss: run.current.lossSum / run.current.samples };
    if (validation) result.validation = await this.#validate(validation, result.epoch);
    if (!Number.isFinite(badness(result, run.settings))) {
      throw invalid(
        `earlyStopping watches "${String(run.settings.monitor)}", which this validation data leaves undefined.`,
      );
    }
    await this.#advance(async (runtime, id) => {
      const best = betterOf(this.#best, result, run.settings);
      if (best === result && run.settings.restoreBest) await runtime.call("keepBestWeights", id);
      this.#best = best;
      run.history.push(result);
      // A run that ends on its best weights cannot go on within the epoch.
      if (run.step >= options.maxSteps && !run.settings.restoreBest) run.cutShort = run.current;
      run.current = newEpoch();
    });
    await this.#notify(options.onEpoch, this.#withStop(structuredClone(result)));
    if (this.#saveIsDue() && this.#hasWorkLeft()) await this.#save();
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

  async #validate(dataset: BatchSource, epoch: number): Promise<Evaluation> {
    const { batchSize, options, stopped } = this.#job;
    const request = { epoch, batchSize, metrics: options.metrics, stopped };
    const result = await evaluateBatches(this.#session, dataset, request, (task) => this.#session.handle.run(task));
    if (Number.isFinite(result.loss)) return result;
    const message = `The validation loss of epoch ${String(epoch)} is ${String(result.loss)}.`;
    throw new OntrainError("NON_FINITE", `${message} Look for NaN in the validation data, or lower the learning rate.`);
  }

  /** The checkpoint keeps the latest weights, for the run to go on from, also if the session ends on the best. */
  async #pause(): Promise<void> {
    const { handle, provenance } = this.#session;
    await this.#save();
    if (!this.#run.settings.restoreBest || !this.#best) return;
    await handle.run(async (runtime, id) => {
      await provenance.forFit(() => runtime.call("restoreBestWeights", id));
      if (this.#job.options.checkpoint) provenance.fallBehind(this.#run);
    });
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
