import { Tokenizer } from "@huggingface/tokenizers";
import { tensor, type Tensor } from "ontrain";
import { fromHub } from "./hub.js";

export async function loadTokenizer(model: string): Promise<Tokenizer> {
  const read = async (file: string): Promise<object> => (await fromHub(model, file)).json() as Promise<object>;
  return new Tokenizer(await read("tokenizer.json"), await read("tokenizer_config.json"));
}

/** Rows of different lengths as one int64 tensor, filled up on the right. */
export function padded(rows: readonly (readonly number[])[], filler = 0): Tensor {
  const length = rows.reduce((longest, row) => Math.max(longest, row.length), 0);
  const values = rows.flatMap((row) => Array.from({ length }, (_, index) => row[index] ?? filler));
  return tensor(values, [rows.length, length], "int64");
}

export function tokenFeeds(rows: readonly (readonly number[])[]): { input_ids: Tensor; attention_mask: Tensor } {
  return { input_ids: padded(rows), attention_mask: padded(rows.map((row) => row.map(() => 1))) };
}
