// What an objective cannot do is refused, with its cause, and leaves the session as it was.
import type { Loss, NestedFeeds, SessionOptions } from "ontrain";
import * as nn from "ontrain/nn";
import { describe, expect, test } from "vitest";

import { bitsOf, expectFailure, mlpData, open, openWarning } from "../api/support.js";
import { fixturePath, floats, int64s, randomFloats } from "../support/index.js";
import { answers, BERT, LLAMA, T5, tokens } from "./support.js";

const { input, labels } = mlpData(4);
const search = { model: BERT, embedding: {}, loss: "inBatchNegatives" } as const;
const dpo = { model: LLAMA, lora: {}, loss: "dpo" } as const;
const expression = (compute: Parameters<typeof nn.loss<"input" | "y", "logits" | "scores">>[0]) => ({
  loss: nn.loss(compute),
});

describe("when the session is created", () => {
  test.each<[string, Partial<SessionOptions>, RegExp]>([
    ["dpo without LoRA", { model: LLAMA, loss: "dpo" }, /dpo needs `lora`/],
    ["seq2seq on a decoder", { model: LLAMA, loss: "seq2seq" }, /model: \{ encoder, decoder \}/],
    ["span without its outputs", { model: BERT, loss: "span" }, /"start_logits".*type: "span"/],
    ["a span head on vectors", { head: { type: "span" }, loss: "span" }, /each position of a sequence/],
    ["a span head that pools", { model: BERT, head: { type: "span", pool: "mean" } as never }, /takes no pool/],
    ["a class twice", { head: { classes: ["a", "b", "a"] } }, /the name "a" twice/],
    ["no class", { head: { classes: [] } }, /options.head.classes must be/],
    ["an empty hidden layer", { head: { classes: 2, hidden: [4, 0] } }, /head.hidden must be/],
    ["a head's dropout of 1", { head: { classes: 2, dropout: 1 } }, /head.dropout must be/],
    ["an embedding of nothing", { embedding: { from: "nothing" } }, /embedding.from names "nothing"/],
    ["weights of coupled examples", { loss: { type: "inBatchNegatives", sampleWeight: "w" } as Loss }, /sampleWeight/],
    ["a function as the loss", { loss: (() => 0) as never }, /Make a loss of it with nn.loss/],
    ["a negative posWeight", { loss: { type: "bceWithLogits", posWeight: -1 } }, /posWeight must be/],
    ["a temperature of 0", { loss: ["mse", { type: "distillation", temperature: 0 }] }, /loss\[1\].temperature/],
    ["an output that is not there", expression((feeds, model) => model(feeds).scores.mean()), /names "scores"/],
    [
      "negatives in a batch of one",
      { ...search, model: fixturePath("fixed-batch/vit.dynamo.onnx") },
      /batch size is fixed at 1/,
    ],
  ])("%s", (_, options, message) => expectFailure(open(options), "INVALID_ARGUMENT", message));

  test("an operator that an expression cannot run", async () => {
    const options = expression((feeds, model) => nn.op("Frobnicate", [model(feeds).logits]).mean());
    await expectFailure(open(options), "UNSUPPORTED", /loss expression cannot run Frobnicate/);
  });

  test("a graph that is none", async () => {
    const loss = { type: "expression", graph: Uint8Array.of(1, 2, 3) } as const;
    await expectFailure(open({ loss }), "INVALID_MODEL");
  });

  test("an encoder and a decoder in each other's place", async () => {
    const model = { encoder: T5.decoder, decoder: T5.encoder };
    await expectFailure(open({ model, loss: "seq2seq" }), "INVALID_MODEL", /`decoder` must take/);
  });
});

