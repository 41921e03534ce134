// The option `schedule`, as a factor on the optimizer's rate. It follows from the run alone, so it needs no saving.
import { invalid } from "../util/check.js";
import type { FitSettings, ScheduleSettings } from "./options.js";
import { badness, type Run } from "./run.js";

/** As in PyTorch's `ReduceLROnPlateau`, a gain counts only if it is more than this share. */
const PLATEAU_THRESHOLD = 1e-4;

function needsLength({ type, warmup }: ScheduleSettings): boolean {
  return type === "linear" || type === "cosine" || !Number.isInteger(warmup);
}

/** Equal exactly when the rates are, on the same data. Saved runs hold this text. */
export function describeSchedule({ schedule, epochs, maxSteps }: FitSettings): string | undefined {
  if (!schedule) return undefined;
  const { type, ...settings } = { ...schedule, ...(needsLength(schedule) && { epochs, maxSteps }) };
  const given = Object.entries(settings).filter(([, value]) => value < Infinity);
  return [type, ...given.map((entry) => entry.join("="))].join(" ");
}

/** A function's batches cannot be counted beforehand. */
export function checkScheduleOfFunction({ schedule, maxSteps }: FitSettings): void {
  if (!schedule || !needsLength(schedule) || maxSteps < Infinity) return;
  throw invalid("This schedule needs the length of the run, which data from a function does not tell. Give maxSteps.");
}

export class Rates {
  readonly #schedule: ScheduleSettings;
  readonly #run: Run;
  readonly #plateau = { scale: 1, best: Infinity, badEpochs: 0, epochsSeen: 0 };

  constructor(schedule: ScheduleSettings, run: Run) {
    this.#schedule = schedule;
    this.#run = run;
  }

  neverPeaks(length: number): boolean {
    return this.#warmupOf(length) >= length;
  }

  /** For the next step of a run of so many. */
  scale(length: number): number {
    const schedule = this.#schedule;
    const { step } = this.#run;
    const warmup = this.#warmupOf(length);
    const peak = schedule.type === "plateau" ? this.#afterPlateaus(schedule) : 1;
    if (step < warmup) return (peak * step) / warmup;
    const progress = Math.min((step - warmup) / Math.max(length - warmup, 1), 1);
    if (schedule.type === "linear") return 1 - progress;
    return schedule.type === "cosine" ? (1 + Math.cos(Math.PI * progress)) / 2 : peak;
  }

  #warmupOf(length: number): number {
    const { warmup } = this.#schedule;
    return Number.isInteger(warmup) ? warmup : Math.ceil(warmup * length);
  }

  #afterPlateaus({ factor, patience }: { factor: number; patience: number }): number {
    const plateau = this.#plateau;
    for (const result of this.#run.history.slice(plateau.epochsSeen)) {
      const value = badness(result, this.#run.settings);
      if (plateau.epochsSeen++ === 0 || value < plateau.best - PLATEAU_THRESHOLD * Math.abs(plateau.best)) {
        plateau.best = value;
        plateau.badEpochs = 0;
      } else if (++plateau.badEpochs > patience) {
        plateau.scale *= factor;
        plateau.badEpochs = 0;
      }
    }
    return plateau.scale;
  }
}
