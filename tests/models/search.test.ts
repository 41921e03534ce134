// all-MiniLM-L6-v2 learns to find how a quotation goes on, from the batches that sentence-transformers had.
import { join } from "node:path";
import { TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { expectClose, named, type Tensors } from "../node/support/index.js";
import { percent, preparedModel, preparedReference } from "./support.js";

interface Reference {
  learningRate: number;
  losses: number[];
  before: number;
  after: number;
}

async function embed(session: TrainingSession, pairs: Tensors, part: string): Promise<Float32Array[]> {
  const feeds = Object.fromEntries(["input_ids", "attention_mask"].map((key) => [key, named(pairs, `${part}.${key}`)]));
  const { data, dims } = named(await session.predict(feeds, { outputs: ["embedding"], batchSize: 50 }), "embedding");
  const [rows = 0, width = 0] = dims;
  return Array.from({ length: rows }, (_, row) => (data as Float32Array).subarray(row * width, (row + 1) * width));
}

/** The share of anchors that are closer to their own positive than to any other. */
async function recall(session: TrainingSession, pairs: Tensors): Promise<number> {
  const [anchors, positives] = [await embed(session, pairs, "anchor"), await embed(session, pairs, "positive")];
  const found = anchors.filter((anchor, row) => {
    const scores = positives.map((positive) => anchor.reduce((sum, value, i) => sum + value * Number(positive[i]), 0));
    return scores.indexOf(Math.max(...scores)) === row;
  });
  return found.length / anchors.length;
}

test("inBatchNegatives raises recall@1 to within 2 points of sentence-transformers", async ({ annotate }) => {
  const { info, group, batches } = await preparedReference<Reference>("search");
  await using session = await TrainingSession.create({
    model: join(await preparedModel("minilm"), "model.onnx"),
    embedding: { pool: "mean" },
    loss: "inBatchNegatives",
    optimizer: { type: "adamw", learningRate: info.learningRate },
  });
  const before = await recall(session, group("heldOut"));
  const losses: number[] = [];
  await session.fit(batches("train", info.losses.length), { onStep: ({ loss }) => losses.push(loss) });
  const after = await recall(session, group("heldOut"));
  await annotate(
    `held-out recall@1 goes from ${percent(before)} to ${percent(after)}, ` +
      `in sentence-transformers from ${percent(info.before)} to ${percent(info.after)}`,
  );

  expectClose(losses.slice(0, 3), info.losses.slice(0, 3), { relative: 1e-3, label: "first losses" });
  expect(after - before).toBeGreaterThan(0.03);
  expectClose(after, info.after, { relative: 0, absolute: 0.02, label: "recall@1" });
});
