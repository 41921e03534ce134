import { type Feeds, type StepEvent, tensor } from "ontrain";
import { describe, expect, test } from "vitest";

import { buildModel, expectClose, floats, int64s, node, randomFloats, sliceRows, without } from "../support/index.js";
import { bitsOf, CNN, cnnData, expectFailure, fitUntil, mlpData, open, stepsOfFit, temporary } from "./support.js";

const sgd = { type: "sgd", learningRate: 0.1 } as const;

/** A batch's loss is the mean of its inputs, whatever the weight. So losses show which rows a step had. */
const ROW_PROBE = buildModel({
  inputs: { x: ["n", 1] },
  outputs: { y: ["n", 1] },
  initializers: { w: floats([0, 0], [1, 2]), zero: floats([0], []) },
  nodes: [
    node("ReduceMean", ["w"], "mean"),
    node("Mul", ["mean", "zero"], "nothing"),
    node("Add", ["x", "nothing"], "y"),
  ],
});

async function lossesOfProbe(rows: number, options: object, seed = 1): Promise<number[]> {
  const session = await open({ model: ROW_PROBE, loss: { type: "output", output: "y" } }, seed);
  const losses: number[] = [];
  await session.fit(
    { x: floats([...Array(rows).keys()], [rows, 1]) },
    { ...options, onStep: (e) => losses.push(e.loss) },
  );
  return losses;
}

test("fit learns, and reports its progress", async () => {
  const session = await open({ optimizer: { type: "adam", learningRate: 0.02 } });
  const [events, epochs] = [[] as StepEvent[], [] as unknown[]];
  const validation = mlpData(200, 2);
  const history = await session.fit(mlpData(1000), {
    epochs: 5,
    validation,
    onStep: (event) => events.push(event),
    onEpoch: (result) => epochs.push(result),
  });
  expect(epochs).toEqual(history);
  expect(history.map(({ epoch }) => epoch)).toEqual([0, 1, 2, 3, 4]);
  expect(history[4]!.validation).toEqual(await session.evaluate(validation));
  expect(history[4]!.validation!.accuracy).toBeGreaterThan(0.8);
  expect(events).toHaveLength(160);
  expect(events[32]).toMatchObject({ epoch: 1, step: 33, totalSteps: 160, learningRate: expect.closeTo(0.02) });
  expect(events[32]!.secondsLeft! * events[32]!.samplesPerSecond).toBeCloseTo(127 * 31.2, -2.5);
  expect(events[159]!.secondsLeft).toBe(0);
});

describe("batches", () => {
  test("keep their order without shuffle, and the last is short", async () => {
    expect(await lossesOfProbe(7, { batchSize: 3, shuffle: false })).toEqual([1, 4, 6]);
  });

  test("are shuffled anew for each epoch, by the seed", async () => {
    const order = await lossesOfProbe(20, { batchSize: 1, epochs: 2 });
    for (const epoch of [order.slice(0, 20), order.slice(20)]) {
      expect(epoch).not.toEqual([...Array(20).keys()]);
      expect(epoch.toSorted((a, b) => a - b)).toEqual([...Array(20).keys()]);
    }
    expect(order.slice(0, 20)).not.toEqual(order.slice(20));
    expect(await lossesOfProbe(20, { batchSize: 1, epochs: 2 })).toEqual(order);
    expect(await lossesOfProbe(20, { batchSize: 1, epochs: 2 }, 2)).not.toEqual(order);
  });

  test("count in an epoch's loss by their size", async () => {
    const session = await open({ optimizer: { type: "sgd", learningRate: 0 } });
    const [result] = await session.fit(mlpData(33));
    expectClose(result!.loss, (await session.evalStep(mlpData(33))).loss, { relative: 1e-6 });
  });

  test("from a function are copied as they come, and are the steps made by hand", async () => {
    const [fitted, byHand] = [await open({ model: CNN }), await open({ model: CNN })];
    const reused = cnnData(4);
    async function* batches(epoch: number): AsyncIterable<Feeds> {
      for (let index = 0; index < 3; index++) {
        const batch = await Promise.resolve(cnnData(4, epoch * 3 + index));
        for (const name of ["input", "labels"]) reused[name]!.data.set(batch[name]!.data as never);
        yield reused;
      }
    }
    const totals: unknown[] = [];
    await fitted.fit(batches, { epochs: 2, onStep: ({ totalSteps }) => totals.push(totalSteps) });
    for (let index = 0; index < 6; index++) await byHand.step(cnnData(4, index));
    expect(await bitsOf(fitted)).toBe(await bitsOf(byHand));
    expect(totals).toEqual([undefined, undefined, undefined, 6, 6, 6]);
  });
});

