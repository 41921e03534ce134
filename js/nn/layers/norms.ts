// The norms that learn a scale and a shift.
import { flag, integer, integerFrom, numberThat, positive, withDefault } from "../../util/check.js";
import { axesIn, axisIn, show } from "../graph/dims.js";
import { apply, type Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { type Axes, checkAxes } from "../values/value.js";
import { type Initializer, initializer } from "./initializers.js";
import { type Call, defineLayer, type Layer, type LayerOptions, type Settings, type Shaped } from "./layer.js";

/** What the norms take. */
export interface NormOptions extends LayerOptions {
  /** Added to the variance. By default, 0.001. */
  epsilon?: number;
  /** Whether to add a learned `beta`. By default, true. */
  center?: boolean;
  /** Whether to multiply by a learned `gamma`. By default, true. */
  scale?: boolean;
  /** By default, `"zeros"`. */
  betaInitializer?: Initializer;
  /** By default, `"ones"`. */
  gammaInitializer?: Initializer;
}

/** The settings of {@link batchNormalization}. */
export interface BatchNormOptions extends NormOptions {
  /** The channels' axis. By default, the last. */
  axis?: number;
  /** How much of the running averages a step keeps. By default, 0.99. */
  momentum?: number;
  /** By default, `"zeros"`. */
  movingMeanInitializer?: Initializer;
  /** By default, `"ones"`. */
  movingVarianceInitializer?: Initializer;
}

/** The settings of {@link layerNormalization}. */
export interface LayerNormOptions extends NormOptions {
  /** The axes to normalise over. By default, the last. */
  axis?: Axes;
}

/** The settings of {@link groupNormalization}. */
export interface GroupNormOptions extends NormOptions {
  /** How many parts of the channels are normalised apart. By default, 32. */
  groups?: number;
}

const NORM = {
  epsilon: withDefault(positive, 1e-3),
  center: withDefault(flag, true),
  scale: withDefault(flag, true),
  betaInitializer: initializer("zeros"),
  gammaInitializer: initializer("ones"),
};

/** ONNX's norms always take a scale and a shift, so constants stand in for those that are switched off. */
function affine(call: Call, settings: Settings<typeof NORM>, dims: number[]): [gamma: Edge, beta: Edge] {
  return [
    settings.scale ? call.weight("gamma", dims, settings.gammaInitializer) : ops.filled(dims, 1),
    settings.center ? call.weight("beta", dims, settings.betaInitializer) : ops.filled(dims, 0),
  ];
}

/** Applies a norm that wants its channels on axis 1. */
function overChannels(
  call: Call,
  op: string,
  x: Shaped,
  axis: number,
  rest: Edge[],
  attributes: Record<string, number>,
): Edge {
  const moved = ops.moveAxis(call.label, ops.float(x), axis, 1);
  return ops.moveAxis(call.label, apply(call.label, op, [moved, ...rest], moved, attributes), 1, axis);
}

/** Normalises each channel: by the batch's statistics while it trains, and otherwise by their running averages. */
export function batchNormalization(options?: BatchNormOptions): Layer {
  const checks = {
    axis: withDefault(integer, -1),
    momentum: withDefault(
      numberThat("a number from 0 to 1", (value) => value >= 0 && value <= 1),
      0.99,
    ),
    ...NORM,
    movingMeanInitializer: initializer("zeros"),
    movingVarianceInitializer: initializer("ones"),
  };
  return defineLayer("batchNormalization", options, checks, (call, settings) => {
    const { epsilon, momentum } = settings;
    const x = call.shaped(["...", "channels"]);
    const axis = axisIn(call.label, x.dims, settings.axis);
    const dims = [call.size(x, axis)];
    const stored = [
      ...affine(call, settings, dims),
      call.weight("moving_mean", dims, settings.movingMeanInitializer, "statistic"),
      call.weight("moving_variance", dims, settings.movingVarianceInitializer, "statistic"),
    ];
    return overChannels(call, "BatchNormalization", x, axis, stored, { epsilon, momentum });
  });
}

/** Normalises each example, or each of its positions, over some axes. */
export function layerNormalization(options?: LayerNormOptions): Layer {
  return defineLayer("layerNormalization", options, { axis: withDefault(checkAxes, -1), ...NORM }, (call, settings) => {
    const { label } = call;
    const x = call.shaped(["...", "features"]);
    const axes = axesIn(label, x.dims, settings.axis);
    if (axes.length === 0 || axes.some((axis, at) => axis < (axes[at - 1] ?? 0))) {
      throw call.error(`its axis, ${show(settings.axis)}, must list axes of ${show(x.dims)} in order.`);
    }
    // ONNX normalises over the last axes.
    const order = [...[...x.dims.keys()].filter((axis) => !axes.includes(axis)), ...axes];
    const moved = ops.transpose(label, ops.float(x), order);
    const stored = affine(
      call,
      settings,
      axes.map((axis) => call.size(x, axis)),
    );
    const attributes = { axis: -axes.length, epsilon: settings.epsilon };
    const normalised = apply(label, "LayerNormalization", [moved, ...stored], moved, attributes);
    return ops.transpose(
      label,
      normalised,
      order.map((_, axis) => order.indexOf(axis)),
    );
  });
}

/** Normalises each example over its positions and over groups of its channels. */
export function groupNormalization(options?: GroupNormOptions): Layer {
  const checks = { groups: withDefault(integerFrom(1), 32), ...NORM };
  return defineLayer("groupNormalization", options, checks, (call, settings) => {
    const { groups, epsilon } = settings;
    const x = call.shaped(["...", "channels"]);
    if (call.size(x) % groups !== 0)
      throw call.error(`its ${groups} groups must divide the channels of ${show(x.dims)}.`);
    const stored = affine(call, settings, [call.size(x)]);
    return overChannels(call, "GroupNormalization", x, -1, stored, { num_groups: groups, epsilon });
  });
}
