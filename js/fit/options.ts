import { checkLocation } from "../source.js";
import {
  abortSignal,
  callback,
  type Check,
  fields,
  flag,
  integerFrom,
  isRecord,
  optional,
  options,
  satisfying,
  withDefault,
} from "../util/check.js";
import { checkData } from "./data.js";
import type { Rows } from "./rows.js";
import type { EpochResult, ResumeEvent, StepEvent } from "./types.js";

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

export const checkFitOptions = (rows: Rows) =>
  options({
    epochs: withDefault(integerFrom(1), 1),
    batchSize: optional(integerFrom(1)),
    shuffle: optional(flag),
    accumulate: withDefault(integerFrom(1), 1),
    validation: optional(checkData(rows)),
    earlyStopping: optional(fields({ patience: integerFrom(0), restoreBest: withDefault(flag, false) })),
    checkpoint: optional(checkCheckpoint),
    onStep: optional(callback<[StepEvent]>()),
    onEpoch: optional(callback<[EpochResult]>()),
    onResume: optional(callback<[ResumeEvent]>()),
    signal: optional(abortSignal),
  });

export type FitSettings = ReturnType<ReturnType<typeof checkFitOptions>>;

export const checkEvaluateOptions = options({ batchSize: optional(integerFrom(1)) });
