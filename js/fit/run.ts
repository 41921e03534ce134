// A run is what one `fit` starts and later ones may resume. It is stored as JSON in the property `ontrain.fit`.
import type { Fingerprints } from "../messages.js";
import type { Runtime } from "../runtime/index.js";
import { isRecord } from "../util/check.js";
import type { EpochResult } from "./types.js";

/** What must stay the same for a run to be resumed, beside the session's fingerprints. */
export interface LoopSettings {
  /** A hash of array data, or "batches". */
  data: string;
  /** A hash or "batches" where early stopping depends on it, else "". */
  validation: string;
  /** 0 with batches from a function. */
  batchSize: number;
  shuffle: boolean;
  accumulate: number;
  restoreBest: boolean;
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
}

/** Gives undefined for anything but a run in a format that this version knows. */
export function parseRun(json: string | undefined): Run | undefined {
  try {
    const run = JSON.parse(json ?? "") as Run;
    const { steps, samples, lossSum } = run.current;
    const sound =
      (run.version as number) === 1 &&
      isRecord(run.settings) &&
      [run.id, run.seed].every((text) => typeof text === "string") &&
      [run.firstStep, run.step, steps, samples].every((count) => Number.isSafeInteger(count) && count >= 0) &&
      [lossSum, ...run.history.map(monitoredLoss)].every(Number.isFinite);
    return sound ? run : undefined;
  } catch {
    return undefined;
  }
}

const SETTING_NAMES: Record<keyof LoopSettings, string> = {
  data: "other data",
  validation: "other validation data for earlyStopping",
  batchSize: "another batch size",
  shuffle: "another setting of shuffle",
  accumulate: "another setting of accumulate",
  restoreBest: "another setting of restoreBest",
};

/** How the saved settings differ from the present ones, each completing "the run had …". */
export async function differences(runtime: Runtime, saved: RunSettings, present: RunSettings): Promise<string[]> {
  const keys = (Object.keys(SETTING_NAMES) as (keyof LoopSettings)[]).filter((key) => saved[key] !== present[key]);
  const ofTheLoop = keys.map((key) => {
    const values =
      typeof present[key] === "string" ? "" : ` (${key} ${String(saved[key])}, now ${String(present[key])})`;
    return SETTING_NAMES[key] + values;
  });
  return [...(await runtime.call("differences", saved, present)), ...ofTheLoop];
}

/** Grows with everything that a run does, so that two moments of it can be compared. */
export function progressOf(run: Run): number {
  return run.step + run.history.length;
}

function monitoredLoss(result: EpochResult): number {
  return (result.validation ?? result).loss;
}

/** The best of the finished epochs, given the best of those before the last. */
export function betterOf(best: EpochResult | undefined, last: EpochResult): EpochResult {
  return best && monitoredLoss(best) <= monitoredLoss(last) ? best : last;
}

export function bestEpoch({ history }: Run): EpochResult | undefined {
  return history.reduce<EpochResult | undefined>(betterOf, undefined);
}
