import { arrayOf, type Check, finite, integer, nonNegative, oneOf, optional, withDefault } from "../../util/check.js";
import { axesIn } from "../graph/dims.js";
import type { Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { Value } from "../values/value.js";
import { type Initializer, initializer } from "./initializers.js";
import { defineLayer, type Layer, type LayerOptions } from "./layer.js";

/** An activation, by its name in TensorFlow.js. The softmaxes are over the last axis. */
export type Activation =
  | "linear"
  | "relu"
  | "relu6"
  | "leakyRelu"
  | "elu"
  | "selu"
  | "gelu"
  | "gelu_new"
  | "silu"
  | "swish"
  | "hardSwish"
  | "mish"
  | "sigmoid"
  | "hardSigmoid"
  | "tanh"
  | "softplus"
  | "softsign"
  | "softmax"
  | "logSoftmax";

/** The settings of {@link activation}. */
export interface ActivationOptions extends LayerOptions {
  /** Which one. */
  activation: Activation;
}

/** The settings of {@link reLU}. */
export interface ReLUOptions extends LayerOptions {
  /** The largest result. By default, there is none. */
  maxValue?: number;
}

/** The settings of {@link leakyReLU} and {@link elu}. */
export interface AlphaOptions extends LayerOptions {
  /** The factor below 0. By default, 0.3 for `leakyReLU` and 1 for `elu`. */
  alpha?: number;
}

/** The settings of {@link prelu}. */
export interface PreluOptions extends LayerOptions {
  /** By default, `"zeros"`. */
  alphaInitializer?: Initializer;
  /** The axes along which one slope serves, counted with the batch's. By default, none. */
  sharedAxes?: readonly number[];
}

/** The settings of {@link thresholdedReLU}. */
export interface ThresholdOptions extends LayerOptions {
  /** By default, 1. */
  theta?: number;
}

/** The settings of a layer that works along one axis. */
export interface AxisOptions extends LayerOptions {
  /** Counted with the batch's axis. By default, the last. */
  axis?: number;
}

// prettier-ignore
const checkActivationName = oneOf<Activation>(
  "linear", "relu", "relu6", "leakyRelu", "elu", "selu", "gelu", "gelu_new", "silu", "swish", "hardSwish", "mish",
  "sigmoid", "hardSigmoid", "tanh", "softplus", "softsign", "softmax", "logSoftmax",
);

/** @internal */
export const checkActivation: Check<(x: Edge) => Edge> = (value = "linear", name) => {
  const chosen = checkActivationName(value, name);
  if (chosen === "linear") return (x) => x;
  if (chosen === "gelu_new") return (x) => ops.map("gelu", "Gelu", [x], { approximate: "tanh" });
  return (x) => new Value(x)[chosen === "swish" ? "silu" : chosen]().edge;
};

/** An activation as a layer of its own. */
export function activation(options: ActivationOptions): Layer {
  const required: typeof checkActivation = (value, name) => checkActivation(checkActivationName(value, name), name);
  return defineLayer("activation", options, { activation: required }, (call, { activation }) => activation(call.input));
}

/** max(x, 0), up to `maxValue`. */
export function reLU(options?: ReLUOptions): Layer {
  return defineLayer("reLU", options, { maxValue: optional(nonNegative) }, ({ label, input }, { maxValue }) =>
    maxValue === undefined ? ops.map(label, "Relu", [input]) : ops.clamp(label, input, 0, maxValue),
  );
}

function withSetting(kind: string, op: string, options: unknown, setting: string, fallback: number): Layer {
  return defineLayer(kind, options, { [setting]: withDefault(finite, fallback) }, ({ label, input }, settings) =>
    ops.map(label, op, [input], { alpha: settings[setting] }),
  );
}

/** x above 0, and `alpha` × x below. */
export function leakyReLU(options?: AlphaOptions): Layer {
  return withSetting("leakyReLU", "LeakyRelu", options, "alpha", 0.3);
}

/** x above 0, and `alpha` × (exp(x) - 1) below. */
export function elu(options?: AlphaOptions): Layer {
  return withSetting("elu", "Elu", options, "alpha", 1);
}

/** x above `theta`, and 0 elsewhere. */
export function thresholdedReLU(options?: ThresholdOptions): Layer {
  return withSetting("thresholdedReLU", "ThresholdedRelu", options, "theta", 1);
}

/** x above 0, and a learned `alpha` × x below. */
export function prelu(options?: PreluOptions): Layer {
  const checks = { alphaInitializer: initializer("zeros"), sharedAxes: withDefault(arrayOf(integer), []) };
  return defineLayer("prelu", options, checks, (call, { alphaInitializer, sharedAxes }) => {
    const x = call.shaped(["...", "features"]);
    const shared = axesIn(call.label, x.dims, sharedAxes);
    const dims = x.dims.slice(1).map((_, at) => (shared.includes(at + 1) ? 1 : call.size(x, at + 1)));
    return ops.map(call.label, "PRelu", [x, call.weight("alpha", dims, alphaInitializer)]);
  });
}

/** Probabilities along an axis. */
export function softmax(options?: AxisOptions): Layer {
  return defineLayer("softmax", options, { axis: withDefault(integer, -1) }, ({ label, input }, { axis }) =>
    ops.softmax(label, "Softmax", input, axis),
  );
}
