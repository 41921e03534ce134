// Guesses from a model's inputs and outputs how one would begin to train it.
import type { ModelReport, SessionOptions, ValueInfo } from "ontrain";

export interface Recipe {
  /** What the model seems to be, and what the options do with it. */
  summary: string;
  options: Pick<SessionOptions, "loss" | "head" | "lora">;
  /** The inputs that the library does not fill in by itself. */
  inputs: ValueInfo[];
  /** Where the labels' shape comes from: the first axis or all of the first input, or the first output. */
  labels: "rows" | "tokens" | "output";
}

const FILLED_IN = /^(attention_mask|token_type_ids|position_ids|use_cache_branch|past_key_values\..*)$/;

export function suggestRecipe(report: ModelReport): Recipe {
  const inputs = report.inputs.filter(({ name }) => !FILLED_IN.test(name));
  const { name = "", dims = [] } = report.outputs[0] ?? {};
  const readsTokens = inputs.length === 1 && inputs[0]?.name === "input_ids";
  const [width = 0] = dims.slice(-1);
  if (readsTokens && name === "logits" && dims.length === 3) {
    const options = { loss: "causalLm", ...(report.loraTargets.length > 0 && { lora: { rank: 8 } }) } as const;
    return { summary: "It looks like a language model, so this trains it on text.", options, inputs, labels: "tokens" };
  }
  if (dims.length === 2 && width !== 1) {
    const options = { loss: "crossEntropy" } as const;
    return {
      summary: "It looks like a classifier, so this trains it on class numbers.",
      options,
      inputs,
      labels: "rows",
    };
  }
  if (readsTokens && dims.length === 3) {
    const options = { loss: "crossEntropy", head: { classes: 2 } } as const;
    return { summary: "It looks like a text encoder, so this adds a classifier.", options, inputs, labels: "rows" };
  }
  return {
    summary: "This trains its first output towards targets of the same shape.",
    options: { loss: "mse" },
    inputs,
    labels: "output",
  };
}

/** A size to try for a dynamic axis. */
export function usualSize(name: string, axis: number, rank: number): number {
  if (axis === 0) return 8;
  if (/channel/i.test(name)) return 3;
  return rank === 4 ? 224 : 64;
}

export function starterCode(fileName: string, { options, inputs }: Recipe): string {
  const json = (value: unknown): string =>
    JSON.stringify(value, null, 1)
      .replaceAll(/\n */g, " ")
      .replaceAll(/"(\w+)":/g, "$1:");
  const feeds = inputs.map(({ name, type, dims }) => `  ${json(name)}: tensor(/* ${type} [${dims.join(", ")}] */),`);
  return [
    'import { tensor, TrainingSession } from "ontrain";',
    "",
    "const session = await TrainingSession.create({",
    ...Object.entries({ model: `/${fileName}`, ...options }).map(([key, value]) => `  ${key}: ${json(value)},`),
    "});",
    "const data = {",
    ...feeds,
    "  labels: tensor(/* your targets */),",
    "};",
    "await session.fit(data, { epochs: 3 });",
    "const tuned = await session.exportModelForInferencing();",
  ].join("\n");
}
