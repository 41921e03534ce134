import type { Metrics, ModelDescription, WeightsOptions } from "../messages.js";
import type { NestedFeeds } from "../tensor.js";

/** What a {@link Dataset} is told with each request for a batch. */
export interface BatchContext {
  /** False in validation, `evaluate` and `predict`, where nothing should be augmented. */
  training: boolean;
  /** In place of `Math.random`. Its numbers depend on the seed, the epoch and the batch, so a resumed run repeats them. */
  random: () => number;
  /** The session's `description`, to name the feeds by. */
  model?: ModelDescription;
}

/** Examples that are made into tensors a batch at a time. `ontrain/data` has these for pictures, texts and tables. */
export interface Dataset {
  /** The number of examples. */
  readonly length: number;
  /** Feeds with a row for each index. It is called while the batch before runs, and never twice at once by one call. */
  batch(indices: number[], context: BatchContext): NestedFeeds | Promise<NestedFeeds>;
  /** Should change whenever an example does. Without it, a resumed run compares only `length`, `sizes` and `classes`. */
  readonly fingerprint?: string;
  /** Each example's length. Similar ones are then batched together, which saves padding. */
  readonly sizes?: ArrayLike<number>;
  /** The names that the labels stand for. A session matches them with its own by name. */
  readonly classes?: readonly string[];
  /** Whether `classes` are just the names that occur here, so that other data may number them otherwise. */
  readonly classesInferred?: boolean;
  /** For the `onWarning` of each session that is given the dataset. */
  readonly warnings?: readonly string[];
}

/**
 * Examples with their targets: whole arrays, which are cut along their batch axes, a {@link Dataset}, or a function that
 * gives an epoch's batches. To resume in mid-epoch, that function must give the same batches for the same epoch.
 */
export type Data = NestedFeeds | Dataset | ((epoch: number) => Iterable<NestedFeeds> | AsyncIterable<NestedFeeds>);

/** How well a model does on some data. */
export interface Evaluation extends Metrics {
  /** The loss over all the data. */
  loss: number;
}

/** The name of a metric. */
export type Metric = keyof Metrics;

/** What {@link TrainingSession.evaluate} takes. */
export interface EvaluateOptions extends WeightsOptions {
  /** The rows of arrays or a dataset to take at a time. By default, 32. It changes only a loss that compares examples. */
  batchSize?: number;
  /** What to give beside the loss. */
  metrics?: readonly Metric[];
  /** Stops before the next batch; `evaluate` then rejects with the signal's reason. */
  signal?: AbortSignal;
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

/** What the events of `onStep` and `onEpoch` can do. */
export interface Stoppable {
  /** Makes `fit` save and resolve before its next step. With a `checkpoint`, a later `fit` takes the run up there. */
  stop: () => void;
}

/** How the rate changes over a run. It peaks at the optimizer's rate, and gives the rates of Hugging Face's schedules. */
export type Schedule = {
  /** The steps in which the rate rises from 0 or, below 1, their share of the run. By default, 0. */
  warmup?: number;
} & (
  | {
      /** After the warm-up the rate falls to 0 at the run's end, in a line or along half a cosine; or it stays. */
      type: "linear" | "cosine" | "constant";
    }
  | {
      /** The rate drops whenever what early stopping watches, or else the loss, has stopped improving. */
      type: "plateau";
      /** Multiplies the rate. By default, 0.1. */
      factor?: number;
      /** It drops after more epochs than this without a new best. By default, 10. */
      patience?: number;
    }
);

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

/** Ends a run that has stopped improving. */
export interface EarlyStopping {
  /** The number of epochs in a row without a new best after which to stop. */
  patience: number;
  /** Ends with the weights of the best epoch, at the cost of a copy of the trainable weights. By default, false. */
  restoreBest?: boolean;
  /** A metric of the validation data. By default the loss: of that data, or without any of the training data. */
  monitor?: "loss" | Exclude<Metric, "confusion">;
  /** An epoch is a new best only if it gains more than this. By default, 0. */
  minDelta?: number;
}

/** What {@link TrainingSession.fit} takes. */
export interface FitOptions {
  /** The epochs of the whole run, those before a resume included. By default 1, or with `maxSteps` as many as those take. */
  epochs?: number;
  /** Ends the run, and its last epoch, after so many optimizer steps, those before a resume included. */
  maxSteps?: number;
  /**
   * The rows of arrays or a dataset in a batch. By default, 32. The last batch of an epoch may be shorter, or one row longer
   * where BatchNorm cannot take a row alone.
   */
  batchSize?: number;
  /** Whether arrays or a dataset are put in a new order for each epoch. By default, true. */
  shuffle?: boolean;
  /** Leaves out the rows that do not fill an epoch's last batch. By default, false. */
  dropLast?: boolean;
  /** The batches in one optimizer step, which then equals that of one batch so many times as large. By default, 1. */
  accumulate?: number;
  /** In place of the optimizer's `proximal`, for this run. */
  proximal?: number;
  /** Counted from this run's first step. It leaves the optimizer's own rate as it is. */
  schedule?: Schedule | Schedule["type"];
  /** Evaluated after each epoch. A number holds out that share of arrays or a dataset, always the same rows. */
  validation?: Data | number;
  /** What validation gives beside the loss. */
  metrics?: readonly Metric[];
  /** Ends the run once it has stopped improving. */
  earlyStopping?: EarlyStopping;
  /** Saves the run as it goes, and resumes the one that is saved there. */
  checkpoint?: string | URL | CheckpointOptions;
  /** Called after each optimizer step. `fit` waits for a promise that it returns. */
  onStep?: (event: StepEvent & Stoppable) => unknown;
  /** Called after each epoch and its validation. `fit` waits for a promise that it returns. */
  onEpoch?: (result: EpochResult & Stoppable) => unknown;
  /** Called before the first step, if this `fit` takes up an earlier run. */
  onResume?: (event: ResumeEvent) => unknown;
  /** Finishes the current step and saves, without waiting for a callback; `fit` then rejects with the signal's reason. */
  signal?: AbortSignal;
}
