// The layers that only move elements.
import { tensor } from "../../tensor.js";
import { arrayOf, type Check, integerFrom, mismatch, oneOf, withDefault } from "../../util/check.js";
import { countOf, isFixed, show } from "../graph/dims.js";
import { apply, constant, type Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { defineLayer, type Layer, type LayerOptions } from "./layer.js";
import { type Rank, sizes, type Sizes, slide, spatialInput } from "./windows.js";

/** The settings of {@link reshape}. */
export interface ReshapeOptions extends LayerOptions {
  /** An example's new shape. One size may be -1 or null, for what is left. */
  targetShape: readonly (number | null)[];
}

/** The settings of {@link permute}. */
export interface PermuteOptions extends LayerOptions {
  /** The new order of an example's axes, which count from 1. */
  dims: readonly number[];
}

/** The settings of {@link repeatVector}. */
export interface RepeatOptions extends LayerOptions {
  /** How many times. */
  n: number;
}

/** One amount for every side; in 1D `[start, end]`; in 2D `[rows, columns]`, each a number or `[start, end]`. */
export type Margins = number | readonly Sizes[];

/** The settings of {@link zeroPadding1d} and {@link zeroPadding2d}. */
export interface PaddingOptions extends LayerOptions {
  /** By default, 1. */
  padding?: Margins;
}

/** The settings of {@link cropping1d} and {@link cropping2d}. */
export interface CroppingOptions extends LayerOptions {
  /** How much to cut off. */
  cropping: Margins;
}

/** The settings of {@link upSampling1d} and {@link upSampling2d}. */
export interface UpSamplingOptions extends LayerOptions {
  /** The factor. By default, 2. */
  size?: Sizes;
  /** By default, `"nearest"`. `"bilinear"` is that of TensorFlow.js, which does not centre the pixels. */
  interpolation?: "nearest" | "bilinear";
}

/** Gives `[start, end]` for each spatial axis. */
function margins(rank: Rank): Check<number[][]> {
  const pair = sizes(2, 0);
  return (value, name) => {
    if (rank === 1 || !Array.isArray(value)) return Array<number[]>(rank).fill(pair(value, name));
    if (value.length !== rank) throw mismatch(name, "a number, or an array for rows and columns", value);
    return arrayOf(pair)(value, name);
  };
}

/** Makes each example a vector. */
export function flatten(options?: LayerOptions): Layer {
  return defineLayer("flatten", options, {}, (call) => {
    const x = call.shaped();
    return ops.reshape(call.label, x, [0, countOf(x.dims.slice(1)) ?? -1]);
  });
}

/** Gives each example another shape. */
export function reshape(options: ReshapeOptions): Layer {
  const targetShape = arrayOf((size, name) => (size === null || size === -1 ? -1 : integerFrom(1)(size, name)));
  return defineLayer("reshape", options, { targetShape }, ({ label, input }, { targetShape }) =>
    ops.reshape(label, input, [0, ...targetShape]),
  );
}

/** Puts each example's axes in another order. */
export function permute(options: PermuteOptions): Layer {
  return defineLayer("permute", options, { dims: arrayOf(integerFrom(1)) }, ({ label, input }, { dims }) =>
    ops.transpose(label, input, [0, ...dims]),
  );
}

/** From [batch, features] to [batch, n, features]. */
export function repeatVector(options: RepeatOptions): Layer {
  return defineLayer("repeatVector", options, { n: integerFrom(1) }, (call, { n }) => {
    const x = call.shaped(["features"]);
    const inputs = [ops.unsqueeze(call.label, x, 1), ops.ints([1, n, 1])];
    return apply(call.label, "Expand", inputs, { type: x.type, dims: x.dims.toSpliced(1, 0, n) });
  });
}

function zeroPadding(rank: Rank, options: unknown): Layer {
  const checks = { padding: withDefault(margins(rank), 1) };
  return defineLayer(`zeroPadding${rank}d`, options, checks, (call, { padding }) => {
    const x = spatialInput(call, rank);
    const side = (end: number): number[] => x.dims.map((_, axis) => padding[axis - 1]?.[end] ?? 0);
    const [starts, ends] = [side(0), side(1)];
    const dims = x.dims.map((size, axis) => (isFixed(size) ? size + (starts[axis] ?? 0) + (ends[axis] ?? 0) : size));
    return apply(call.label, "Pad", [x, ops.ints([...starts, ...ends])], { type: x.type, dims });
  });
}

function cropping(rank: Rank, options: unknown): Layer {
  return defineLayer(`cropping${rank}d`, options, { cropping: margins(rank) }, (call, { cropping }) => {
    const x = spatialInput(call, rank);
    const cropped = cropping.reduce<Edge>(
      (rest, [start = 0, end = 0], axis) => ops.slice(call.label, rest, axis + 1, start, -end || undefined),
      x,
    );
    if (cropped.dims?.includes(0)) throw call.error(`it leaves nothing of the shape ${show(x.dims)}.`);
    return cropped;
  });
}

function upSampling(rank: Rank, options: unknown): Layer {
  const checks = {
    size: withDefault(sizes(rank), 2),
    interpolation: withDefault(oneOf("nearest", "bilinear"), "nearest"),
  };
  return defineLayer(`upSampling${rank}d`, options, checks, (call, { size: factors, interpolation }) => {
    const x = spatialInput(call, rank);
    const attributes = {
      coordinate_transformation_mode: "asymmetric",
      ...(interpolation === "nearest" ? { nearest_mode: "floor" } : { mode: "linear" }),
    };
    const sizes = factors.map((factor, axis) => {
      const size = x.dims[axis + 1];
      return isFixed(size) ? size * factor : null;
    });
    const scales = constant(tensor([1, 1, ...factors]));
    return slide(call, "Resize", [x, undefined, scales], { attributes, sizes }, x.dims.at(-1) ?? null);
  });
}

/** Adds zeros around [batch, steps, channels]. */
export function zeroPadding1d(options?: PaddingOptions): Layer {
  return zeroPadding(1, options);
}

/** Adds zeros around [batch, height, width, channels]. */
export function zeroPadding2d(options?: PaddingOptions): Layer {
  return zeroPadding(2, options);
}

/** Cuts the edges off [batch, steps, channels]. */
export function cropping1d(options: CroppingOptions): Layer {
  return cropping(1, options);
}

/** Cuts the edges off [batch, height, width, channels]. */
export function cropping2d(options: CroppingOptions): Layer {
  return cropping(2, options);
}

/** Enlarges [batch, steps, channels]. */
export function upSampling1d(options?: UpSamplingOptions): Layer {
  return upSampling(1, options);
}

/** Enlarges [batch, height, width, channels]. */
export function upSampling2d(options?: UpSamplingOptions): Layer {
  return upSampling(2, options);
}

// As TensorFlow.js spells it.
export { cropping2d as cropping2D };
