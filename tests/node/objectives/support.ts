import { fixturePath, int64s } from "../support/index.js";

/** Its output has features for each token. */
export const BERT = fixturePath("objectives/bert.onnx");
export const LLAMA = fixturePath("lora/llama-past.onnx");
export const T5 = {
  encoder: fixturePath("objectives/t5/encoder_model.onnx"),
  decoder: fixturePath("objectives/t5/decoder_model_merged.onnx"),
};

/** Ids from 1 to `most`, which differ from row to row. */
export function tokens(rows: number, length: number, seed = 1, most = 13) {
  const ids = Array.from({ length: rows * length }, (_, at) => 1 + ((at * at + seed * (at + length)) % most));
  return { input_ids: int64s(ids, [rows, length]) };
}

/** Those tokens, as their own labels. */
export function answers(rows: number, length: number, seed = 1) {
  const { input_ids } = tokens(rows, length, seed);
  return { input_ids, labels: input_ids };
}
