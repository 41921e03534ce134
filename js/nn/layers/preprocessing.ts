// The layers that bring data to a useful range, and learn nothing.
import { checkTensor, type Tensor } from "../../tensor.js";
import { type Check, finite, invalid, withDefault } from "../../util/check.js";
import { axesIn, countOf, differ, show } from "../graph/dims.js";
import * as ops from "../graph/ops.js";
import { type Axes, checkAxes } from "../values/value.js";
import { plus } from "./dense.js";
import { defineLayer, type Layer, type LayerOptions } from "./layer.js";

/** The settings of {@link normalization}. */
export interface NormalizationOptions extends LayerOptions {
  /** The data to measure: examples like the layer's input, along the first axis. */
  from: Tensor;
  /** The axes whose elements each get a mean and a deviation of their own. By default, the last. */
  axis?: Axes;
}

/** The settings of {@link rescaling}. */
export interface RescalingOptions extends LayerOptions {
  /** The factor, such as 1 / 255. */
  scale: number;
  /** Added afterwards. By default, 0. */
  offset?: number;
}

/** The mean and deviation over all axes but `kept`, in a shape that broadcasts against the data. */
function measure(
  { data, dims }: Tensor,
  kept: number[],
): { shape: number[]; mean: Float64Array; deviation: Float64Array } {
  const shape = dims.map((size, axis) => (kept.includes(axis) ? size : 1));
  const axes = kept.map((axis) => ({
    size: dims[axis] ?? 1,
    from: countOf(dims.slice(axis + 1)) ?? 1,
    to: countOf(shape.slice(axis + 1)) ?? 1,
  }));
  const average = (term: (value: number, feature: number) => number): Float64Array => {
    const sums = new Float64Array(countOf(shape) ?? 1);
    for (let index = 0; index < data.length; index++) {
      let feature = 0;
      for (const { size, from, to } of axes) feature += (Math.floor(index / from) % size) * to;
      sums[feature] = (sums[feature] ?? 0) + term(Number(data[index]), feature);
    }
    return sums.map((sum) => sum / (data.length / sums.length));
  };
  const mean = average((value) => value);
  const variance = average((value, feature) => (value - (mean[feature] ?? 0)) ** 2);
  // A feature that never varies is only shifted, as in scikit-learn. Otherwise its first change would be huge.
  return { shape, mean, deviation: variance.map((value) => Math.fround(Math.sqrt(value)) || 1) };
}

const checkSample: Check<Tensor> = (value, name) => {
  const sample = checkTensor(value, name);
  if (sample.data.length === 0) throw invalid(`${name} is empty.`);
  const at = sample.data.findIndex((element) => !Number.isFinite(Number(element)));
  if (at >= 0) throw invalid(`${name} must be finite, but its element ${at} is ${sample.data[at]}.`);
  return sample;
};

/** Subtracts a data set's mean and divides by its deviation. Both are stored in the model, as constants. */
export function normalization(options: NormalizationOptions): Layer {
  const checks = { from: checkSample, axis: withDefault(checkAxes, -1) };
  return defineLayer("normalization", options, checks, (call, { from, axis }) => {
    const x = call.shaped();
    const kept = axesIn(call.label, x.dims, axis);
    if (from.dims.length !== x.dims.length || kept.some((at) => differ(from.dims[at], x.dims[at]))) {
      throw call.error(`its data has the shape ${show(from.dims)}, which does not fit its input's, ${show(x.dims)}.`);
    }
    if (kept.includes(0)) throw call.error(`its axis is the batch's in ${show(x.dims)}. For one mean, give axis: [].`);
    const { shape, mean, deviation } = measure(from, kept);
    const stored = (name: string, values: Float64Array) =>
      call.weight(name, shape.slice(1), () => () => Float32Array.from(values), "constant");
    const centred = ops.map(call.label, "Sub", [x, stored("mean", mean)]);
    return ops.map(call.label, "Div", [centred, stored("deviation", deviation)]);
  });
}

/** x × `scale` + `offset`. */
export function rescaling(options: RescalingOptions): Layer {
  const checks = { scale: finite, offset: withDefault(finite, 0) };
  return defineLayer("rescaling", options, checks, (call, { scale, offset }) =>
    plus(
      call,
      ops.map(call.label, "Mul", [call.input, ops.scalar(scale)]),
      offset === 0 ? undefined : ops.scalar(offset),
    ),
  );
}