describe("one row that is left over", () => {
  // Its second BatchNorm follows a linear layer.
  const [model, data] = [CNN, cnnData(9)];

  test("joins the batch before it where BatchNorm cannot take it alone, also after a resume", async () => {
    const [byHand, resumed, totals] = [await open({ model }), await open({ model }), [] as unknown[]];
    for (const [start, end] of [
      [0, 4],
      [4, 9],
      [0, 4],
      [4, 9],
    ])
      await byHand.step(sliceRows(data, start!, end!));
    const options = { epochs: 2, batchSize: 4, shuffle: false, checkpoint: temporary() };
    await fitUntil(await open({ model }), 2, data, options);
    await resumed.fit(data, { ...options, onStep: ({ totalSteps }) => totals.push(totalSteps) });
    expect(await bitsOf(resumed)).toBe(await bitsOf(byHand));
    expect(totals).toEqual([4, 4]);
  });

  test("is otherwise a batch of its own, and batches of one that were asked for are still refused", async () => {
    expect(await stepsOfFit(await open({ model, batchNorm: "frozen" }), data, { batchSize: 4 })).toEqual([1, 2, 3]);
    await expect((await open({ model })).fit(data, { batchSize: 1 })).rejects.toThrow(/more than one value/);
  });
});

describe("accumulate", () => {
  const ignoring = {
    ...mlpData(22),
    labels: int64s([...Array(22).keys()].map((row) => (row % 7 < 3 ? -100 : row % 5))),
  };

  test.each([
    { type: "crossEntropy" },
    { type: "crossEntropy", classWeights: [1, 5, 0.2, 2, 1] },
    { type: "crossEntropy", reduction: "sum" },
  ] as const)("equals one large batch, by counted targets and with a short last group: %j", async (loss) => {
    const [large, accumulated] = [await open({ loss, optimizer: sgd }), await open({ loss, optimizer: sgd })];
    const expected = await large.fit(ignoring, { batchSize: 9, epochs: 2 });
    const history = await accumulated.fit(ignoring, { batchSize: 3, accumulate: 3, epochs: 2 });
    expectClose(await accumulated.toBuffer(), await large.toBuffer(), { relative: 1e-5 });
    expectClose(history[1]!.loss, expected[1]!.loss, { relative: 1e-5 });
  });

  test("makes steps, schedules and abort count optimizer steps", async () => {
    const session = await open();
    await session.registerLinearLRScheduler(0, 10, 1e-3);
    await fitUntil(session, 2, mlpData(22), { batchSize: 2, accumulate: 4 });
    expect(await session.getLearningRate()).toBeCloseTo(8e-4, 8);
    expect(await stepsOfFit(session, mlpData(22), { batchSize: 2, accumulate: 4 })).toEqual([1, 2, 3]);
  });

  test("lets a model with a fixed batch size train at any multiple", async () => {
    const withBatch = (size: number | string) =>
      buildModel({
        inputs: { input: [size, 20] },
        outputs: { logits: [size, 5] },
        initializers: { w: randomFloats([20, 5]), shape: int64s([typeof size === "number" ? size : -1, 20]) },
        nodes: [node("Reshape", ["input", "shape"], "flat"), node("MatMul", ["flat", "w"], "logits")],
      });
    const dynamic = await open({ model: withBatch("n"), optimizer: sgd });
    await dynamic.fit(ignoring, { batchSize: 8 });
    for (const size of [1, 2]) {
      const fixed = await open({ model: withBatch(size), optimizer: sgd });
      await fixed.fit(ignoring, { batchSize: 8 });
      expectClose(await fixed.toBuffer(), await dynamic.toBuffer(), { relative: 1e-5 });
      expectClose((await fixed.evaluate(ignoring)).loss, (await dynamic.evaluate(ignoring)).loss);
    }
    await expectFailure(
      (await open({ model: withBatch(4) })).fit(ignoring),
      "INVALID_ARGUMENT",
      /fixed batch size of 4/,
    );
  });

  test("evaluate does not depend on the batch size, and counts only labels that are not ignored", async () => {
    const session = await open({ loss: { type: "crossEntropy", classWeights: [1, 5, 0.2, 2, 1] } });
    const { loss, outputs } = await session.evalStep(ignoring);
    const scores = Array.from(outputs.logits!.data, Number);
    const hits = Array.from(ignoring.labels.data, Number).flatMap((label, row) => {
      const own = scores.slice(row * 5, row * 5 + 5);
      return label < 0 ? [] : [own[label] === Math.max(...own)];
    });
    const expected = { loss: expect.closeTo(loss, 5), accuracy: hits.filter(Boolean).length / hits.length };
    for (const batchSize of [1, 3, 100]) expect(await session.evaluate(ignoring, { batchSize })).toEqual(expected);
    expect(await session.evaluate(() => [sliceRows(ignoring, 0, 2), sliceRows(ignoring, 2, 22)])).toEqual(expected);
  });
});

test("early stopping ends after its patience, with the best weights if asked", async () => {
  const optimizer = { type: "adam", learningRate: 0.05 } as const;
  const [session, weights] = [await open({ model: CNN, optimizer }), [] as string[]];
  const history = await session.fit(cnnData(16), {
    epochs: 100,
    validation: cnnData(16, 2),
    earlyStopping: { patience: 3, restoreBest: true },
    onEpoch: async () => weights.push(await bitsOf(session)),
  });
  const losses = history.map(({ validation }) => validation!.loss);
  const best = losses.indexOf(Math.min(...losses));
  expect(history).toHaveLength(best + 4);
  expect(await bitsOf(session)).toBe(weights[best]);
});

