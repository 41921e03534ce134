import { existsSync } from "node:fs";

import { tensor } from "ontrain";
import { describe, expect, test } from "vitest";

import { buildModel, expectClose, floats, int64s, node, sliceRows } from "../support/index.js";
import { expectFailure, mlpData, open, temporary } from "./support.js";

/** Its logits are its input, and the gradient of `shift` is theirs. */
const shifted = (dims: number[]) =>
  buildModel({
    inputs: { input: dims },
    outputs: { logits: dims },
    initializers: { shift: floats(new Float32Array(dims.reduce((a, b) => a * b)), dims) },
    nodes: [node("Add", ["input", "shift"], "logits")],
  });

describe("probabilities", () => {
  const input = floats([1, -2, 0.5, 3], [2, 2]);
  const model = { model: shifted([2, 2]), trainable: ["shift"] };
  const sigmoid = (x: number) => 1 / (1 + Math.exp(-x));

  test.each(["bceWithLogits", "crossEntropy"] as const)("outside 0 to 1 are refused by %s", async (loss) => {
    const session = await open({ ...model, loss });
    for (const labels of [tensor([0, 255, 0, 1], [2, 2], "uint8"), floats([-1, 1, 1, -1], [2, 2])]) {
      const message = /"labels" holds (255|-1).*from 0 to 1/;
      await expectFailure(session.step({ input, labels }), "INVALID_ARGUMENT", message);
      await expectFailure(session.evaluate({ input, labels }), "INVALID_ARGUMENT", message);
    }
    expect((await session.step({ input, labels: floats([1 + 2e-7, 0, 0, 1], [2, 2]) })).loss).toBeGreaterThan(0);
  });

  test("of -100 are left out of bceWithLogits, its gradient and its accuracy", async () => {
    const session = await open({ ...model, loss: "bceWithLogits" });
    const feeds = { input, labels: floats([1, -100, 0, 1], [2, 2]) };
    const loss = -(Math.log(sigmoid(1)) + Math.log(1 - sigmoid(0.5)) + Math.log(sigmoid(3))) / 3;
    expectClose((await session.trainStep(feeds)).loss, loss);
    const gradient = [sigmoid(1) - 1, 0, sigmoid(0.5), sigmoid(3) - 1].map((value) => value / 3);
    expectClose((await session.getGradient("shift")).data, gradient);
    expect(await session.evaluate(feeds)).toEqual({ loss: expect.closeTo(loss, 5), accuracy: 2 / 3 });
  });

  test.each([-1, 1])("of -100 in all classes of axis %i are ignored as that label is", async (axis) => {
    const options = {
      ...model,
      model: shifted([1, 2, 2]),
      loss: { type: "crossEntropy", axis, labelSmoothing: 0.1 } as const,
    };
    const [soft, hard] = [await open(options), await open(options)];
    const logits = { input: { ...input, dims: [1, 2, 2] } };
    const [whole, partial] =
      axis === 1
        ? [
            [-100, 0, -100, 1],
            [-100, -100, 0, 1],
          ]
        : [
            [-100, -100, 0, 1],
            [-100, 0, -100, 1],
          ];
    const [softFeeds, hardFeeds] = [floats(whole, [1, 2, 2]), int64s([-100, 1], [1, 2])].map((labels) => ({
      ...logits,
      labels,
    }));
    expectClose((await soft.trainStep(softFeeds!)).loss, (await hard.trainStep(hardFeeds!)).loss);
    expectClose(await soft.getGradient("shift"), await hard.getGradient("shift"));
    expect((await soft.evaluate(softFeeds!)).accuracy).toBe(1);
    await expectFailure(
      soft.step({ ...logits, labels: floats(partial, [1, 2, 2]) }),
      "INVALID_ARGUMENT",
      /only some classes/,
    );
  });
});

describe("ignored labels", () => {
  test("that fill a batch do not lower the epoch's loss", async () => {
    const session = await open({ optimizer: { type: "sgd", learningRate: 0 } });
    const data = { ...mlpData(4), labels: int64s([-100, -100, 1, 2]) };
    const [result] = await session.fit(data, { batchSize: 2, shuffle: false });
    expectClose(result!.loss, (await session.evalStep(sliceRows(data, 2, 4))).loss);
  });

  test("that fill an epoch are refused, and leave no run in the way of mended data", async () => {
    const [session, checkpoint] = [await open(), temporary()];
    const data = { ...mlpData(2), labels: int64s([-100, -100]) };
    await expectFailure(session.fit(data, { checkpoint }), "INVALID_ARGUMENT", /Epoch 0.*every target is ignored/);
    expect(existsSync(checkpoint)).toBe(false);

    const options = { epochs: 2, checkpoint };
    await expectFailure(
      session.fit((epoch) => [epoch ? data : mlpData(2)], options),
      "INVALID_ARGUMENT",
      /Epoch 1/,
    );
    expect(await (await open()).fit(() => [mlpData(2)], options)).toHaveLength(2);
  });
});
