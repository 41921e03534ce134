// From a saved layer's class and configuration to a layer.
import { isRecord, text } from "../../util/check.js";
import * as catalogue from "../layers/index.js";
import type { Layer } from "../layers/layer.js";
import { blaming, having, object, unsupported } from "./json.js";

/** What a layer inherits from the models around it, the caller and the file. */
export interface Context {
  trainable: boolean;
  ignore: readonly string[];
  /** The shapes of the saved weights, by name. */
  shapes: Map<string, number[]>;
  /** TensorFlow.js saved it, not Keras, so its weights have learned with that library's quirks. */
  isOwn: boolean;
}

/** The settings that matter only in training, which the caller may waive. */
export const IGNORABLE = ["regularizers", "constraints", "recurrentDropout"] as const;

/** Classes have the layers' names, but for case. Keras's classes of these two names take other settings and weights. */
const FACTORIES = new Map(
  Object.entries(catalogue)
    .filter(([name]) => name !== "normalization" && name !== "multiHeadAttention")
    .map(([name, make]) => [name.toLowerCase(), make as (options: unknown) => Layer]),
);

/** Settings for starting weights, for the input, or for how to compute the same. A session has its own seed. */
const IRRELEVANT = /Initializer$|^(unitForgetBias|seed|batchInputShape|inputLength|implementation|unroll)$/;

/** Settings that some layers lack, with the values at which they do nothing. */
const NEUTRAL: Partial<Record<string, unknown[]>> = {
  dataFormat: ["channelsLast"],
  dtype: ["float32", "int32"],
  dilationRate: [1],
  groups: [1],
  keepdims: [false],
  maskZero: [false],
  negativeSlope: [0],
  recurrentDropout: [0],
  returnState: [false],
  stateful: [false],
  threshold: [0],
  timeMajor: [false],
  zeroOutputForMask: [false, true],
};

const camelCase = (name: string): string => name.replaceAll(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());

function kindOf(key: string): string {
  if (key.endsWith("Regularizer")) return "regularizers";
  return key.endsWith("Constraint") ? "constraints" : key;
}

/** TensorFlow.js writes its enumerations in Python's style, but for one activation. */
function convert(key: string, value: unknown): unknown {
  // Keras writes BatchNormalization's axis as a list of one.
  if (key === "axis" && Array.isArray(value) && value.length === 1) return value[0];
  return typeof value === "string" && key !== "name" && value !== "gelu_new" ? camelCase(value) : value;
}

export const checkSaved = having({ class_name: text, config: object });

export function layerOf(saved: unknown, context: Context): Layer {
  const { class_name: className, config } = checkSaved(saved, "layer");
  const refuse = (problem: string) => unsupported(`The layer ${JSON.stringify(config.name)} (${className}) ${problem}`);
  const make = FACTORIES.get(className.toLowerCase());
  if (!make) throw refuse("is of a class that ontrain does not have.");
  const options: [string, unknown][] = [];
  for (const [savedKey, savedValue] of Object.entries(config)) {
    const key = camelCase(savedKey);
    const value = convert(key, savedValue);
    // Elsewhere null means the default, but here two outputs.
    if (value === null && key !== "mergeMode") continue;
    const neutral = key !== "groups" || className !== "GroupNormalization" ? NEUTRAL[key] : undefined;
    if (IRRELEVANT.test(key) || (Array.isArray(neutral) && [value].flat().every((each) => neutral.includes(each))))
      continue;
    // TensorFlow.js takes this setting, and never applies it.
    if (context.isOwn && className === "DepthwiseConv2D" && key === "dilationRate") continue;
    const kind = kindOf(key);
    if (context.ignore.includes(kind)) continue;
    if (IGNORABLE.some((name) => name === kind)) {
      throw refuse(
        `has a ${savedKey}, which ontrain would not apply. To train without it, give { ignore: ["${kind}"] }.`,
      );
    }
    options.push([key, key === "layer" && isRecord(value) ? layerOf(value, context) : value]);
  }
  if (className === "SeparableConv2D" && config.depth_multiplier === undefined) {
    // TensorFlow.js forgets to save it.
    options.push(["depthMultiplier", context.shapes.get(`${String(config.name)}/depthwise_kernel`)?.at(-1)]);
  }
  if (!context.trainable) options.push(["trainable", false]);
  const layer = blaming(
    (message) => refuse(`has a setting that ontrain cannot honour: ${message}`),
    () => make(Object.fromEntries(options)),
  );
  if (!context.isOwn || className !== "BatchNormalization" || config.axis === -1) return layer;
  return (...inputs) => {
    const axis = convert("axis", config.axis) ?? -1;
    if (axis === -1 || axis === (inputs.flat()[0]?.edge.dims?.length ?? 0) - 1) return layer(...inputs);
    throw refuse("is not on the last axis, and on any other TensorFlow.js mixes up its channels.");
  };
}
