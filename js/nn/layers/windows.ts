// What convolutions and pooling share: Keras's windows over channels-last data, as ONNX's over channels-first.
import { arrayOf, type Check, integerFrom, mismatch } from "../../util/check.js";
import { type Dims, isFixed, show, type Size } from "../graph/dims.js";
import { apply, type Edge, type Node } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import type { Call, Shaped } from "./layer.js";

/** One number for all spatial axes, or one for each. */
export type Sizes = number | readonly number[];

/** @internal */
export type Rank = 1 | 2;

/** @internal */
export interface Window {
  kernel: number[];
  strides: number[];
  dilations?: number[];
  padding: "valid" | "same" | "causal";
}

/**
 * Where a window goes: the operator's attributes, and the result's spatial sizes.
 * @internal
 */
export interface Placement {
  attributes: Node["attributes"];
  sizes: Dims;
}

/** @internal */
export function sizes(rank: number, least = 1): Check<number[]> {
  const check = integerFrom(least);
  return (value, name) => {
    if (!Array.isArray(value)) return Array<number>(rank).fill(check(value, name));
    if (value.length !== rank) throw mismatch(name, `a number, or an array of ${rank}`, value);
    return arrayOf(check)(value, name);
  };
}

/** @internal */
export function spatialInput(call: Call, rank: Rank): Shaped {
  return call.shaped(rank === 1 ? ["steps", "channels"] : ["height", "width", "channels"]);
}

/** @internal */
export function place(call: Call, x: Shaped, { kernel, strides, dilations, padding }: Window): Placement {
  const axes = kernel.map((length, axis) => {
    const [size, stride = 1] = [x.dims[axis + 1], strides[axis]];
    const span = (length - 1) * (dilations?.[axis] ?? 1) + 1;
    const needed = padding === "valid" ? span : 1;
    if (isFixed(size) && size < needed) {
      throw call.error(`its window of ${span} does not fit axis ${axis + 1} of ${show(x.dims)}. Try padding: "same".`);
    }
    const steps = isFixed(size) ? Math.floor((size - needed) / stride) + 1 : null;
    if (padding !== "same") return { steps, before: padding === "causal" ? span - 1 : 0, after: 0 };
    const total = Math.max(span - (isFixed(size) ? size % stride || stride : 1), 0);
    const varies = !isFixed(size) && stride > 1 && span > 1;
    return { steps, before: Math.floor(total / 2), after: Math.ceil(total / 2), varies };
  });
  // ONNX Runtime refuses auto_pad with dilations, so it is only for padding that depends on the size.
  const pads = axes.some(({ varies }) => varies)
    ? { auto_pad: "SAME_UPPER" }
    : { pads: [...axes.map(({ before }) => before), ...axes.map(({ after }) => after)] };
  return { attributes: { kernel_shape: kernel, strides, dilations, ...pads }, sizes: axes.map(({ steps }) => steps) };
}

/**
 * The result has `stride` times the size, plus what a "valid" kernel overhangs.
 * @internal
 */
export function placeTransposed(x: Shaped, { kernel, strides, padding }: Window): Placement {
  const overhangs = kernel.map((length, axis) => length - (strides[axis] ?? 1));
  const cut = overhangs.map((overhang) => (padding === "same" ? Math.max(overhang, 0) : 0));
  const attributes = {
    kernel_shape: kernel,
    strides,
    pads: [...cut.map((total) => Math.floor(total / 2)), ...cut.map((total) => Math.ceil(total / 2))],
    output_padding: overhangs.map((overhang) => Math.max(-overhang, 0)),
  };
  const sizes = overhangs.map((overhang, axis) => {
    const size = x.dims[axis + 1];
    return isFixed(size) ? size * (strides[axis] ?? 1) + (padding === "same" ? 0 : Math.max(overhang, 0)) : null;
  });
  return { attributes, sizes };
}

/**
 * Applies an operator of channels-first data. The transposes are free in the core, and ONNX Runtime removes them.
 * @internal
 */
export function slide(
  call: Call,
  op: string,
  [x, ...weights]: [Edge, ...(Edge | undefined)[]],
  { attributes, sizes }: Placement,
  channels: Size,
): Shaped {
  const inputs = [ops.moveAxis(call.label, ops.float(x), -1, 1), ...weights];
  const dims = [x.dims?.[0] ?? null, channels, ...sizes];
  return ops.moveAxis(
    call.label,
    apply(call.label, op, inputs, { type: "float32", dims }, attributes),
    1,
    -1,
  ) as Shaped;
}
