// Tiny models with random weights, under the names that the demos download. They have the real ones' inputs and axes.
import { readFileSync } from "node:fs";
import type { HubFile } from "../../node/hub/stand-in.js";
import { buildModel, fixtureModel, node, randomFloats } from "../../node/support/index.js";

export const MINILM = "Xenova/all-MiniLM-L6-v2";
const RESNET = "Xenova/resnet-18";
export const SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct";

const numbered = (tokens: string[]) => Object.fromEntries([...new Set(tokens)].map((token, id) => [token, id]));

/** With the sizes that are fixed in `dims`. Its filters are 8 × 8. */
export function backbone(dims: (number | string)[] = ["batch_size", "num_channels", "height", "width"]): Uint8Array {
  return buildModel({
    inputs: { pixel_values: dims },
    outputs: { logits: [dims[0]!, 10] },
    initializers: { "conv.weight": randomFloats([32, 3, 8, 8], 1, 0.2), "classifier.weight": randomFloats([32, 10]) },
    nodes: [
      node("Conv", ["pixel_values", "conv.weight"], "filtered", { strides: [8, 8] }),
      node("Relu", ["filtered"], "active"),
      node("GlobalAveragePool", ["active"], "pooled"),
      node("Flatten", ["pooled"], "features"),
      node("MatMul", ["features", "classifier.weight"], "logits"),
    ],
  });
}

/** A bag of the words in the demos' samples. */
function encoder(): Record<string, HubFile> {
  const samples = ["text/sample.csv", "search/sample.txt"].map((name) => readFileSync(`demos/${name}`, "utf8"));
  const tokenizer = JSON.parse(readFileSync("tests/fixtures/data/bert.tokenizer", "utf8"));
  tokenizer.model.vocab = numbered([
    ...Object.keys(tokenizer.model.vocab),
    ...samples.join().toLowerCase().match(/\w+/g)!,
  ]);
  const tokens = { type: "int64" as const, dims: ["batch_size", "sequence_length"] };
  const model = buildModel({
    inputs: { input_ids: tokens, attention_mask: tokens, token_type_ids: tokens },
    outputs: { last_hidden_state: [...tokens.dims, 32] },
    initializers: {
      "words.weight": randomFloats([Object.keys(tokenizer.model.vocab).length, 32]),
      "dense.weight": randomFloats([32, 32], 2, 0.2),
    },
    nodes: [
      node("Gather", ["words.weight", "input_ids"], "embedded"),
      { ...node("MatMul", ["embedded", "dense.weight"], "mixed"), name: "/dense/MatMul" },
      node("Relu", ["mixed"], "active"),
      node("Add", ["embedded", "active"], "last_hidden_state"),
    ],
  });
  const settings = { "config.json": "{}", "tokenizer_config.json": '{"model_max_length": 512}' };
  return { ...settings, "tokenizer.json": JSON.stringify(tokenizer), "onnx/model.onnx": model };
}

/** A Llama of 37 tokens, which spells its texts. */
function decoder(): Record<string, HubFile> {
  const specials = ["<unk>", "<|im_start|>", "<|im_end|>"];
  const tokenizer = {
    added_tokens: specials.map((content, id) => ({ id, content, special: true })),
    normalizer: { type: "Lowercase" },
    pre_tokenizer: null,
    post_processor: null,
    decoder: { type: "Fuse" },
    model: {
      type: "BPE",
      unk_token: "<unk>",
      merges: [],
      vocab: numbered([...specials, ..."abcdefghijklmnopqrstuvwxyz .,?!-'\n".split("")]),
    },
  };
  const template =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
  return {
    "config.json": '{"eos_token_id": 2}',
    "tokenizer.json": JSON.stringify(tokenizer),
    "tokenizer_config.json": JSON.stringify({ chat_template: template }),
    "onnx/model_q4.onnx": fixtureModel("lora/llama-past"),
  };
}

export function smallHub() {
  return { [MINILM]: encoder(), [SMOLLM]: decoder(), [RESNET]: { "config.json": "{}", "onnx/model.onnx": backbone() } };
}
