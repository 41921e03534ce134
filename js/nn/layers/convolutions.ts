import { integerFrom, oneOf, withDefault } from "../../util/check.js";
import { show } from "../graph/dims.js";
import type { Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { type Activation, checkActivation } from "./activations.js";
import { BIAS, biasOf, type BiasOptions, KERNEL } from "./dense.js";
import { type Initializer, initializer, type InitializerName } from "./initializers.js";
import { type Call, defineLayer, type Layer, type Settings, type Shaped } from "./layer.js";
import { place, placeTransposed, type Rank, sizes, type Sizes, slide, spatialInput, type Window } from "./windows.js";

/** What every convolution takes. */
export interface WindowOptions extends BiasOptions {
  /** The size of the window. */
  kernelSize: Sizes;
  /** By default, 1. */
  strides?: Sizes;
  /** By default, `"valid"`: none. With `"same"`, only the strides change the size. `"causal"` pads a sequence's start. */
  padding?: "valid" | "same" | "causal";
  /** The distance between the window's elements, where the strides are 1. By default, 1. */
  dilationRate?: Sizes;
  /** By default, none. */
  activation?: Activation;
}

/** The settings of {@link conv1d} and {@link conv2d}. */
export interface ConvOptions extends WindowOptions {
  /** The result's channels. */
  filters: number;
  /** Convolves this many parts of the channels apart. By default, 1. */
  groups?: number;
  /** By default, `"glorotNormal"`. */
  kernelInitializer?: Initializer;
}

/** The settings of {@link conv1dTranspose} and {@link conv2dTranspose}. */
export interface ConvTransposeOptions extends Omit<ConvOptions, "groups" | "dilationRate"> {
  /** With `"same"`, the result has the size times the strides. By default, `"valid"`: nothing is cut off. */
  padding?: "valid" | "same";
}

/** The settings of {@link depthwiseConv1d} and {@link depthwiseConv2d}. */
export interface DepthwiseOptions extends WindowOptions {
  /** The filters for each channel. By default, 1. */
  depthMultiplier?: number;
  /** By default, `"glorotNormal"`, and in a separable convolution `"glorotUniform"`. */
  depthwiseInitializer?: Initializer;
}

/** The settings of {@link separableConv1d} and {@link separableConv2d}. */
export interface SeparableOptions extends DepthwiseOptions {
  /** The result's channels. */
  filters: number;
  /** By default, `"glorotUniform"`. */
  pointwiseInitializer?: Initializer;
}

const count = integerFrom(1);

const transposedChecks = (rank: Rank) => ({
  kernelSize: sizes(rank),
  strides: withDefault(sizes(rank), 1),
  padding: withDefault(oneOf<Window["padding"]>("valid", "same"), "valid"),
  activation: checkActivation,
  ...BIAS,
});

const windowChecks = (rank: Rank) => ({
  ...transposedChecks(rank),
  ...(rank === 1 && { padding: withDefault(oneOf("valid", "same", "causal"), "valid") }),
  dilationRate: withDefault(sizes(rank), 1),
});

const depthwiseChecks = (rank: Rank, fallback: InitializerName) => ({
  ...windowChecks(rank),
  depthMultiplier: withDefault(count, 1),
  depthwiseInitializer: initializer(fallback),
});

function windowOf(call: Call, settings: Settings<ReturnType<typeof windowChecks>>): Window {
  const { kernelSize: kernel, strides, dilationRate: dilations, padding } = settings;
  if (Math.max(...strides) > 1 && Math.max(...dilations) > 1) {
    throw call.error(`its strides, ${show(strides)}, and its dilationRate, ${show(dilations)}, cannot both exceed 1.`);
  }
  return { kernel, strides, dilations, padding };
}

/** Kernels are stored as Keras stores them, with the window first. ONNX has the last two axes first, in reverse. */
function filterOf(call: Call, kernel: Edge, rank: number): Edge {
  return ops.transpose(call.label, kernel, [rank + 1, rank, ...Array(rank).keys()]);
}

function convolve(call: Call, x: Shaped, window: Window, kernel: Edge, bias: Edge | undefined, group = 1): Shaped {
  const { attributes, sizes } = place(call, x, window);
  const placement = { attributes: { ...attributes, group }, sizes };
  return slide(call, "Conv", [x, filterOf(call, kernel, sizes.length), bias], placement, kernel.dims?.at(-1) ?? null);
}

function convolveEach(call: Call, settings: Settings<ReturnType<typeof depthwiseChecks>>, biased: boolean): Shaped {
  const { kernelSize, depthMultiplier, depthwiseInitializer } = settings;
  const x = spatialInput(call, kernelSize.length as Rank);
  const channels = call.size(x);
  const filters = channels * depthMultiplier;
  const kernel = call.weight("depthwise_kernel", [...kernelSize, channels, depthMultiplier], depthwiseInitializer);
  const grouped = ops.reshape(call.label, kernel, [...kernelSize, 1, filters]);
  const bias = biased ? biasOf(call, settings, [filters]) : undefined;
  return convolve(call, x, windowOf(call, settings), grouped, bias, channels);
}

function conv(rank: Rank, options: unknown): Layer {
  const checks = { filters: count, ...windowChecks(rank), groups: withDefault(count, 1), ...KERNEL };
  return defineLayer(`conv${rank}d`, options, checks, (call, settings) => {
    const { filters, groups, kernelSize, kernelInitializer } = settings;
    const x = spatialInput(call, rank);
    if (call.size(x) % groups !== 0 || filters % groups !== 0) {
      throw call.error(`its ${groups} groups must divide its ${filters} filters and the channels of ${show(x.dims)}.`);
    }
    const kernel = call.weight("kernel", [...kernelSize, call.size(x) / groups, filters], kernelInitializer);
    const bias = biasOf(call, settings, [filters]);
    return settings.activation(convolve(call, x, windowOf(call, settings), kernel, bias, groups));
  });
}

function convTranspose(rank: Rank, options: unknown): Layer {
  const checks = { filters: count, ...transposedChecks(rank), ...KERNEL };
  return defineLayer(`conv${rank}dTranspose`, options, checks, (call, settings) => {
    const { filters, kernelSize, strides, padding, kernelInitializer } = settings;
    const x = spatialInput(call, rank);
    const filter = filterOf(
      call,
      call.weight("kernel", [...kernelSize, filters, call.size(x)], kernelInitializer),
      rank,
    );
    const placement = placeTransposed(x, { kernel: kernelSize, strides, padding });
    const bias = biasOf(call, settings, [filters]);
    return settings.activation(slide(call, "ConvTranspose", [x, filter, bias], placement, filters));
  });
}

function depthwiseConv(rank: Rank, options: unknown): Layer {
  return defineLayer(`depthwiseConv${rank}d`, options, depthwiseChecks(rank, "glorotNormal"), (call, settings) =>
    settings.activation(convolveEach(call, settings, true)),
  );
}

function separableConv(rank: Rank, options: unknown): Layer {
  const checks = {
    filters: count,
    ...depthwiseChecks(rank, "glorotUniform"),
    pointwiseInitializer: initializer("glorotUniform"),
  };
  return defineLayer(`separableConv${rank}d`, options, checks, (call, settings) => {
    const x = convolveEach(call, settings, false);
    const ones = Array<number>(rank).fill(1);
    const kernel = call.weight(
      "pointwise_kernel",
      [...ones, call.size(x), settings.filters],
      settings.pointwiseInitializer,
    );
    const bias = biasOf(call, settings, [settings.filters]);
    return settings.activation(convolve(call, x, { kernel: ones, strides: ones, padding: "valid" }, kernel, bias));
  });
}

/** A convolution of [batch, steps, channels]. */
export function conv1d(options: ConvOptions): Layer {
  return conv(1, options);
}

/** A convolution of [batch, height, width, channels]. */
export function conv2d(options: ConvOptions): Layer {
  return conv(2, options);
}

/** A transposed convolution of [batch, steps, channels]. */
export function conv1dTranspose(options: ConvTransposeOptions): Layer {
  return convTranspose(1, options);
}

/** A transposed convolution of [batch, height, width, channels]. */
export function conv2dTranspose(options: ConvTransposeOptions): Layer {
  return convTranspose(2, options);
}

/** Convolves each channel of [batch, steps, channels]. */
export function depthwiseConv1d(options: DepthwiseOptions): Layer {
  return depthwiseConv(1, options);
}

/** Convolves each channel of [batch, height, width, channels]. */
export function depthwiseConv2d(options: DepthwiseOptions): Layer {
  return depthwiseConv(2, options);
}

/** A depthwise and then a pointwise convolution of [batch, steps, channels]. */
export function separableConv1d(options: SeparableOptions): Layer {
  return separableConv(1, options);
}

/** A depthwise and then a pointwise convolution of [batch, height, width, channels]. */
export function separableConv2d(options: SeparableOptions): Layer {
  return separableConv(2, options);
}
