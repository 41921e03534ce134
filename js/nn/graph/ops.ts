// Operations on edges, with their types and shapes. `label` names the method or layer, in nodes and in errors.
import { type DataType, tensor } from "../../tensor.js";
import { invalid } from "../../util/check.js";
import { axesIn, axisIn, broadcast, concatenated, countOf, differ, type Dims, isFixed } from "./dims.js";
import { multiplied, reduced, reshaped, show } from "./dims.js";
import { apply, constant, type Edge, type Node } from "./graph.js";
import { TYPE_CODES } from "./onnx.js";

export const scalar = (value: number, type: DataType = "float32"): Edge => constant(tensor([value], [], type));

export const ints = (values: readonly number[]): Edge => constant(tensor(values, [values.length], "int64"));

export const filled = (dims: number[], value: number): Edge =>
  constant(tensor(new Float32Array(countOf(dims) ?? 0).fill(value), dims));

/** Ones in a shape that is computed. */
export function ones(label: string, shape: Edge, dims: Dims | undefined): Edge {
  return apply(label, "ConstantOfShape", [shape], { type: "float32", dims }, { value: tensor([1]) });
}

export function shapeOf(label: string, x: Edge, start?: number, end?: number): Edge {
  return apply(label, "Shape", [x], { type: "int64", dims: [null] }, { start, end });
}

export function cast(x: Edge, type: DataType): Edge {
  return x.type === type ? x : apply("cast", "Cast", [x], { type, dims: x.dims }, { to: TYPE_CODES[type] });
}

export const float = (x: Edge): Edge => cast(x, "float32");

const dimsOf = (edges: Edge[]): (Dims | undefined)[] => edges.map(({ dims }) => dims);

/** An elementwise operator on floats. */
export function map(label: string, op: string, operands: Edge[], attributes?: Node["attributes"]): Edge {
  return apply(
    label,
    op,
    operands.map(float),
    { type: "float32", dims: broadcast(label, dimsOf(operands)) },
    attributes,
  );
}

/** An elementwise operator that gives booleans, on operands of this type. */
export function test(label: string, op: string, operands: Edge[], type: DataType): Edge {
  const inputs = operands.map((operand) => cast(operand, type));
  return apply(label, op, inputs, { type: "bool", dims: broadcast(label, dimsOf(operands)) });
}

export function where(label: string, condition: Edge, ifTrue: Edge, ifFalse: Edge): Edge {
  const inputs = [cast(condition, "bool"), float(ifTrue), float(ifFalse)];
  return apply(label, "Where", inputs, { type: "float32", dims: broadcast(label, dimsOf(inputs)) });
}

export function clamp(label: string, x: Edge, min: number | undefined, max: number | undefined): Edge {
  const bounds = [min, max].map((bound) => (bound === undefined ? undefined : scalar(bound)));
  return apply(label, "Clip", [float(x), ...bounds], { type: "float32", dims: x.dims });
}

export function silu(label: string, x: Edge): Edge {
  const input = float(x);
  return map(label, "Mul", [input, map(label, "Sigmoid", [input])]);
}

/** Softmax or LogSoftmax. */
export function softmax(label: string, op: string, x: Edge, axis: number): Edge {
  if (x.dims) axisIn(label, x.dims, axis);
  return map(label, op, [x], { axis });
}

/** Without `axes`, over all of them. */
export function reduce(
  label: string,
  op: string,
  x: Edge,
  axes: readonly number[] | undefined,
  keepDims = false,
): Edge {
  const ofAll = keepDims ? x.dims?.map(() => 1) : [];
  const dims = axes ? x.dims && reduced(label, x.dims, axes, keepDims) : ofAll;
  if (axes?.length === 0) return float(x);
  return apply(
    label,
    op,
    axes ? [float(x), ints(axes)] : [float(x)],
    { type: "float32", dims },
    { keepdims: keepDims },
  );
}

export function matmul(label: string, a: Edge, b: Edge): Edge {
  const dims = a.dims && b.dims && multiplied(label, a.dims, b.dims);
  return apply(label, "MatMul", [float(a), float(b)], { type: "float32", dims });
}

export function reshape(label: string, x: Edge, target: readonly number[]): Edge {
  return apply(label, "Reshape", [x, ints(target)], { type: x.type, dims: reshaped(label, x.dims, target) });
}

