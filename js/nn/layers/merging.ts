// The layers of several inputs.
import { flag, integer, withDefault } from "../../util/check.js";
import { axisIn, differ, show } from "../graph/dims.js";
import type { Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { type Axes, checkAxes } from "../values/value.js";
import type { AxisOptions } from "./activations.js";
import { type Call, defineLayer, type Layer, type LayerOptions } from "./layer.js";

/** The settings of {@link dot}. */
export interface DotOptions extends LayerOptions {
  /** The axis to sum over, or one for each input. */
  axes: Axes;
  /** Gives cosines. By default, false. */
  normalize?: boolean;
}

function inputsOf(call: Call, most = Infinity): Edge[] {
  const { inputs } = call;
  if (inputs.length >= 2 && inputs.length <= most) return inputs;
  throw call.error(`it takes two inputs${most > 2 ? " or more" : ""}, but it is given ${inputs.length}.`);
}

function combine(call: Call, op: string, most?: number): Edge {
  const inputs = inputsOf(call, most);
  const rank = Math.max(...inputs.map(({ dims }) => dims?.length ?? 0));
  // As in Keras, an input with fewer axes gains them after the batch's, so that examples stay aligned.
  const aligned = (x: Edge): Edge => {
    while (x.dims && x.dims.length > 0 && x.dims.length < rank) x = ops.unsqueeze(call.label, x, 1);
    return x;
  };
  return inputs.map(aligned).reduce((result, x) => ops.map(call.label, op, [result, x]));
}

/** The sum of its inputs. */
export function add(options?: LayerOptions): Layer {
  return defineLayer("add", options, {}, (call) => combine(call, "Add"));
}

/** The first input minus the second. */
export function subtract(options?: LayerOptions): Layer {
  return defineLayer("subtract", options, {}, (call) => combine(call, "Sub", 2));
}

/** The product of its inputs, for each element. */
export function multiply(options?: LayerOptions): Layer {
  return defineLayer("multiply", options, {}, (call) => combine(call, "Mul"));
}

/** The largest of its inputs, for each element. */
export function maximum(options?: LayerOptions): Layer {
  return defineLayer("maximum", options, {}, (call) => combine(call, "Max"));
}

/** The least of its inputs, for each element. */
export function minimum(options?: LayerOptions): Layer {
  return defineLayer("minimum", options, {}, (call) => combine(call, "Min"));
}

/** The mean of its inputs. */
export function average(options?: LayerOptions): Layer {
  return defineLayer("average", options, {}, (call) =>
    ops.map(call.label, "Div", [combine(call, "Add"), ops.scalar(call.inputs.length)]),
  );
}

/** Joins its inputs along an axis. */
export function concatenate(options?: AxisOptions): Layer {
  return defineLayer("concatenate", options, { axis: withDefault(integer, -1) }, (call, { axis }) =>
    ops.concat(call.label, inputsOf(call), axis),
  );
}

function unitLength(label: string, x: Edge): Edge {
  const squares = ops.reduce(label, "ReduceSumSquare", x, [-1], true);
  return ops.map(label, "Div", [x, ops.map(label, "Sqrt", [ops.clamp(label, squares, 1e-7, undefined)])]);
}

/** For each example, the products of two vectors or matrices along an axis. Two vectors give [batch, 1]. */
export function dot(options: DotOptions): Layer {
  return defineLayer("dot", options, { axes: checkAxes, normalize: withDefault(flag, false) }, (call, settings) => {
    const { label } = call;
    const inputs = inputsOf(call, 2).map((x) => call.shaped(["...", "features"], x));
    const axes = inputs.map(({ dims }, at) => axisIn(label, dims, settings.axes[at] ?? settings.axes[0] ?? 0));
    const [size, other] = inputs.map(({ dims }, at) => dims[axes[at] ?? 0]);
    if (
      settings.axes.length > 2 ||
      axes.includes(0) ||
      differ(size, other) ||
      inputs.some(({ dims }) => dims.length > 3)
    ) {
      const shapes = inputs.map(({ dims }) => show(dims)).join(" and ");
      throw call.error(
        `it needs vectors or matrices that agree on the axes ${show(settings.axes)}, but has ${shapes}.`,
      );
    }
    // Both become [batch, rows, summed].
    const [a, b] = inputs.map((x, at) => {
      const rows = x.dims.length === 2 ? ops.unsqueeze(label, x, 1) : ops.moveAxis(label, x, axes[at] ?? 0, -1);
      return settings.normalize ? unitLength(label, rows) : rows;
    }) as [Edge, Edge];
    const products = ops.matmul(label, a, ops.moveAxis(label, b, 1, -1));
    const vector = inputs.findIndex(({ dims }) => dims.length === 2);
    return vector < 0 ? products : ops.squeeze(label, products, vector + 1);
  });
}