describe("fit never silently trains nothing", () => {
  test("every fit without a checkpoint trains all its epochs, and two of one equal one of two", async () => {
    const [twice, once] = [await open({ model: CNN }), await open({ model: CNN })];
    await twice.trainStep(cnnData(4));
    await once.trainStep(cnnData(4, 2), {});
    await twice.fromBuffer(await once.toBuffer(false));
    for (let round = 0; round < 2; round++) expect(await stepsOfFit(twice, cnnData(40), {})).toEqual([1, 2]);
    await once.fit(cnnData(40), { epochs: 2 });
    expect(await bitsOf(twice)).toBe(await bitsOf(once));
  });

  test("no trainable weights, no loss, no data or a spent schedule is an error", async () => {
    await expectFailure((await open({ trainable: "none" })).fit(mlpData(4)), "INVALID_ARGUMENT", /no parameter/);
    await expectFailure((await open({ loss: undefined })).fit(mlpData(4)), "INVALID_ARGUMENT", /loss/);
    const session = await open();
    await expectFailure(session.fit(mlpData(0)), "INVALID_ARGUMENT", /no examples/);
    await expectFailure(session.fit({ ...mlpData(4), labels: tensor([1]) }), "INVALID_ARGUMENT", /"labels" has 1/);
    const spent = [mlpData(4)].values();
    const twoEpochs = session.fit(() => spent, { epochs: 2 });
    await expectFailure(twoEpochs, "INVALID_ARGUMENT", /data\(1\) gave no batches/);
    await session.registerLinearLRScheduler(0, 2, 0.1);
    await session.fit(mlpData(4));
    await expectFailure(session.fit(mlpData(4)), "INVALID_ARGUMENT", /schedule has ended/);
  });
});

describe("while fit runs", () => {
  test("its callbacks can call the session, and a second fit rejects", async () => {
    const [session, rates] = [await open(), [] as number[]];
    const onStep = async ({ learningRate }: StepEvent): Promise<void> => {
      rates.push(learningRate);
      await session.setLearningRate(0.5 ** rates.length);
      await expectFailure(session.fit(mlpData(4)), "INVALID_ARGUMENT", /Another fit/);
    };
    await session.fit(mlpData(3), { batchSize: 1, onStep });
    expect(rates.slice(1)).toEqual([0.5, 0.25]);
  });

  test("passes of its callbacks and its data function leave no trace in the run", async () => {
    const [plain, watched] = [await open({ model: CNN }), await open({ model: CNN })];
    const maps = new Set<string>();
    const saliency = async (): Promise<void> => {
      await watched.forward(without(cnnData(8, 9), "labels"));
      const { input } = await watched.backward({ logits: randomFloats([8, 3], 1, 1e3) }, { inputs: ["input"] });
      maps.add(input!.data.join());
    };
    const batches = [cnnData(4, 1), cnnData(4, 2)];
    async function* withSaliency(): AsyncIterable<Feeds> {
      for (const batch of batches) yield await saliency().then(() => batch);
    }
    const options = { epochs: 2, validation: cnnData(4, 3) };
    const onEpoch = () => watched.trainStep(cnnData(4, 9));
    expect(await watched.fit(withSaliency, { ...options, onStep: saliency, onEpoch })).toEqual(
      await plain.fit(() => batches, options),
    );
    expect(await bitsOf(watched)).toBe(await bitsOf(plain));
    // Two passes on the same weights still have their own Dropout masks.
    expect(maps.size).toBe(8);
  });

  test("an epoch does not go over the results of earlier ones", async () => {
    const session = await open();
    let reads = 0;
    const onEpoch = ({ epoch }: { epoch: number }): void => {
      const { history } = session.checkpointState.link.provenance.run!;
      const second = history[1];
      if (epoch === 1) Object.defineProperty(history, 1, { get: () => (reads++, second) });
    };
    await session.fit(mlpData(4), { epochs: 100, earlyStopping: { patience: 100 }, checkpoint: temporary(), onEpoch });
    // The callback's own reads, the last save and the result.
    expect(reads).toBe(98 + 2);
  });

  test("timers still fire, so that one can abort it", async () => {
    const running = (await open()).fit(mlpData(64), { epochs: 1e9, signal: AbortSignal.timeout(30) });
    await expect(running).rejects.toMatchObject({ name: "TimeoutError" });
  });

  test("an abort ends its wait for a batch, and closes the iterator when that comes", async () => {
    const controller = new AbortController();
    let [deliver, closed] = [(): void => undefined, false];
    async function* batches(): AsyncIterable<Feeds> {
      try {
        yield mlpData(2);
        controller.abort("enough");
        await new Promise<void>((resolve) => (deliver = resolve));
        yield mlpData(2);
      } finally {
        closed = true;
      }
    }
    await expect((await open()).fit(batches, { signal: controller.signal })).rejects.toBe("enough");
    deliver();
    await expect.poll(() => closed).toBe(true);
  });
});
