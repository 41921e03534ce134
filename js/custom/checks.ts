// Checks of what the author of an operator passes in and gives back.
import { checkDims, checkType } from "../tensor.js";
import { arrayOf, callback, isRecord, mismatch, optional, text } from "../util/check.js";
import type { CustomOp, TensorType } from "./types.js";

export function checkOp(value: unknown, name: string): CustomOp {
  if (!isRecord(value)) throw mismatch(name, "a CustomOp", value);
  const op = value as Record<keyof CustomOp, unknown>;
  for (const key of ["domain", "name"] as const) text(op[key], `${name}.${key}`);
  for (const key of ["outputs", "forward"] as const) callback()(op[key], `${name}.${key}`);
  optional(callback())(op.backward, `${name}.backward`);
  return op as CustomOp;
}

/** Checks what a shape rule gave. */
export function checkOutputTypes(value: unknown): TensorType[] {
  return arrayOf((item, name) => {
    const { type, dims } = (item ?? {}) as Partial<TensorType>;
    return { type: checkType(type, `${name}.type`), dims: checkDims(dims, `${name}.dims`) };
  })(value, "outputs()");
}