/** Without `order`, reverses the axes. */
export function transpose(label: string, x: Edge, order?: readonly number[]): Edge {
  if (!order) return apply(label, "Transpose", [x], { type: x.type, dims: x.dims?.toReversed() });
  const from = x.dims ?? order.map(() => null);
  if (from.length !== order.length) throw invalid(`${label}: ${show(order)} must list each axis of ${show(from)}.`);
  const perm = axesIn(label, from, order);
  if (x.dims && perm.every((axis, at) => axis === at)) return x;
  return apply(label, "Transpose", [x], { type: x.type, dims: perm.map((axis) => from[axis] ?? null) }, { perm });
}

/** For an edge whose shape is known. */
export function moveAxis(label: string, x: Edge, from: number, to: number): Edge {
  const dims = x.dims ?? [];
  const moved = axisIn(label, dims, from);
  return transpose(label, x, [...dims.keys()].toSpliced(moved, 1).toSpliced(axisIn(label, dims, to), 0, moved));
}

export function reverse(label: string, x: Edge, axis: number): Edge {
  const range = [-1, Number.MIN_SAFE_INTEGER, axis, -1].map((value) => ints([value]));
  return apply(label, "Slice", [x, ...range], x);
}

export function unsqueeze(label: string, x: Edge, axis: number): Edge {
  const dims = x.dims?.toSpliced(axisIn(label, x.dims, axis, x.dims.length + 1), 0, 1);
  return apply(label, "Unsqueeze", [x, ints([axis])], { type: x.type, dims });
}

export function squeeze(label: string, x: Edge, axis: number): Edge {
  const dims = x.dims && reduced(label, x.dims, [axis], false);
  if (x.dims && differ(x.dims.at(axis), 1))
    throw invalid(`${label}: axis ${axis} of ${show(x.dims)} is not of size 1.`);
  return apply(label, "Squeeze", [x, ints([axis])], { type: x.type, dims });
}

/** As an array's `slice`, along one axis. */
export function slice(label: string, x: Edge, axis: number, start: number, end = Number.MAX_SAFE_INTEGER): Edge {
  const size = x.dims?.[axisIn(label, x.dims, axis)];
  const place = (index: number, length: number): number =>
    index < 0 ? Math.max(index + length, 0) : Math.min(index, length);
  const left = isFixed(size) ? Math.max(place(end, size) - place(start, size), 0) : null;
  const inputs = [x, ints([start]), ints([end]), ints([axis])];
  return apply(label, "Slice", inputs, { type: x.type, dims: x.dims?.with(axis, left) });
}

export function gather(label: string, x: Edge, indices: Edge, axis: number): Edge {
  const dims = indices.dims && x.dims?.toSpliced(axisIn(label, x.dims, axis), 1, ...indices.dims);
  return apply(label, "Gather", [x, cast(indices, "int64")], { type: x.type, dims }, { axis });
}

export function takeAlong(label: string, x: Edge, indices: Edge, axis: number): Edge {
  if (x.dims) axisIn(label, x.dims, axis);
  if (x.dims && indices.dims && x.dims.length !== indices.dims.length) {
    throw invalid(`${label}: the indices, of shape ${show(indices.dims)}, need as many axes as ${show(x.dims)}.`);
  }
  return apply(label, "GatherElements", [x, cast(indices, "int64")], { type: x.type, dims: indices.dims }, { axis });
}

/** A comparison, since ONNX's OneHot would count a label of -100 from the end. */
export function oneHot(label: string, indices: Edge, depth: number): Edge {
  const limits = [0, depth, 1].map((value) => scalar(value, "int64"));
  const classes = apply(label, "Range", limits, { type: "int64", dims: [depth] });
  return float(test(label, "Equal", [unsqueeze(label, indices, -1), classes], "int64"));
}

export function concat(label: string, parts: Edge[], axis: number): Edge {
  const type = parts.every((part) => part.type === parts[0]?.type) ? (parts[0]?.type ?? "float32") : "float32";
  const shapes = dimsOf(parts);
  const dims = shapes.every((each) => each !== undefined) ? concatenated(label, shapes, axis) : undefined;
  const inputs = parts.map((part) => cast(part, type));
  return apply(label, "Concat", inputs, { type, dims }, { axis });
}
