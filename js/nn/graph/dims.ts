// Shapes as far as they are known while a graph is built.
import { sizeOf } from "../../tensor.js";
import { invalid } from "../../util/check.js";

/** An axis that varies is null, or "batch" if it is known to count the examples. */
export type Size = number | "batch" | null;
export type Dims = readonly Size[];

export const show = (dims: Dims): string => `[${dims.map(String).join(", ")}]`;

export const isFixed = (size: Size | undefined): size is number => typeof size === "number";

/** The number of elements, if no size varies. */
export function countOf(dims: Dims): number | null {
  return dims.every(isFixed) ? sizeOf(dims) : null;
}

export const differ = (a: Size | undefined, b: Size | undefined): boolean => isFixed(a) && isFixed(b) && a !== b;

/** Counts an axis from 0. One that is being added needs the `rank` of the result. */
export function axisIn(label: string, dims: Dims, axis: number, rank = dims.length): number {
  if (axis < -rank || axis >= rank) throw invalid(`${label}: the shape ${show(dims)} has no axis ${axis}.`);
  return axis < 0 ? axis + rank : axis;
}

export function axesIn(label: string, dims: Dims, axes: readonly number[]): number[] {
  const counted = axes.map((axis) => axisIn(label, dims, axis));
  if (new Set(counted).size < axes.length) throw invalid(`${label}: the axes ${show(axes)} name one axis twice.`);
  return counted;
}

/** NumPy's rule. */
export function broadcast(label: string, shapes: (Dims | undefined)[]): Dims | undefined {
  if (!shapes.every((dims) => dims !== undefined)) return undefined;
  const rank = Math.max(0, ...shapes.map((dims) => dims.length));
  return Array.from({ length: rank }, (_, axis) => {
    const sizes = shapes.map((dims) => dims[axis - rank + dims.length]).filter((size) => size !== undefined);
    const stretching = sizes.filter((size) => size !== 1);
    const fixed = stretching.find(isFixed);
    if (stretching.some((size) => differ(size, fixed))) {
      throw invalid(`${label}: the shapes ${shapes.map(show).join(" and ")} do not broadcast.`);
    }
    if (stretching.length === 0) return 1;
    return fixed ?? (stretching.includes("batch") ? "batch" : null);
  });
}

export function reduced(label: string, dims: Dims, axes: readonly number[], keepDims: boolean): Dims {
  const gone = axesIn(label, dims, axes);
  return dims.flatMap((size, axis) => (!gone.includes(axis) ? [size] : keepDims ? [1] : []));
}

export function multiplied(label: string, a: Dims, b: Dims): Dims {
  if (a.length === 0 || b.length === 0 || differ(a.at(-1), b.at(b.length > 1 ? -2 : -1))) {
    throw invalid(`${label}: the shapes ${show(a)} and ${show(b)} cannot be multiplied as matrices.`);
  }
  const outer = broadcast(label, [a.slice(0, -2), b.slice(0, -2)]) ?? [];
  return [...outer, ...a.slice(-2, -1), ...(b.length > 1 ? b.slice(-1) : [])];
}

export function concatenated(label: string, shapes: Dims[], axis: number): Dims {
  const [first = []] = shapes;
  const along = axisIn(label, first, axis);
  const columns = first.map((_, at) => shapes.map((dims) => dims[at] ?? null));
  const fits = (sizes: Size[], at: number): boolean =>
    at === along || !sizes.some((size) => differ(size, sizes.find(isFixed)));
  if (shapes.some((dims) => dims.length !== first.length) || !columns.every(fits)) {
    throw invalid(`${label}: the shapes ${shapes.map(show).join(" and ")} must agree on all axes but ${axis}.`);
  }
  return columns.map((sizes, at) => {
    if (at !== along) return sizes.find(isFixed) ?? sizes[0] ?? null;
    return sizes.every(isFixed) ? sizes.reduce((sum, size) => sum + size) : null;
  });
}

/** In `target`, as in ONNX, 0 keeps that axis's size and -1 takes what is left. */
export function reshaped(label: string, dims: Dims | undefined, target: readonly number[]): Dims {
  const free = target.indexOf(-1);
  if (free !== target.lastIndexOf(-1)) throw invalid(`${label}: only one size of ${show(target)} may be -1.`);
  const result = target.map((size, axis) => (size > 0 ? size : size === 0 ? (dims?.[axis] ?? null) : null));
  if (!dims) return result;
  const moved = dims.filter((_, axis) => target[axis] !== 0);
  const varying = moved.filter((size) => !isFixed(size));
  const left = (countOf(moved.filter(isFixed)) ?? 1) / (countOf(target.filter((size) => size > 0)) ?? 1);
  const fits = varying.length > 0 || (free < 0 ? left === 1 : Number.isInteger(left));
  if (!fits || target.lastIndexOf(0) >= dims.length) {
    throw invalid(`${label}: the shape ${show(dims)} cannot become ${show(target)}.`);
  }
  if (free < 0) return result;
  if (varying.length === 0) return result.with(free, left);
  return result.with(free, varying.length === 1 && left === 1 ? (varying[0] ?? null) : null);
}