describe("at a step", () => {
  const pair = { anchor: tokens(3, 4), positive: tokens(3, 6) };
  const weighted = { loss: { type: "crossEntropy", sampleWeight: "w" } } as const;
  test.each<[string, Partial<SessionOptions>, NestedFeeds, RegExp]>([
    [
      "flat feeds",
      search,
      tokens(3, 4),
      /no use for the feed "input_ids".*"negative", each an object with the model's inputs\.$/,
    ],
    ["a missing part", search, { anchor: pair.anchor }, /lack "positive"/],
    ["a misspelt part", search, { ...pair, negatives: pair.anchor }, /"negatives.input_ids"/],
    ["a misspelt input", search, { ...pair, positive: { ids: labels! } }, /In "positive": .* no input "ids"/],
    ["a feed twice", search, { ...pair, "anchor.input_ids": labels! }, /"anchor.input_ids" twice/],
    ["unequal parts", search, { ...pair, positive: tokens(2, 4) }, /"anchor" and "positive".*\[3, \d+\] and \[2,/],
    ["a triplet without a negative", { ...search, loss: "triplet" }, pair, /lack "negative"/],
    ["no pooling", { model: BERT, loss: "inBatchNegatives" }, pair, /`embedding: \{\}`/],
    ["answers without labels", dpo, { chosen: answers(2, 5), rejected: tokens(2, 5) }, /lack "rejected.labels"/],
    [
      "an answer with no token",
      dpo,
      { chosen: answers(1, 5), rejected: { ...tokens(1, 2), labels: int64s([-100, -100], [1, 2]) } },
      /"rejected.labels" has no token that counts/,
    ],
    ["unequal answers", dpo, { chosen: answers(2, 5), rejected: answers(1, 5) }, /have 2 and 1/],
    ["no start token", { model: T5, loss: "seq2seq" }, answers(2, 5), /decoder_start_token_id/],
    ["another teacher", { loss: "distillation" }, { input: input!, teacher: randomFloats([4, 6]) }, /"teacher"/],
    ["no weights", weighted, { input: input!, labels: labels! }, /lack "w"/],
    ["too few weights", weighted, { input: input!, labels: labels!, w: floats([1, 2]) }, /"w" has the shape \[2\]/],
    ["a negative weight", weighted, { input: input!, labels: labels!, w: floats([1, 1, -1, 1]) }, /sample weight/],
    ["a weight of NaN", weighted, { input: input!, labels: labels!, w: floats([1, 1, NaN, 1]) }, /sample weight/],
    [
      "an expression's shapes",
      expression(({ input, y }, model) => model({ input }).logits.sub(y).mean()),
      { input: input!, y: randomFloats([4, 3]) },
      /In the loss expression, Sub node "sub.*\[4, 5\].*\[4, 3\]/,
    ],
    [
      "an expression that is no scalar",
      expression((feeds, model) => model(feeds).logits.square()),
      { input: input! },
      /from "square.*\[4, 5\], but must be one float/,
    ],
    [
      "an expression with no path to a weight",
      expression((feeds, model) => model(feeds).logits.detach().mean()),
      { input: input! },
      /No gradient reaches a trainable parameter from the loss expression/,
    ],
    [
      "an expression's missing feed",
      expression(({ input, y }, model) => model({ input }).logits.mul(y).mean()),
      { input: input! },
      /lack "y"/,
    ],
    [
      "an expression's wrong input",
      expression(({ y }, model) => model({ input: y }).logits.mean()),
      { y: int64s([1, 2], [1, 2]) },
      /"input" has the shape \[1, 2\]/,
    ],
  ])("%s", async (_, options, feeds, message) => {
    const session = await open(options);
    const before = await bitsOf(session);
    await expectFailure(session.step(feeds), "INVALID_ARGUMENT", message);
    expect(await bitsOf(session)).toBe(before);
  });
});

test("generate needs the encoder's feeds, for one sequence", async () => {
  const session = await open({ model: T5, loss: undefined });
  const generate = (feeds = {}) => session.generate([0], { maxNewTokens: 2, feeds });
  await expectFailure(generate(), "INVALID_ARGUMENT", /lack the input "input_ids"/);
  await expectFailure(generate(tokens(2, 4)), "INVALID_ARGUMENT", /one sequence at a time/);
  const own = { ...tokens(1, 4), decoder_input_ids: tokens(1, 1).input_ids };
  await expectFailure(generate(own), "INVALID_ARGUMENT", /makes the input "decoder_input_ids" itself/);
});

test("options that bring no negatives warn of that", async () => {
  const { session, warnings } = await openWarning(search);
  const data = { anchor: tokens(4, 4), positive: tokens(4, 6) };
  await session.fit(data, { batchSize: 2 });
  expect(warnings).toEqual([]);
  await session.fit(data, { batchSize: 2, accumulate: 2 });
  expect(warnings).toEqual([expect.stringMatching(/accumulate does not enlarge that batch/)]);
  await session.fit(data, { batchSize: 1 });
  expect(warnings[1]).toMatch(/a batchSize of 1 leaves it none/);
});

test("a reference that moves is a warning, also after setTrainable", async () => {
  const moving = [expect.stringMatching(/reference is the model without any LoRA/)];
  const { session, warnings } = await openWarning(dpo);
  expect(warnings).toEqual([]);
  await session.setTrainable("all");
  expect(warnings).toEqual(moving);
  expect((await openWarning({ ...dpo, trainable: ["norm"] })).warnings).toEqual(moving);
  const anchored = expression((feeds, model) =>
    model(feeds)
      .logits.sub(model(feeds, { reference: true }).logits)
      .square()
      .mean(),
  );
  expect((await openWarning(anchored)).warnings).toEqual(moving);
  expect((await openWarning({ ...anchored, lora: {} })).warnings).toEqual([]);
});
