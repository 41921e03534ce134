import { checkLocation } from "../source.js";
import {
  abortSignal,
  arrayOf,
  byType,
  callback,
  type Check,
  fields,
  flag,
  integerFrom,
  invalid,
  isRecord,
  nonNegative,
  numberThat,
  oneOf,
  optional,
  options,
  satisfying,
  withDefault,
} from "../util/check.js";
import type { BatchSource } from "./batch-source.js";
import type { EpochResult, Metric, ResumeEvent, StepEvent } from "./types.js";

const seconds = satisfying(
  "a number of 0 or more, or Infinity",
  (value): value is number => typeof value === "number" && value >= 0,
);

const resumption = satisfying(
  'true, false or "continue"',
  (value) => typeof value === "boolean" || value === "continue",
);

const checkpointFields = fields({
  location: checkLocation,
  everySeconds: withDefault(seconds, 30),
  everySteps: optional(integerFrom(1)),
  resume: withDefault(resumption, true),
});

export type CheckpointSettings = ReturnType<typeof checkpointFields>;

const checkCheckpoint: Check<CheckpointSettings> = (value, name) =>
  checkpointFields(isRecord(value) ? value : { location: value }, name);

const SCORES = ["accuracy", "precision", "recall", "f1", "auc", "mae", "r2", "perplexity", "margin"] as const;
const metrics = withDefault(arrayOf(oneOf<Metric>(...SCORES, "confusion")), []);
const share = numberThat("a number between 0 and 1", (value) => value > 0 && value < 1);
const warmup = withDefault(
  numberThat(
    "a number of steps, or a share below 1",
    (value) => value >= 0 && (value < 1 || Number.isSafeInteger(value)),
  ),
  0,
);

const timed = fields({ type: oneOf("linear", "cosine", "constant"), warmup });
const checkSchedule = byType({
  linear: timed,
  cosine: timed,
  constant: timed,
  plateau: fields({
    type: oneOf("plateau"),
    warmup,
    factor: withDefault(share, 0.1),
    patience: withDefault(integerFrom(0), 10),
  }),
});

export type ScheduleSettings = ReturnType<typeof checkSchedule>;

const checkEarlyStopping = fields({
  patience: integerFrom(0),
  restoreBest: withDefault(flag, false),
  monitor: withDefault(oneOf("loss", ...SCORES), "loss"),
  minDelta: withDefault(nonNegative, 0),
});

export function checkFitOptions(given: unknown, checkData: Check<BatchSource>) {
  const checked = options({
    epochs: optional(integerFrom(1)),
    maxSteps: optional(integerFrom(1)),
    batchSize: optional(integerFrom(1)),
    shuffle: optional(flag),
    dropLast: optional(flag),
    accumulate: withDefault(integerFrom(1), 1),
    proximal: optional(nonNegative),
    schedule: optional(checkSchedule),
    validation: optional<BatchSource | number>((value, name) =>
      (typeof value === "number" ? share : checkData)(value, name),
    ),
    metrics,
    earlyStopping: optional(checkEarlyStopping),
    checkpoint: optional(checkCheckpoint),
    onStep: optional(callback<[StepEvent]>()),
    onEpoch: optional(callback<[EpochResult]>()),
    onResume: optional(callback<[ResumeEvent]>()),
    signal: optional(abortSignal),
  })(given, "options");
  const { epochs, maxSteps = Infinity, earlyStopping } = checked;
  if (earlyStopping && earlyStopping.monitor !== "loss") checked.metrics.push(earlyStopping.monitor);
  if (checked.metrics.length > 0 && checked.validation === undefined) {
    throw invalid(
      "Metrics are computed on validation data, but there is none. Give some, or a share: validation: 0.1.",
    );
  }
  return { ...checked, epochs: epochs ?? (maxSteps < Infinity ? Infinity : 1), maxSteps };
}

export type FitSettings = Omit<ReturnType<typeof checkFitOptions>, "validation">;

export const checkWeights = optional(oneOf("current"));

export const checkEvaluateOptions = options({
  batchSize: optional(integerFrom(1)),
  metrics,
  weights: checkWeights,
  signal: optional(abortSignal),
});
