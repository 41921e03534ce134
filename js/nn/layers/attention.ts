import { sizeOf } from "../../tensor.js";
import { flag, integerFrom, optional, withDefault } from "../../util/check.js";
import { differ, show } from "../graph/dims.js";
import { apply, type Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { BIAS, biasOf, type BiasOptions, plus } from "./dense.js";
import { checkRate, drop } from "./dropout.js";
import { type Initializer, initializer } from "./initializers.js";
import { type Call, defineLayer, type Layer, type Settings, type Shaped } from "./layer.js";

/** The settings of {@link multiHeadAttention}. */
export interface AttentionOptions extends BiasOptions {
  /** How many heads. */
  numHeads: number;
  /** The size of each head's queries and keys. */
  keyDim: number;
  /** The size of each head's values. By default, `keyDim`. */
  valueDim?: number;
  /** The size of the result's last axis. By default, the query's. */
  outputShape?: number;
  /** The share of the attention weights to drop in training. By default, 0. */
  dropout?: number;
  /** Keeps each step from attending to later ones. By default, false. */
  useCausalMask?: boolean;
  /** By default, `"glorotUniform"`. */
  kernelInitializer?: Initializer;
}

const CHECKS = {
  numHeads: integerFrom(1),
  keyDim: integerFrom(1),
  valueDim: optional(integerFrom(1)),
  outputShape: optional(integerFrom(1)),
  dropout: withDefault(checkRate, 0),
  useCausalMask: withDefault(flag, false),
  kernelInitializer: initializer("glorotUniform"),
  ...BIAS,
};

/** The score of what is masked. It is finite, so that a row without any step is not NaN in other runtimes. */
const MASKED = -1e9;

/** A dense layer whose weights keep the heads on an axis of their own, as in Keras. */
function project(
  call: Call,
  settings: Settings<typeof CHECKS>,
  name: string,
  x: Edge,
  from: number[],
  to: number[],
): Edge {
  const { label } = call;
  const matrix = [from, to].map(sizeOf);
  const kernel = call.weight(`${name}/kernel`, [...from, ...to], (dims) => settings.kernelInitializer(dims, matrix));
  const bias = biasOf(call, settings, to, `${name}/bias`);
  const product = ops.matmul(label, x, ops.reshape(label, kernel, matrix));
  return plus(call, product, bias && ops.reshape(label, bias, matrix.slice(1)));
}

/** From [batch, keys] or [batch, queries, keys] to what broadcasts against the scores. */
function spread(call: Call, mask: Shaped, query: Shaped, key: Shaped): Edge {
  const { dims } = mask;
  const queries = dims.length === 3 ? dims[1] : 1;
  if (dims.length > 3 || differ(dims.at(-1), key.dims[1]) || (queries !== 1 && differ(queries, query.dims[1]))) {
    const fitting = `${show(key.dims.slice(0, 2))} or ${show([...query.dims.slice(0, 2), key.dims[1] ?? null])}`;
    throw call.error(`its mask must have the shape ${fitting}, but it has ${show(dims)}.`);
  }
  return ops.unsqueeze(call.label, dims.length === 2 ? ops.unsqueeze(call.label, mask, 1) : mask, 1);
}

function causalMask(label: string, scores: Edge): Edge {
  const ones = ops.ones(label, ops.shapeOf(label, scores, 2, 4), scores.dims?.slice(2));
  return apply(label, "Trilu", [ones], ones, { upper: false });
}

/**
 * Keras's multi-head attention over [batch, steps, features], applied as `layer(query, value?, key?, mask?)`. The value
 * is by default the query, and the key the value. The mask is [batch, keys] or [batch, queries, keys], with 0 for a key
 * that is not attended to.
 */
export function multiHeadAttention(options: AttentionOptions): Layer {
  return defineLayer("multiHeadAttention", options, CHECKS, (call, settings) => {
    const { label, inputs } = call;
    const { numHeads, keyDim, valueDim = keyDim } = settings;
    const [query, value = query, key = value] = inputs.slice(0, 3).map((x) => call.shaped(["steps", "features"], x));
    if (!query || !value || !key || inputs.length > 4) {
      throw call.error(`it takes a query, and perhaps a value, a key and a mask, but it is given ${inputs.length}.`);
    }
    if (differ(key.dims[1], value.dims[1])) {
      throw call.error(`its value, ${show(value.dims)}, and its key, ${show(key.dims)}, must have the same steps.`);
    }
    const heads = (name: string, x: Shaped, size: number, order: number[]): Edge => {
      const projected = project(call, settings, name, x, [call.size(x)], [numHeads, size]);
      return ops.transpose(label, ops.reshape(label, projected, [0, 0, numHeads, size]), order);
    };
    const products = ops.matmul(
      label,
      heads("query", query, keyDim, [0, 2, 1, 3]),
      heads("key", key, keyDim, [0, 2, 3, 1]),
    );
    let scores = ops.map(label, "Mul", [products, ops.scalar(keyDim ** -0.5)]);
    const given = inputs[3] && spread(call, call.shaped(["...", "keys"], inputs[3]), query, key);
    for (const mask of [given, settings.useCausalMask && causalMask(label, scores)]) {
      if (mask) scores = ops.where(label, mask, scores, ops.scalar(MASKED));
    }
    const attention = drop(call, ops.softmax(label, "Softmax", scores, -1), settings.dropout);
    const mixed = ops.matmul(label, attention, heads("value", value, valueDim, [0, 2, 1, 3]));
    const joined = ops.reshape(label, ops.moveAxis(label, mixed, 1, 2), [0, 0, numHeads * valueDim]);
    const features = settings.outputShape ?? call.size(query);
    return project(call, settings, "attention_output", joined, [numHeads, valueDim], [features]);
  });
}
