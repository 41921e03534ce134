import { flag, oneOf, optional, withDefault } from "../../util/check.js";
import * as ops from "../graph/ops.js";
import { defineLayer, type Layer, type LayerOptions } from "./layer.js";
import { place, type Rank, sizes, type Sizes, slide, spatialInput } from "./windows.js";

/** The settings of pooling over windows. */
export interface PoolingOptions extends LayerOptions {
  /** The size of the window. By default, 2. */
  poolSize?: Sizes;
  /** By default, the `poolSize`. */
  strides?: Sizes;
  /** By default, `"valid"`: none. With `"same"`, only the strides change the size. Padding counts in no average. */
  padding?: "valid" | "same";
}

/** The settings of pooling over all positions. */
export interface GlobalPoolingOptions extends LayerOptions {
  /** Keeps the pooled axes, with size 1. By default, false. */
  keepDims?: boolean;
}

function pooling(kind: string, op: string, rank: Rank, options: unknown): Layer {
  const checks = {
    poolSize: withDefault(sizes(rank), 2),
    strides: optional(sizes(rank)),
    padding: withDefault(oneOf("valid", "same"), "valid"),
  };
  return defineLayer(kind, options, checks, (call, { poolSize, strides = poolSize, padding }) => {
    const x = spatialInput(call, rank);
    return slide(call, op, [x], place(call, x, { kernel: poolSize, strides, padding }), x.dims.at(-1) ?? null);
  });
}

function globalPooling(kind: string, op: string, rank: Rank, options: unknown): Layer {
  return defineLayer(kind, options, { keepDims: optional(flag) }, (call, { keepDims }) =>
    ops.reduce(call.label, op, spatialInput(call, rank), rank === 1 ? [1] : [1, 2], keepDims),
  );
}

/** The largest element of each window of [batch, steps, channels]. */
export function maxPooling1d(options?: PoolingOptions): Layer {
  return pooling("maxPooling1d", "MaxPool", 1, options);
}

/** The largest element of each window of [batch, height, width, channels]. */
export function maxPooling2d(options?: PoolingOptions): Layer {
  return pooling("maxPooling2d", "MaxPool", 2, options);
}

/** The largest element of each channel of [batch, steps, channels]. */
export function globalMaxPooling1d(options?: GlobalPoolingOptions): Layer {
  return globalPooling("globalMaxPooling1d", "ReduceMax", 1, options);
}

/** The largest element of each channel of [batch, height, width, channels]. */
export function globalMaxPooling2d(options?: GlobalPoolingOptions): Layer {
  return globalPooling("globalMaxPooling2d", "ReduceMax", 2, options);
}

/** The mean of each window of [batch, steps, channels]. */
export function averagePooling1d(options?: PoolingOptions): Layer {
  return pooling("averagePooling1d", "AveragePool", 1, options);
}

/** The mean of each window of [batch, height, width, channels]. */
export function averagePooling2d(options?: PoolingOptions): Layer {
  return pooling("averagePooling2d", "AveragePool", 2, options);
}

/** The mean of each channel of [batch, steps, channels]. */
export function globalAveragePooling1d(options?: GlobalPoolingOptions): Layer {
  return globalPooling("globalAveragePooling1d", "ReduceMean", 1, options);
}

/** The mean of each channel of [batch, height, width, channels]. */
export function globalAveragePooling2d(options?: GlobalPoolingOptions): Layer {
  return globalPooling("globalAveragePooling2d", "ReduceMean", 2, options);
}
