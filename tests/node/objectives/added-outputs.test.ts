// Embeddings, the kinds of head, and the names of classes, in checkpoints, adapters and exports.
import { inspect, LoraAdapter, type SessionOptions } from "ontrain";
import { describe, expect, onTestFinished, test } from "vitest";

import { expectFailure, mlpData, open, openWarning } from "../api/support.js";
import { expectAllClose, expectClose, fixturePath, floats, int64s, runInOrt, toNumbers } from "../support/index.js";
import { sliceRows, without } from "../support/index.js";
import { BERT, tokens } from "./support.js";

const CLASSES = ["spam", 'a "quoted",\nname', "ελάφι 🦌", "7"];
const TEXTS = {
  ...tokens(2, 4),
  attention_mask: int64s([1, 1, 1, 1, 1, 1, 0, 0], [2, 4]),
};

describe.each<[string, Partial<SessionOptions>, string[]]>([
  ["an embedding", { embedding: { pool: "first", normalize: false } }, ["embedding"]],
  ["a span head", { head: { type: "span", hidden: [3] } }, ["start_logits", "end_logits"]],
  ["a deep head", { head: { classes: CLASSES, hidden: [5, 3], dropout: 0.5 } }, ["logits"]],
  ["both", { head: { classes: CLASSES }, embedding: {} }, ["logits", "embedding"]],
])("%s", (_, options, outputs) => {
  test("comes first, and is the same from a checkpoint, an adapter and an export", async () => {
    const plain = { model: BERT, loss: undefined };
    const session = await open({ ...plain, ...options, lora: {} });
    expect(session.outputNames().slice(0, outputs.length)).toEqual(outputs);
    const expected = await session.predict(TEXTS, { outputs });

    await using exported = await session.exportAdapter();
    const adapter = await LoraAdapter.create(await exported.toBytes());
    onTestFinished(() => adapter.release());
    const model = await session.exportModelForInferencing();
    for (const other of [
      await open({ ...plain, checkpointState: await session.checkpointState.toBytes() }, 2),
      await open({ ...plain, lora: adapter }, 2),
      await open({ ...plain, model }, 2),
    ]) {
      const found = await other.predict(TEXTS);
      await expectAllClose((name) => found[name], expected);
      expect(other.description.classes).toEqual(session.description.classes);
    }
    const lent = await (await open(plain)).predict(TEXTS, { adapter });
    await expectAllClose((name) => lent[name], expected);
    const inOrt = await runInOrt(model, TEXTS);
    await expectAllClose((name) => inOrt[name], expected);
  });
});

test("an embedding has length 1, ignores padding, and is there for the base model too", async () => {
  const session = await open({ model: BERT, embedding: {}, lora: {}, loss: "inBatchNegatives" });
  expect(session.description.embedding).toMatchObject({ pool: "mean" });
  expect(session.inputNames()).toEqual(["anchor", "positive", "negative"]);
  const { embedding } = await session.predict(TEXTS, { adapter: null });
  const second = sliceRows({ embedding: embedding as never }, 1, 2).embedding!;
  expectClose(Math.hypot(...toNumbers(second)), 1);
  const alone = await session.predict({ input_ids: int64s(toNumbers(TEXTS.input_ids).slice(4, 6), [1, 2]) });
  expectClose(alone.embedding, second);
});

test("a head's dropout is active in training alone", async () => {
  const data = mlpData(8);
  const session = await open({ head: { classes: 5, dropout: 0.5 } });
  const { loss } = await session.evalStep(data);
  expect((await session.trainStep(data)).loss).not.toBeCloseTo(loss, 3);
  expect((await (await open({ head: { classes: 5 } })).trainStep(data)).loss).toBe(loss);
});

