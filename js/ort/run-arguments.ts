// The overloads of runTrainStep and runEvalStep, with the classes of error that onnxruntime-web threw.
import type { OnnxValue } from "./tensor.js";

/** The outputs to give, each with the caller's tensor to fill, if any. */
export type Fetches = Map<string, OnnxValue | null>;

/** Also true of another package's tensors. */
function isTensor(value: unknown): value is OnnxValue {
  return typeof value === "object" && value !== null && "dims" in value && "type" in value && "data" in value;
}

export function checkRunOptions(options: unknown): void {
  if (options !== undefined && (typeof options !== "object" || options === null)) {
    throw new TypeError("The options must be an object.");
  }
}

export function checkFeedNames(feeds: unknown, inputNames: readonly string[]): void {
  if (typeof feeds !== "object" || feeds === null || Array.isArray(feeds) || isTensor(feeds)) {
    throw new TypeError("The feeds must be an object with a tensor under each input's name.");
  }
  const missing = inputNames.find((name) => (feeds as Record<string, unknown>)[name] === undefined);
  if (missing !== undefined) throw new Error(`The input '${missing}' is missing in 'feeds'.`);
}

function fetchesFromList(names: readonly unknown[], outputNames: readonly string[]): Fetches {
  if (names.length === 0) throw new TypeError("The fetches cannot be an empty array.");
  return new Map(
    names.map((name) => {
      if (typeof name !== "string") throw new TypeError("The fetches must be an array of names, or an object.");
      if (outputNames.includes(name)) return [name, null];
      throw new RangeError(`There is no output '${name}'. The outputs are: ${outputNames.join(", ")}.`);
    }),
  );
}

/** An object that names no output is the options, and then all outputs are fetched. */
export function readFetches(fetchesOrOptions: unknown, options: unknown, outputNames: readonly string[]): Fetches {
  checkRunOptions(options);
  if (Array.isArray(fetchesOrOptions)) return fetchesFromList(fetchesOrOptions, outputNames);
  if (isTensor(fetchesOrOptions)) throw new TypeError("The fetches cannot be a tensor.");
  checkRunOptions(fetchesOrOptions);
  const fetches: Fetches = new Map();
  for (const [name, value] of Object.entries((fetchesOrOptions ?? {}) as Record<string, unknown>)) {
    if (outputNames.includes(name) && (value === null || isTensor(value))) fetches.set(name, value);
  }
  return fetches.size > 0 ? fetches : new Map(outputNames.map((name) => [name, null]));
}
