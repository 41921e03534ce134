// The model that two demos tune.
import type { Tokenizer } from "@huggingface/tokenizers";

export const MINILM = "Xenova/all-MiniLM-L6-v2";
/** As sentence-transformers runs it. */
export const MAX_TOKENS = 256;
export const CUT = `the model reads only the first ${MAX_TOKENS} tokens, or about 200 words`;

export function countCut(tokenizer: Tokenizer, texts: readonly string[]): number {
  // A token has at least one character.
  return texts.filter((text) => text.length + 2 > MAX_TOKENS && tokenizer.encode(text).ids.length > MAX_TOKENS).length;
}

/** Defines `run(text)`, which gives the outputs of a tuned copy. */
export function minilmCode(fileName: string): string {
  return `import { Tokenizer } from "@huggingface/tokenizers";
import * as ort from "onnxruntime-web";

const file = async (name) => (await fetch("https://huggingface.co/${MINILM}/resolve/main/" + name)).json();
const tokenizer = new Tokenizer(await file("tokenizer.json"), await file("tokenizer_config.json"));
const session = await ort.InferenceSession.create("${fileName}");

function run(text) {
  const { ids } = tokenizer.encode(text);
  ids.splice(${MAX_TOKENS - 1}, ids.length - ${MAX_TOKENS}); // the model reads ${MAX_TOKENS} tokens
  const row = (value) => new ort.Tensor("int64", ids.map(value), [1, ids.length]);
  return session.run({ input_ids: row((id) => id), attention_mask: row(() => 1), token_type_ids: row(() => 0) });
}`;
}
