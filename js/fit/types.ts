import type { Feeds } from "../tensor.js";

/**
 * Examples with their targets: whole arrays, which are cut along their batch axes, or a function that gives an epoch's batches.
 * To resume in mid-epoch, that function must give the same batches for the same epoch.
 */
export type Data = Feeds | ((epoch: number) => Iterable<Feeds> | AsyncIterable<Feeds>);

/** How well a model does on some data. */
export interface Evaluation {
  /** The loss over all the data. */
  loss: number;
  /** The share of counted labels that the model gets right, from 0 to 1. Only classification losses have it. */
  accuracy?: number;
}

/** What {@link TrainingSession.evaluate} takes. */
export interface EvaluateOptions {
  /** The rows of array data to take at a time. It does not change the result. By default, 32. */
  batchSize?: number;
}

/** One finished epoch. */
export interface EpochResult {
  /** Counted from 0. */
  epoch: number;
  /** The mean of the epoch's step losses, weighted by their samples. Steps whose targets are all ignored do not count. */
  loss: number;
  /** The result on the validation data, if there is any. */
  validation?: Evaluation;
}

/** One finished optimizer step. */
export interface StepEvent {
  /** Counted from 0. */
  epoch: number;
  /** The steps of the run so far, this one and those before a resume included. */
  step: number;
  /** With batches from a function, it is estimated once the first epoch has ended. */
  totalSteps?: number;
  /** The loss of this step. */
  loss: number;
  /** The rate that this step used. */
  learningRate: number;
  /** The pace of training. */
  samplesPerSecond: number;
  /** An estimate, once `totalSteps` is known. */
  secondsLeft?: number;
}

/** Where a saved run is taken up. */
export interface ResumeEvent {
  /** The epochs already done. If that is `epochs` or more, nothing is left to train. */
  epoch: number;
  /** The steps already done. */
  step: number;
}

/** Where and when `fit` saves. It also saves at its end and when it is aborted. */
export interface CheckpointOptions {
  /** `indexeddb://name`, or in Node a file. */
  location: string | URL;
  /** By default, 30. */
  everySeconds?: number;
  /** Also saves after every so many optimizer steps. */
  everySteps?: number;
  /**
   * By default true: takes up the saved run, which must have the same settings and data. `"continue"` is for learning
   * on every visit: it finishes such a run, and otherwise starts a new one from the saved weights and moments. `false`
   * starts a new run that replaces whatever is saved there.
   */
  resume?: boolean | "continue";
}

/** Ends a run whose validation loss, or without `validation` its training loss, has stopped falling. */
export interface EarlyStopping {
  /** The number of epochs in a row without a new best after which to stop. */
  patience: number;
  /** Ends with the weights of the best epoch, at the cost of a copy of the trainable weights. By default, false. */
  restoreBest?: boolean;
}

/** What {@link TrainingSession.fit} takes. */
export interface FitOptions {
  /** The epochs of the whole run, those before a resume included. By default, 1. */
  epochs?: number;
  /** The rows of array data in a batch. The last batch of an epoch may be shorter, or one row longer where BatchNorm cannot take a row alone. By default, 32. */
  batchSize?: number;
  /** Whether array data is put in a new order for each epoch. By default, true. */
  shuffle?: boolean;
  /** The batches in one optimizer step, which then equals that of one batch so many times as large. By default, 1. */
  accumulate?: number;
  /** Evaluated after each epoch. */
  validation?: Data;
  /** Ends the run once it has stopped improving. */
  earlyStopping?: EarlyStopping;
  /** Saves the run as it goes, and resumes the one that is saved there. */
  checkpoint?: string | URL | CheckpointOptions;
  /** Called after each optimizer step. `fit` waits for a promise that it returns. */
  onStep?: (event: StepEvent) => unknown;
  /** Called after each epoch and its validation. `fit` waits for a promise that it returns. */
  onEpoch?: (result: EpochResult) => unknown;
  /** Called before the first step, if this `fit` takes up an earlier run. */
  onResume?: (event: ResumeEvent) => unknown;
  /** Finishes the current step and saves, without waiting for a callback; `fit` then rejects with the signal's reason. */
  signal?: AbortSignal;
}
