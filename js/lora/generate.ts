import { type AdapterOptions, checkAdapter } from "../lora-adapter.js";
import { checkTensor, copyFeeds, type Feeds, type Tensor, type TypedArray } from "../tensor.js";
import {
  abortSignal,
  arrayOf,
  attached,
  callback,
  fields,
  finite,
  integerFrom,
  invalid,
  nonNegative,
  optional,
  withDefault,
} from "../util/check.js";

/** The token ids of one sequence: an array, or a tensor of shape `[length]` or `[1, length]`. */
export type TokenIds = readonly number[] | readonly bigint[] | TypedArray | Tensor;

/** What {@link TrainingSession.generate} takes. */
export interface GenerateOptions extends AdapterOptions {
  /** The most tokens to generate. */
  maxNewTokens: number;
  /** Above 0, tokens are sampled; `setSeed` makes that repeatable. By default 0, or 1 with `topK` or `topP`. */
  temperature?: number;
  /** Samples among so many of the likeliest tokens. */
  topK?: number;
  /** Samples among the fewest likeliest tokens that have this probability together. */
  topP?: number;
  /** Above 1, makes the tokens of the prompt and of the text so far less likely, as in Hugging Face. */
  repetitionPenalty?: number;
  /** The first of these that comes is the last token of the result. */
  stopTokens?: TokenIds;
  /** The model's other inputs for this sequence, such as an encoder's `input_ids` or `input_features`. */
  feeds?: Feeds;
  /** Called with each token as it comes. What it returns is not awaited. */
  onToken?: (token: number) => unknown;
  /** Stops before the next token; `generate` then rejects with the signal's reason. */
  signal?: AbortSignal;
}

const checkIds = arrayOf((id, name) => integerFrom(0)(typeof id === "bigint" ? Number(id) : id, name));

/** @internal */
export function checkTokenIds(value: unknown, name: string): number[] {
  if (ArrayBuffer.isView(value)) return checkIds([...attached(value as TypedArray, name)], name);
  if (typeof value !== "object" || Array.isArray(value)) return checkIds(value, name);
  const { data, dims } = checkTensor(value, name);
  if (dims.slice(0, -1).some((size) => size !== 1)) {
    throw invalid(`${name} has the shape [${dims.join(", ")}], but generate takes one sequence at a time.`);
  }
  return checkIds([...data], name);
}

/** @internal */
export const checkGenerateOptions = fields({
  maxNewTokens: integerFrom(0),
  temperature: optional(nonNegative),
  topK: optional(integerFrom(1)),
  topP: optional(finite),
  repetitionPenalty: optional(finite),
  stopTokens: optional(checkTokenIds),
  feeds: withDefault((value, name) => Object.entries(copyFeeds(value, name)), {}),
  adapter: checkAdapter,
  onToken: optional(callback<[number]>()),
  signal: optional(abortSignal),
});
