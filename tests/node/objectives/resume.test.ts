// Each kind of objective trains on arrays in a worker, and resumes to the bits of an unbroken run.
import { configure, type FitOptions, type NestedFeeds, runtimeInfo, type SessionOptions, shutdown } from "ontrain";
import * as nn from "ontrain/nn";
import { afterAll, expect, test } from "vitest";

import { bitsOf, expectFailure, mlpData, open, temporary } from "../api/support.js";
import { fixturePath, floats, int64s, randomFloats } from "../support/index.js";
import { answers, BERT, T5, tokens } from "./support.js";

// In Node, a GPU cannot be sent to a worker.
const worker = process.env.ONTRAIN_TEST_BACKEND !== "webgpu";
if (worker) configure({ worker });
afterAll(shutdown);

const ROWS = 10;
const positions = (offset: number) => int64s(Array.from({ length: ROWS }, (_, row) => (row % 3) + offset));
const weights = floats(Array.from({ length: ROWS }, (_, row) => row % 3));
const lora = { rank: 2, dropout: 0.2 };
const search = { model: BERT, embedding: {}, lora };
const triplets = { anchor: tokens(ROWS, 3), positive: tokens(ROWS, 5, 2), negative: tokens(ROWS, 4, 3) };
const noisy = (scale: number) =>
  nn.loss<"input", "logits">(({ input }, model) => {
    const blurred = input.add(nn.op("RandomNormalLike", [input]).mul(scale));
    return model({ input: blurred })
      .logits.sub(model({ input }, { reference: true }).logits)
      .sub(1)
      .square()
      .mean();
  });

test.each<[string, Partial<SessionOptions>, NestedFeeds]>([
  ["inBatchNegatives", { ...search, loss: "inBatchNegatives" }, triplets],
  ["triplet", { ...search, loss: { type: "triplet", sampleWeight: "weights" } }, { ...triplets, weights }],
  [
    "cosine beside a classifier",
    {
      ...search,
      head: { classes: 3, hidden: [4], dropout: 0.2 },
      loss: ["crossEntropy", { type: "cosine", target: "alike" }],
    },
    {
      ...tokens(ROWS, 4),
      labels: positions(0),
      left: triplets.anchor,
      right: triplets.positive,
      alike: randomFloats([ROWS]),
    },
  ],
  [
    "dpo on 4-bit weights",
    { model: fixturePath("lora/llama-q4.onnx"), lora, loss: "dpo" },
    { chosen: answers(ROWS, 5, 1), rejected: answers(ROWS, 4, 2) },
  ],
  ["distillation", { loss: "distillation" }, { input: mlpData(ROWS).input!, teacher: randomFloats([ROWS, 5]) }],
  ["seq2seq", { model: T5, lora, loss: { type: "seq2seq", decoderStartToken: 0 } }, answers(ROWS, 4, 1)],
  [
    "span",
    { model: BERT, head: { type: "span" }, trainable: "none", loss: "span" },
    { ...tokens(ROWS, 6), start_positions: positions(0), end_positions: positions(2) },
  ],
  ["an expression with noise", { lora, loss: noisy(0.1) }, { input: mlpData(ROWS).input! }],
])("%s", async (_, given, data) => {
  const options = { ...given, optimizer: { type: "adamw", learningRate: 0.01, ema: 0.5 } } as const;
  const run: FitOptions = { epochs: 2, batchSize: 3, validation: 0.2, schedule: "cosine" };
  const unbroken = await open(options);
  const before = await bitsOf(unbroken);
  const history = await unbroken.fit(data, run);
  expect(await bitsOf(unbroken)).not.toBe(before);
  expect((await runtimeInfo()).worker).toBe(worker);

  const checkpoint = temporary();
  await (await open(options)).fit(data, { ...run, checkpoint, onStep: ({ step, stop }) => step === 4 && stop() });
  const resumed = await open(options, 2);
  const steps: number[] = [];
  expect(await resumed.fit(data, { ...run, checkpoint, onStep: ({ step }) => steps.push(step) })).toEqual(history);
  expect(steps).toEqual([5, 6]);
  expect(await bitsOf(resumed)).toBe(await bitsOf(unbroken));
});

test("a run does not resume with another expression", async () => {
  const [data, checkpoint] = [{ input: mlpData(4).input! }, temporary()];
  await (await open({ loss: noisy(0.1) })).fit(data, { checkpoint });
  const other = await open({ loss: noisy(0.2) });
  // Saved runs hold this hash. If tracing ever writes another graph for the same function, they stop resuming.
  const message = "another loss (expression graph=2132658300381145535, now";
  await expectFailure(other.fit(data, { epochs: 2, checkpoint }), "INVALID_ARGUMENT", message);
});
