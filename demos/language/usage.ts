import { MAX_TOKENS, MODEL } from "./chat.js";

export const ADAPTER_USAGE = {
  title: "Use it with the model from the hub, in transformers.js",
  code: `
import { env, pipeline } from "@huggingface/transformers";
import { LoraAdapter, TrainingSession } from "ontrain";
import { pretrained, useInTransformers } from "ontrain/hub";

const base = await pretrained("${MODEL}", { dtype: "q4" });
const lora = await LoraAdapter.create("answers.onnx_adapter");
await useInTransformers(env, await TrainingSession.create({ model: base.model, lora }), { base, as: "me/answers" });
const chat = await pipeline("text-generation", "me/answers");

export async function ask(content) {
  const [{ generated_text }] = await chat([{ role: "user", content }], { max_new_tokens: ${MAX_TOKENS} });
  return generated_text.at(-1).content;
}`,
};

export const MODEL_USAGE = {
  title: "Or use it with this model, which takes any such adapter, in onnxruntime-web",
  code: `
import { AutoTokenizer } from "@huggingface/transformers";
import * as ort from "onnxruntime-web";

const tokenizer = await AutoTokenizer.from_pretrained("${MODEL}");
const session = await ort.InferenceSession.create("smollm2.onnx");
const activeLoraAdapters = [await ort.LoraAdapter.create("answers.onnx_adapter")];
const row = (values) => new ort.Tensor("int64", values, [1, values.length]);
const past = session.inputNames.filter((name) => name.startsWith("past"));
const noPast = Object.fromEntries(past.map((name) => [name, new ort.Tensor("float32", [], [1, 3, 0, 64])]));

// The simplest loop: it reads the whole text again for each token.
export async function ask(content) {
  const ids = tokenizer.encode(tokenizer.apply_chat_template([{ role: "user", content }], { add_generation_prompt: true, tokenize: false }));
  const start = ids.length;
  while (ids.at(-1) !== tokenizer.eos_token_id && ids.length < ${MAX_TOKENS}) {
    const feeds = { input_ids: row(ids), attention_mask: row(ids.map(() => 1)), position_ids: row([...ids.keys()]), ...noPast };
    const { logits } = await session.run(feeds, ["logits"], { activeLoraAdapters });
    const scores = logits.data.subarray(-logits.dims[2]);
    ids.push(scores.indexOf(scores.reduce((a, b) => Math.max(a, b))));
  }
  return tokenizer.decode(ids.slice(start), { skip_special_tokens: true });
}`,
};
