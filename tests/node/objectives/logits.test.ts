// The losses of language models make the logits a chunk of rows at a time, whatever the model's last steps are.
import type { NestedFeeds, SessionOptions } from "ontrain";
import * as nn from "ontrain/nn";
import { describe, expect, test } from "vitest";

import { expectFailure, open, trainableNames } from "../api/support.js";
import {
  buildModel,
  expectAllClose,
  expectClose,
  floats,
  node,
  type NodeSpec,
  randomFloats,
} from "../support/index.js";
import { int64s, toNumbers } from "../support/index.js";
import { answers, tokens } from "./support.js";

/** So many that a chunk has 128 rows. */
const VOCABULARY = 65_536;
const FEATURES = 4;

const named = (name: string, spec: NodeSpec): NodeSpec => ({ ...spec, name });

/** An embedding, a linear layer and an output layer, behind which `ending` makes "logits" of "raw". */
function languageModel(input: string, ending: NodeSpec[]): Uint8Array {
  return buildModel({
    inputs: { [input]: { type: "int64", dims: ["batch", "sequence"] } },
    outputs: { logits: ["batch", "sequence", VOCABULARY] },
    initializers: {
      "embed.weight": randomFloats([16, FEATURES], 1),
      "mix.weight": randomFloats([FEATURES, FEATURES], 2),
      "lm_head.weight": randomFloats([FEATURES, VOCABULARY], 3),
      "lm_head.bias": randomFloats([VOCABULARY], 4),
    },
    nodes: [
      node("Gather", ["embed.weight", input], "embedded"),
      named("/mix/MatMul", node("MatMul", ["embedded", "mix.weight"], "mixed")),
      node("Tanh", ["mixed"], "hidden"),
      named("/lm_head/MatMul", node("MatMul", ["hidden", "lm_head.weight"], "raw")),
      ...ending,
    ],
  });
}

const PLAIN = [node("Identity", ["raw"], "logits")];
const BIAS_AND_CAP = [
  node("Add", ["raw", "lm_head.bias"], "biased"),
  node("Constant", [], "/Constant_output_0", { value: floats([2], []) }),
  node("Div", ["biased", "/Constant_output_0"], "small"),
  node("Tanh", ["small"], "bounded"),
  node("Mul", ["bounded", "/Constant_output_0"], "logits"),
];
const ON_OUTPUT = { targets: ["mix", "lm_head"], rank: 2 };

type Shapes = Record<string, number[] | Record<string, number[]>>;
const LOSSES: Record<string, { input: string; shapes: (dims: number[]) => Shapes }> = {
  causalLm: { input: "input_ids", shapes: (dims) => ({ input_ids: dims }) },
  seq2seq: { input: "decoder_input_ids", shapes: (dims) => ({ labels: dims }) },
  dpo: { input: "input_ids", shapes: (dims) => ({ chosen: { input_ids: dims }, rejected: { input_ids: dims } }) },
};

describe.each(Object.entries(LOSSES))("%s never holds 4 GiB of logits", (loss, { input, shapes }) => {
  const base = loss === "dpo" ? { lora: { targets: ["mix"] } } : {};
  test.each<[string, NodeSpec[], Partial<SessionOptions>]>([
    ["behind a product", PLAIN, base],
    ["behind a bias and a soft cap", BIAS_AND_CAP, base],
    ["with LoRA on the output layer", BIAS_AND_CAP, { lora: { ...ON_OUTPUT, dropout: 0.1 } }],
    ["with LoRA on that layer alone", PLAIN, { lora: { targets: ["lm_head"] } }],
  ])("%s", async (_, ending, options) => {
    const session = await open({ model: languageModel(input, ending), loss: loss as "dpo", ...options });
    const { activationBytes } = await session.estimateMemory(shapes([16, 1024]));
    // A chunk is 32 MiB, of which the steps may hold a few.
    expect(activationBytes).toBeLessThan(200 << 20);
  });
});

test("a step past 2 GiB of logits is the mean of its halves, whose logits are refused only when asked for", async () => {
  const session = await open({ model: languageModel("input_ids", PLAIN), loss: "causalLm" });
  const { input_ids } = tokens(2, 4200);
  const labels = toNumbers(input_ids).map((id, at) => (at % 30 === 0 ? id : -100));
  const feeds = { input_ids, labels: int64s(labels, [2, 4200]) };
  const { loss } = await session.evaluate(feeds, { batchSize: 1 });
  expectClose((await session.trainStep(feeds)).loss, loss);
  await expectFailure(session.predict(tokens(2, 4200)), "UNSUPPORTED", /lm_head.*past the limit/);
});

// An expression computes the whole logits, and is differentiated as any other graph is.
describe("several chunks give the gradients of whole logits", () => {
  const sumOfNext = (logits: nn.Value, labels: nn.Value) =>
    logits.slice(1, 0, -1).logSoftmax(-1).takeAlong(labels.slice(1, 1).unsqueeze(2), 2).sum([1, 2]);
  const LENGTH = 100;
  const WHOLE = {
    causalLm: nn.loss<"labels", "logits">((feeds, model) =>
      sumOfNext(model(feeds).logits, feeds.labels)
        .mean()
        .div(1 - LENGTH),
    ),
    dpo: nn.loss<"chosen" | "rejected", "logits">(({ chosen, rejected }, model) => {
      const ratio = (part: nn.Feed) =>
        sumOfNext(model(part).logits, part.labels!).sub(
          sumOfNext(model(part, { reference: true }).logits, part.labels!),
        );
      return ratio(rejected).sub(ratio(chosen)).mul(0.1).softplus().mean();
    }),
  };

  test.each<[keyof typeof WHOLE, Partial<SessionOptions>, NestedFeeds]>([
    ["causalLm", {}, answers(3, LENGTH)],
    ["causalLm", { lora: ON_OUTPUT }, answers(3, LENGTH)],
    ["dpo", { lora: ON_OUTPUT }, { chosen: answers(2, 70), rejected: answers(2, 66, 2) }],
  ])("%s with %j", async (loss, options, feeds) => {
    const model = languageModel("input_ids", BIAS_AND_CAP);
    const optimizer = { type: "adam", learningRate: 0.05 } as const;
    const chunked = await open({ model, ...options, optimizer, loss });
    const whole = await open({ model, ...options, loss: WHOLE[loss] });
    // So that LoRA's B is not zero.
    await chunked.step(feeds);
    await whole.fromBuffer(await chunked.toBuffer());
    expectClose((await chunked.trainStep(feeds)).loss, (await whole.trainStep(feeds)).loss, { relative: 1e-3 });
    const names = trainableNames(whole);
    expect(names.filter((name) => name.startsWith("lm_head"))).toHaveLength(2);
    const expected = await Promise.all(names.map(async (name) => [name, await whole.getGradient(name)] as const));
    await expectAllClose((name) => chunked.getGradient(name), Object.fromEntries(expected), { relative: 1e-3 });
  });
});
