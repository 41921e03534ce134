// A run is what one `fit` starts and later ones may resume. It is stored as JSON in the property `ontrain.fit`.
import type { Fingerprints } from "../messages.js";
import type { Runtime } from "../runtime/index.js";
import { arrayOf, isRecord, text } from "../util/check.js";
import { uniqueId } from "../util/hash.js";
import type { EarlyStopping, EpochResult } from "./types.js";

/** What must stay the same for a run to be resumed, beside the session's fingerprints. */
export interface LoopSettings {
  /** A hash of arrays or a dataset, or "batches". */
  data: string;
  /** A hash or "batches" where early stopping or the schedule depends on it, else "". */
  validation: string;
  /** 0 with batches from a function. */
  batchSize: number;
  shuffle: boolean;
  accumulate: number;
  restoreBest: boolean;
  // The rest are absent at their defaults, as in the runs of earlier versions.
  dropLast?: true;
  proximal?: number;
  schedule?: string;
  monitor?: EarlyStopping["monitor"];
  minDelta?: number;
}

export type RunSettings = Fingerprints & LoopSettings;

/** The epoch in progress. */
interface EpochProgress {
  steps: number;
  /** The samples of the steps that had targets, and the sum of their losses. */
  samples: number;
  lossSum: number;
  /** With `resume: "continue"`, the hash of a function's first batch. */
  firstBatch?: string;
}

export function newEpoch(): EpochProgress {
  return { steps: 0, samples: 0, lossSum: 0 };
}

export interface Run {
  version: 1;
  id: string;
  /** The `Provenance.origin` of the weights that it started from. */
  origin: string | null;
  /** The `Provenance.start` of its session. */
  start?: string;
  settings: RunSettings;
  /** With the optimizer's step count at the start of an epoch, it decides that epoch's order. */
  seed: string;
  /** The optimizer's step count when the run began. */
  firstStep: number;
  /** Steps done, in the whole run. */
  step: number;
  current: EpochProgress;
  history: EpochResult[];
  finished: boolean;
  /** Where `maxSteps` ended the last epoch, so that a longer run can go on from there. */
  cutShort?: EpochProgress;
  /** The names of the classes, where the data has them and the session does not. */
  classes?: string[];
  /** What trains, if that was changed during the run. */
  trainable?: { parameters: string[]; fingerprint: string };
}

/** What makes a run a new one, which begins with weights of this `origin`. */
export function beginning(origin: string | null) {
  const history: EpochResult[] = [];
  return { id: uniqueId(), origin, step: 0, current: newEpoch(), history, finished: false, cutShort: undefined };
}

/** The property has these also where it holds no run. */
export function parseClasses(json: string | undefined): string[] | undefined {
  try {
    return arrayOf(text)((JSON.parse(json ?? "") as Run).classes, "classes");
  } catch {
    return undefined;
  }
}

/** Gives undefined for anything but a run in a format that this version knows. */
export function parseRun(json: string | undefined): Run | undefined {
  try {
    const run = JSON.parse(json ?? "") as Run;
    const { steps, samples, lossSum } = run.current;
    const sound =
      (run.version as number) === 1 &&
      isRecord(run.settings) &&
      (run.classes === undefined || parseClasses(json) !== undefined) &&
      [run.id, run.seed].every((text) => typeof text === "string") &&
      [run.firstStep, run.step, steps, samples].every((count) => Number.isSafeInteger(count) && count >= 0) &&
      [lossSum, ...run.history.map((result) => badness(result, run.settings))].every(Number.isFinite);
    return sound ? run : undefined;
  } catch {
    return undefined;
  }
}

const SETTING_NAMES: Record<keyof LoopSettings, string> = {
  data: "other data",
  validation: "other validation data for earlyStopping or the schedule",
  batchSize: "another batch size",
  shuffle: "another setting of shuffle",
  accumulate: "another setting of accumulate",
  restoreBest: "another setting of restoreBest",
  dropLast: "another setting of dropLast",
  proximal: "another setting of proximal",
  schedule: "another schedule",
  monitor: "another monitor for earlyStopping",
  minDelta: "another minDelta for earlyStopping",
};

/** The settings that a session must have to resume the run: with what trained at its start, or what trains by now. */
export function settingsToResume({ settings, trainable }: Run, present: RunSettings): RunSettings {
  return trainable?.fingerprint === present.trainable ? { ...settings, trainable: present.trainable } : settings;
}

/** How the saved settings differ from the present ones, each completing "the run had …". */
export async function differences(runtime: Runtime, saved: RunSettings, present: RunSettings): Promise<string[]> {
  const keys = (Object.keys(SETTING_NAMES) as (keyof LoopSettings)[]).filter((key) => saved[key] !== present[key]);
  const ofTheLoop = keys.map((key) => {
    if (key === "data" || key === "validation") return SETTING_NAMES[key];
    return `${SETTING_NAMES[key]} (${key} ${String(saved[key] ?? "not set")}, now ${String(present[key] ?? "not set")})`;
  });
  return [...(await runtime.call("differences", saved, present)), ...ofTheLoop];
}

/** Grows with everything that a run does, so that two moments of it can be compared. */
export function progressOf(run: Run): number {
  return run.step + run.history.length;
}

/** What the run watches, signed so that less is better. NaN if the validation data left it undefined. */
export function badness(result: EpochResult, { monitor = "loss" }: LoopSettings): number {
  if (monitor === "loss") return (result.validation ?? result).loss;
  return (monitor === "mae" || monitor === "perplexity" ? 1 : -1) * (result.validation?.[monitor] ?? NaN);
}

/** The best of the finished epochs, given the best of those before the last. */
export function betterOf(best: EpochResult | undefined, last: EpochResult, settings: LoopSettings): EpochResult {
  return best && badness(best, settings) - (settings.minDelta ?? 0) <= badness(last, settings) ? best : last;
}

export function bestEpoch({ history, settings }: Run): EpochResult | undefined {
  return history.reduce<EpochResult | undefined>((best, last) => betterOf(best, last, settings), undefined);
}
