// Checks for the parts of a model.json. Unlike options, they may hold more than is read.
import { hasCode, OntrainError } from "../../errors.js";
import { type Check, type Checked, isRecord, mapValues, satisfying } from "../../util/check.js";

export const object = satisfying("an object", isRecord);

/** An object with at least these fields. */
export function having<F extends Record<string, Check<unknown>>>(checks: F): Check<Checked<F>> {
  return (value, name) => {
    const record = object(value, name);
    const checked = mapValues(checks, (check, key) => check(record[key] ?? undefined, `${name}.${key}`));
    return checked as Checked<F>;
  };
}

export const damaged = (message: string): OntrainError => new OntrainError("INVALID_MODEL", message);
export const unsupported = (message: string): OntrainError => new OntrainError("UNSUPPORTED", message);

/** What a check refuses in `work` is the file's fault, not the caller's. */
export function blaming<T>(blame: (message: string) => OntrainError, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw hasCode(error, "INVALID_ARGUMENT") ? blame(error.message) : error;
  }
}
