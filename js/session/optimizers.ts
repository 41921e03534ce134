// The optimizers' types and shapes. Their defaults and ranges are in cpp/training/optimizers/optimizers.cpp.
import { arrayOf, byType, fields, finite, flag, optional, satisfying, text } from "../util/check.js";
import { checkPattern, type Pattern } from "./patterns.js";

/** Settings for some of the parameters. */
export interface ParameterGroup {
  /** `"biasesAndNorms"` is biases, the scales and shifts of norms, and other vectors that are no layer's matrix. */
  match: readonly Pattern[] | "biasesAndNorms";
  /** Multiplies the learning rate, whatever sets that. */
  rateScale?: number;
  /** In place of the optimizer's. */
  weightDecay?: number;
}

/** The settings that all optimizers share. */
export interface OptimizerOptions {
  /** By default, 0.001. */
  learningRate?: number;
  /** By default 0.01 for `adamw`, and 0 for the others. */
  weightDecay?: number;
  /** Scales the gradients down to this joint L2 norm, if theirs is larger. */
  maxGradNorm?: number;
  /** A parameter takes each setting from the first group that matches it and has that setting. */
  groups?: readonly ParameterGroup[];
  /** Keeps a moving average of the trainable weights with this decay, such as 0.99. Inference and exports use it. */
  ema?: number;
  /** Leaves alone the rows of an embedding table that a step does not look up, as `torch.optim.SparseAdam` does. */
  sparse?: boolean;
  /** Adds this times (w - w as last set from outside) to each gradient, as FedProx does. By default, 0. */
  proximal?: number;
}

/** `torch.optim.AdamW` or `torch.optim.Adam`. */
export interface AdamOptions extends OptimizerOptions {
  /** AdamW decays the weights directly; Adam adds the decay to the gradient. */
  type: "adamw" | "adam";
  /** By default, 0.9. */
  beta1?: number;
  /** By default, 0.999. */
  beta2?: number;
  /** By default, 1e-8. */
  epsilon?: number;
}

/** `torch.optim.SGD`. */
export interface SgdOptions extends OptimizerOptions {
  /** Stochastic gradient descent. */
  type: "sgd";
  /** By default, 0. */
  momentum?: number;
  /** Needs a `momentum`. */
  nesterov?: boolean;
}

/** `torch.optim.RMSprop`, but for the default `learningRate`, which is 0.01 there. */
export interface RmsPropOptions extends OptimizerOptions {
  /** Divides each gradient by the root of its running mean square. */
  type: "rmsprop";
  /** How much of that mean each step keeps. By default, 0.99. */
  alpha?: number;
  /** By default, 1e-8. */
  epsilon?: number;
  /** By default, 0. */
  momentum?: number;
  /** Divides by the gradient's running deviation instead. */
  centered?: boolean;
}

/** An optimizer with its settings. */
export type Optimizer = AdamOptions | SgdOptions | RmsPropOptions;

const number = optional(finite);
const biasesAndNorms = satisfying('an array of patterns, or "biasesAndNorms"', (value) => value === "biasesAndNorms");
const group = fields({
  match: (value, name) => (Array.isArray(value) ? arrayOf(checkPattern) : biasesAndNorms)(value, name),
  rateScale: number,
  weightDecay: number,
});
const anyOptimizer = {
  type: text,
  learningRate: number,
  weightDecay: number,
  maxGradNorm: number,
  groups: optional(arrayOf(group)),
  ema: number,
  sparse: optional(flag),
  proximal: number,
};
const adam = fields({ ...anyOptimizer, beta1: number, beta2: number, epsilon: number });

/** @internal */
export const checkOptimizer = byType({
  adamw: adam,
  adam,
  sgd: fields({ ...anyOptimizer, momentum: number, nesterov: optional(flag) }),
  rmsprop: fields({ ...anyOptimizer, alpha: number, epsilon: number, momentum: number, centered: optional(flag) }),
});
