// Checks for what callers pass in. JavaScript callers have no compiler, and a misspelt option must not be ignored.
import { OntrainError } from "../errors.js";

/** Returns `value` as a `T`, or throws an error that calls it `name`. */
export type Check<T> = (value: unknown, name: string) => T;

type Fields = Record<string, Check<unknown>>;
export type Checked<F extends Fields> = { [K in keyof F]: ReturnType<F[K]> };

export function invalid(message: string): OntrainError {
  return new OntrainError("INVALID_ARGUMENT", message);
}

/** The built-in class of a value. Unlike `instanceof`, it also knows objects from other frames and VM contexts. */
export function classOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return classOf(value) === "Object";
}

function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === "bigint") return `${String(value)}n`;
  if (typeof value === "function") return "a function";
  if (typeof value !== "object" || value === null) return String(value);
  const kind = classOf(value);
  return kind === "Promise" ? "a Promise (is an await missing?)" : `${/^[AEIO]/.test(kind) ? "an" : "a"} ${kind}`;
}

export function mismatch(name: string, expected: string, value: unknown): OntrainError {
  return invalid(`${name} must be ${expected}, but it is ${describe(value)}.`);
}

/** Refuses bytes whose buffer was transferred. They look empty, until reading them throws a `TypeError`. */
export function attached<T extends ArrayBufferView | ArrayBufferLike>(value: T, name: string): T {
  try {
    if (value.byteLength === 0) new Uint8Array(ArrayBuffer.isView(value) ? value.buffer : value);
    return value;
  } catch {
    throw invalid(`The buffer of ${name} is detached: it was transferred, as to a worker. Keep a copy to give here.`);
  }
}

/** A check from a test. `expected` completes "… must be". */
export function satisfying<T>(expected: string, test: (value: unknown) => value is T): Check<T> {
  return (value, name) => {
    if (!test(value)) throw mismatch(name, expected, value);
    return value;
  };
}

export const text = satisfying("a string", (value) => typeof value === "string");
export const nonEmpty = satisfying("a name", (value): value is string => typeof value === "string" && value !== "");
export const flag = satisfying("true or false", (value) => typeof value === "boolean");
export const abortSignal = satisfying(
  "an AbortSignal",
  (value): value is AbortSignal => classOf(value) === "AbortSignal",
);

export function callback<A extends unknown[]>(): Check<(...args: A) => unknown> {
  return satisfying("a function", (value): value is (...args: A) => unknown => typeof value === "function");
}

/** A number that passes `test` and stays finite in float32, which the core computes in. */
export function numberThat(expected: string, test: (value: number) => boolean): Check<number> {
  return satisfying(
    expected,
    (value): value is number => typeof value === "number" && Number.isFinite(Math.fround(value)) && test(value),
  );
}

export const finite = numberThat("a finite number", () => true);
export const positive = numberThat("a number above 0", (value) => value > 0);
export const nonNegative = numberThat("a number of 0 or more", (value) => value >= 0);
export const integer = numberThat("an integer", Number.isSafeInteger);

export function integerFrom(least: number): Check<number> {
  return numberThat(`an integer of ${String(least)} or more`, (value) => Number.isSafeInteger(value) && value >= least);
}

export function oneOf<const T extends string | number | boolean>(...choices: T[]): Check<T> {
  const expected = `one of ${choices.map((choice) => JSON.stringify(choice)).join(", ")}`;
  return satisfying(expected, (value): value is T => choices.includes(value as T));
}

export function optional<T>(check: Check<T>): Check<T | undefined> {
  return (value, name) => (value === undefined ? undefined : check(value, name));
}

/** Checks `fallback` in place of a value that was left out. */
export function withDefault<T>(check: Check<T>, fallback: unknown): Check<T> {
  return (value, name) => check(value === undefined ? fallback : value, name);
}

export function arrayOf<T>(check: Check<T>): Check<T[]> {
  return (value, name) => {
    if (!Array.isArray(value)) throw mismatch(name, "an array", value);
    return Array.from(value, (item, index) => check(item, `${name}[${String(index)}]`));
  };
}

/** An object whose keys are the caller's, such as feeds. */
export function recordOf<T>(check: Check<T>): Check<Record<string, T>> {
  return (value, name) => {
    if (!isRecord(value)) throw mismatch(name, "an object with names as its keys", value);
    return mapValues(value, (item, key) => check(item, `${name}[${JSON.stringify(key)}]`));
  };
}

/** An object with these fields and no others. */
export function fields<F extends Fields>(checks: F): Check<Checked<F>> {
  return (value, name) => {
    if (!isRecord(value)) throw mismatch(name, "an object", value);
    for (const [key, item] of Object.entries(value)) {
      if (item === undefined || Object.hasOwn(checks, key)) continue;
      throw invalid(`${name}.${key} is not an option. The options here are: ${Object.keys(checks).join(", ")}.`);
    }
    return mapValues(checks, (check, key) => check(value[key], `${name}.${key}`)) as Checked<F>;
  };
}

/** An object whose `type` decides its other fields, or just that type as a string. */
export function byType<T extends Record<string, Check<unknown>>>(checks: T): Check<ReturnType<T[keyof T]>> {
  const checkType = oneOf(...Object.keys(checks));
  return (value, name) => {
    const object = isRecord(value) ? value : { type: checkType(value, name) };
    return checks[checkType(object.type, `${name}.type`)]?.(object, name) as ReturnType<T[keyof T]>;
  };
}

/** A trailing options argument, which may be left out. */
export function options<F extends Fields>(checks: F): Check<Checked<F>> {
  return withDefault(fields(checks), {});
}

/** Safe for any key, `__proto__` included. */
export function mapValues<T, U>(record: Record<string, T>, map: (value: T, key: string) => U): Record<string, U> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
}
