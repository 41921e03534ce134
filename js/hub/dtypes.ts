import { oneOf, withDefault } from "../util/check.js";

/** The precisions that transformers.js knows. Only their type is exported. */
const DTYPES = ["fp32", "fp16", "q8", "int8", "uint8", "q4", "q4f16", "bnb4", "q2", "q2f16", "q1", "q1f16"] as const;

/**
 * The precision of a model's file, as transformers.js calls it. `"q8"` is `onnx/model_quantized.onnx`,
 * `"q4"` is `onnx/model_q4.onnx`, and so on.
 */
export type Dtype = (typeof DTYPES)[number];

export const checkDtype = withDefault(oneOf(...DTYPES), "fp32");

/** Where a repository has a model, such as "encoder_model", in this precision. */
export function modelPath(stem: string, dtype: Dtype): string {
  const suffix = dtype === "fp32" ? "" : `_${dtype === "q8" ? "quantized" : dtype}`;
  return `onnx/${stem}${suffix}.onnx`;
}
