import { numberThat, optional } from "../../util/check.js";
import { differ, show } from "../graph/dims.js";
import { apply, type Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { checkShape } from "../values/op.js";
import type { Shape } from "../values/value.js";
import { type Call, defineLayer, type Layer, type LayerOptions } from "./layer.js";
import { type Rank, spatialInput } from "./windows.js";

/** The settings of {@link spatialDropout1d} and {@link spatialDropout2d}. */
export interface RateOptions extends LayerOptions {
  /** The share to drop, from 0 up to 1. */
  rate: number;
}

/** The settings of {@link dropout}. */
export interface DropoutOptions extends RateOptions {
  /** The mask's shape, with the batch's axis: 1 where one draw serves a whole axis, and elsewhere null. */
  noiseShape?: Shape;
}

/** @internal */
export const checkRate = numberThat("a number from 0 up to, but not, 1", (rate) => rate >= 0 && rate < 1);

/**
 * Without `training_mode`, an ONNX Dropout does nothing in other runtimes. The core switches it on to train.
 * @internal
 */
export function drop(call: Call, x: Edge, rate: number, noiseShape?: Shape): Edge {
  const { label } = call;
  if (rate === 0) return x;
  if (!noiseShape) return ops.map(label, "Dropout", [x, ops.scalar(rate)]);
  const { dims } = call.shaped(undefined, x);
  if (noiseShape.length !== dims.length || noiseShape.some((size, axis) => size !== 1 && differ(size, dims[axis]))) {
    throw call.error(`its noiseShape, ${show(noiseShape)}, does not fit the shape ${show(dims)}.`);
  }
  const limits = ops.ints(noiseShape.map((size) => (size === 1 ? 1 : 2 ** 31 - 1)));
  const shape = apply(label, "Min", [ops.shapeOf(label, x), limits], { type: "int64" });
  const mask = drop(call, ops.ones(label, shape, dims), rate);
  return ops.map(label, "Mul", [x, mask]);
}

/** In training, zeroes a share of the elements and scales the others up. Otherwise it does nothing. */
export function dropout(options: DropoutOptions): Layer {
  const checks = { rate: checkRate, noiseShape: optional(checkShape) };
  return defineLayer("dropout", options, checks, (call, { rate, noiseShape }) =>
    drop(call, call.input, rate, noiseShape),
  );
}

function spatialDropout(rank: Rank, options: unknown): Layer {
  return defineLayer(`spatialDropout${rank}d`, options, { rate: checkRate }, (call, { rate }) =>
    drop(call, spatialInput(call, rank), rate, [null, ...Array<number>(rank).fill(1), null]),
  );
}

/** Drops whole channels of [batch, steps, channels]. */
export function spatialDropout1d(options: RateOptions): Layer {
  return spatialDropout(1, options);
}

/** Drops whole channels of [batch, height, width, channels]. */
export function spatialDropout2d(options: RateOptions): Layer {
  return spatialDropout(2, options);
}
