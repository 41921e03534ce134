// Checks the shapes of the options of `create`, and brings each to one form. The core has their defaults and ranges.
import { arrayOf, type Checked, fields, finite, flag, integer, invalid, mismatch } from "../util/check.js";
import { integerFrom, isRecord, nonEmpty, oneOf, optional, recordOf, text } from "../util/check.js";
import { checkLoss } from "./losses.js";
import { checkOptimizer } from "./optimizers.js";
import { checkPattern, checkTrainable, type Pattern } from "./patterns.js";
import { checkTrainInfo } from "./train-info.js";

function checkLoraTargets(value: unknown, name: string): Pattern[] {
  if (value === "all-linear") return [];
  if (Array.isArray(value) && value.length > 0) return arrayOf(checkPattern)(value, name);
  throw mismatch(name, '"all-linear", or an array of at least one pattern', value);
}

const checkLora = fields({
  targets: optional(checkLoraTargets),
  rank: optional(integer),
  alpha: optional(finite),
  dropout: optional(finite),
});

const PLACE = { from: optional(nonEmpty), axis: optional(oneOf(1, -1)) };

function checkClasses(value: unknown, name: string): number | string[] {
  if (typeof value === "number") return integer(value, name);
  if (Array.isArray(value) && value.length > 0) return arrayOf(text)(value, name);
  const hint = value === undefined ? " (a dataset has classes only if its labels are strings)" : "";
  throw mismatch(name, `an integer, or an array of at least one name${hint}`, value);
}

function checkHead(value: unknown, name: string) {
  return fields({
    classes: isRecord(value) && value.type !== undefined ? optional(checkClasses) : checkClasses,
    ...PLACE,
    pool: optional(oneOf("first", "mean", "last", "none")),
    hidden: optional(arrayOf(integer)),
    dropout: optional(finite),
    type: optional(oneOf("span")),
  })(value, name);
}

const checkInput = fields({
  role: optional(oneOf("plain", "mask", "positions", "tokenTypes", "past")),
  batchAxis: (value, name) => (value === null ? null : optional(integerFrom(0))(value, name)),
});

/** The options that go to the C++ core as they are. */
export const TRAINING_OPTIONS = {
  loss: optional((value, name) => (Array.isArray(value) ? arrayOf(checkLoss)(value, name) : [checkLoss(value, name)])),
  optimizer: optional(checkOptimizer),
  trainable: optional(checkTrainable),
  frozen: optional(arrayOf(checkPattern)),
  inputs: optional(recordOf(checkInput)),
  trainInfo: optional(checkTrainInfo),
  head: optional(checkHead),
  embedding: optional(fields({ ...PLACE, pool: optional(oneOf("first", "mean", "last")), normalize: optional(flag) })),
  lora: optional(checkLora),
  batchNorm: optional(oneOf("auto", "frozen")),
  dropout: optional(flag),
  recompute: optional(oneOf<boolean | "auto">(true, false, "auto")),
};

/** Refuses options that contradict one another. */
export function checkCombination(options: Checked<typeof TRAINING_OPTIONS>): void {
  const replaced = (["loss", "optimizer", "trainable"] as const).find((key) => options[key] !== undefined);
  if (options.trainInfo && replaced) {
    throw invalid(`options.trainInfo takes the place of options.${replaced}. Give only one of the two.`);
  }
}
