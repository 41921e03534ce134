// Guesses from a model's inputs and outputs how one would begin to train it.
import type { DataType, ModelReport, SessionOptions } from "ontrain";
import { literal } from "../shared/usage.js";

export const TASKS = {
  classifier: "A classifier, on class numbers",
  language: "A language model, on text",
  encoder: "An encoder, with a new classifier",
  regression: "A regression, on targets shaped as its output",
};

export type Task = keyof typeof TASKS;
export type Options = Pick<SessionOptions, "loss" | "head" | "lora">;
/** The type and shape of each feed. */
export type FeedShapes = Record<string, [type: DataType, dims: number[]]>;

export function guessTask({ inputs, outputs, tensors }: ModelReport): Task {
  const { name = "", dims = [] } = outputs.find(({ type }) => type === "float32") ?? {};
  const width = dims.at(-1);
  if (dims.length === 2) return width === 1 ? "regression" : "classifier";
  if (dims.length !== 3 || !inputs.some((input) => input.name === "input_ids")) return "regression";
  if (name !== "logits") return "encoder";
  // A tagger has logits for each token too, but not one for each row of its vocabulary.
  const isVocabulary = tensors.some(
    (table) => table.dims.length === 2 && table.dims[0] === width && /embed|wte/.test(table.name),
  );
  const hasCache = inputs.some((input) => input.name.startsWith("past"));
  const hasDecoder = inputs.some((input) => input.name === "decoder_input_ids");
  return (isVocabulary || hasCache) && !hasDecoder ? "language" : "classifier";
}

export function optionsFor(task: Task, { tensors, loraTargets }: ModelReport): Options {
  const needsLora = task === "language" || tensors.some(({ role }) => role === "quantized");
  return {
    loss: ({ language: "causalLm", regression: "mse", classifier: "crossEntropy", encoder: "crossEntropy" } as const)[
      task
    ],
    ...(task === "encoder" && { head: { classes: 2 } }),
    ...(needsLora && loraTargets.length > 0 && { lora: { rank: 8 } }),
  };
}

export function starterCode(fileName: string, options: Options, feeds: FeedShapes): string {
  const lines = Object.entries(feeds).map(
    ([name, [type, dims]]) => `  ${literal(name)}: madeUp("${type}", ${literal(dims)}),`,
  );
  return `import { tensor, TrainingSession } from "ontrain";

const session = await TrainingSession.create(${literal({ model: encodeURIComponent(fileName), ...options })});

// Put your own examples in the place of these.
function madeUp(type, dims) {
  const length = dims.reduce((a, b) => a * b, 1);
  return tensor(Array.from({ length }, () => (type === "float32" ? Math.random() : 0)), dims, type);
}
const data = {
${lines.join("\n")}
};
await session.fit(data, { epochs: 3, onEpoch: ({ loss }) => console.log(loss) });
export const tuned = await session.exportModelForInferencing(${options.lora ? 'undefined, { lora: "keep" }' : ""});`;
}