describe("classify", () => {
  const feeds = without(mlpData(5), "labels");
  const ranked = (row: number[], names: string[]) =>
    row
      .map((score, index) => ({ label: names[index], score: expect.closeTo(score, 6), exact: score }))
      .sort((a, b) => b.exact - a.exact)
      .map(({ label, score }) => ({ label, score }));
  const rowsOf = (values: number[], width: number) =>
    Array.from({ length: values.length / width }, (_, row) => values.slice(row * width, (row + 1) * width));
  const softmax = (row: number[]) => row.map((x) => 1 / row.reduce((sum, y) => sum + Math.exp(y - x), 0));

  test("gives the softmax by name, best first, at any batch size", async () => {
    const session = await open({ head: { classes: CLASSES } });
    const expected = rowsOf(toNumbers((await session.predict(feeds)).logits!), 4).map((row) =>
      ranked(softmax(row), CLASSES),
    );
    expect(await session.classify(feeds)).toEqual(expected);
    expect(await session.classify(feeds, { batchSize: 2 })).toEqual(expected);
    await using adapter = await session.exportAdapter();
    expect(await (await open()).classify(feeds, { adapter })).toEqual(expected);
  });

  test("scores each label by itself after bceWithLogits, also from an export, a checkpoint and an adapter", async () => {
    const session = await open({ loss: "bceWithLogits", lora: {} });
    const expected = rowsOf(toNumbers((await session.predict(feeds)).logits!), 5).map((row) =>
      ranked(
        row.map((x) => 1 / (1 + Math.exp(-x))),
        ["0", "1", "2", "3", "4"],
      ),
    );
    expect(await session.classify(feeds)).toEqual(expected);
    const exported = await open({ model: await session.exportModelForInferencing(), loss: undefined });
    expect(await exported.classify(feeds)).toEqual(expected);
    const saved = await open({ checkpointState: await session.checkpointState.toBytes(), loss: undefined });
    expect(await saved.classify(feeds)).toEqual(expected);
    await using adapter = await LoraAdapter.create(await (await session.exportAdapter()).toBytes());
    expect(await (await open({ lora: adapter, loss: undefined })).classify(feeds)).toEqual(expected);
    expect(await (await open()).classify(feeds, { adapter })).toEqual(expected);
  });

  test("takes probabilities as they are", async () => {
    const model = fixturePath("training/models/softmax.onnx");
    const session = await open({ model, loss: undefined });
    const [{ name, dims }] = (await inspect(model)).inputs as [{ name: string; dims: number[] }];
    const given = {
      [name]: floats(
        Array.from({ length: dims[1]! }, (_, index) => index),
        [1, dims[1]!],
      ),
    };
    const [probabilities] = Object.values(await session.predict(given));
    const [classes] = await session.classify(given);
    expect(classes![0]!.score).toBe(Math.max(...toNumbers(probabilities!)));
  });

  test("reads the model's own classes beside an embedding", async () => {
    const expected = await (await open()).classify(feeds);
    expect(await (await open({ embedding: {}, loss: undefined })).classify(feeds)).toEqual(expected);
  });

  test("refuses scores for each position", async () => {
    const session = await open({ model: BERT, head: { classes: 3, pool: "none" } });
    await expectFailure(session.classify(TEXTS), "INVALID_ARGUMENT", /needs scores \[examples, classes\]/);
    const reader = await open({ model: BERT, head: { type: "span" }, loss: "span" });
    await expectFailure(reader.classify(TEXTS), "INVALID_ARGUMENT", /starts and ends of spans/);
  });
});

test("beside an embedding, a loss for classes scores the model's own, and mse scores the embedding", async () => {
  const data = mlpData(4);
  const session = await open({ embedding: {} });
  expect((await session.evalStep(data)).loss).toBe((await (await open()).evalStep(data)).loss);
  const { description } = await open({ embedding: {}, loss: ["distillation", "mse"] });
  expect(description.losses.map(({ output }) => output)).toEqual(["logits", "embedding"]);
});

test("a softmax over one class is a warning", async () => {
  const warningsWith = async (loss: SessionOptions["loss"]) =>
    (await openWarning({ head: { classes: 1 }, loss })).warnings;
  expect(await warningsWith("crossEntropy")).toEqual([expect.stringMatching(/one class.*always 0/)]);
  expect(await warningsWith("distillation")).toEqual([expect.stringMatching(/one class.*always 0/)]);
  expect(await warningsWith("bceWithLogits")).toEqual([]);
});

test("a saved head keeps its classes in their order, and may gain more", async () => {
  const checkpointState = await (await open({ head: { classes: ["a", "b"], hidden: [3] } })).checkpointState.toBytes();
  const reopen = (head: SessionOptions["head"]) => open({ head, checkpointState });
  expect((await reopen({ classes: 2 })).description.classes).toEqual(["a", "b"]);
  expect((await reopen({ classes: ["a", "b", "c"] })).description.classes).toEqual(["a", "b", "c"]);
  await expectFailure(reopen({ classes: ["b", "a"] }), "INVALID_CHECKPOINT", /classes\[0\] is "b".*with "a"/);
  await expectFailure(reopen({ classes: 3 }), "INVALID_CHECKPOINT", /list those and the new ones/);
  await expectFailure(reopen({ classes: 2, hidden: [] }), "INVALID_CHECKPOINT", /head.hidden is \[\]/);
});
