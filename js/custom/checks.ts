// Checks of what the author of an operator passes in and gives back.
import { checkDims, checkType } from "../tensor.js";
import { arrayOf, callback, classOf, mismatch, optional, text } from "../util/check.js";
import type { CustomOp, TensorType } from "./types.js";

/** Whether `value` is meant as an operator, rather than as a source. */
export function looksLikeOp(value: unknown): boolean {
  return classOf(value) === "Object";
}

export function checkOp(value: unknown, name: string): CustomOp {
  if (!looksLikeOp(value)) throw mismatch(name, "a CustomOp", value);
  const op = value as Record<keyof CustomOp, unknown>;
  for (const key of ["domain", "name"] as const) text(op[key], `${name}.${key}`);
  for (const key of ["outputs", "forward"] as const) callback()(op[key], `${name}.${key}`);
  optional(callback())(op.backward, `${name}.backward`);
  return value as CustomOp;
}

/** Checks what a shape rule gave. */
export function checkOutputTypes(value: unknown): TensorType[] {
  return arrayOf((item, name) => {
    const { type, dims } = (item ?? {}) as Partial<TensorType>;
    return { type: checkType(type, `${name}.type`), dims: checkDims(dims, `${name}.dims`) };
  })(value, "outputs()");
}
