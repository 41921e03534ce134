// The options that steer a run: its length, its validation, stopping, and what trains. ../controls.test.ts has the numbers.
import { runtimeInfo, type SessionOptions, type TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { buildModel, expectClose, fixturePath, floats, int64s, node, randomFloats, without } from "../support/index.js";
import {
  bitsOf,
  CNN,
  cnnData,
  expectFailure,
  fitUntil,
  mlpData,
  open,
  openWarning,
  stepsOfFit,
  temporary,
  trainableNames,
} from "./support.js";

const predictions = async (session: TrainingSession, options?: { weights: "current" }) =>
  (await session.predict(without(mlpData(3), "labels"), options)).logits;

describe("the length of a run", () => {
  test("maxSteps ends an epoch early, and a longer run goes on from there", async () => {
    const options = { batchSize: 4, validation: cnnData(3, 2) };
    const [whole, short, longer] = [
      await open({ model: CNN }),
      await open({ model: CNN }),
      await open({ model: CNN }, 2),
    ];
    const history = await whole.fit(cnnData(12), { ...options, maxSteps: 8 });
    expect(history).toHaveLength(3);
    const checkpoint = temporary();
    const totals: unknown[] = [];
    const first = await short.fit(cnnData(12), {
      ...options,
      checkpoint,
      maxSteps: 4,
      onStep: ({ totalSteps }) => totals.push(totalSteps),
    });
    expect([first.length, totals]).toEqual([2, [4, 4, 4, 4]]);
    expect(await (await open({ model: CNN })).fit(cnnData(12), { ...options, checkpoint, maxSteps: 4 })).toEqual(first);
    expect(await longer.fit(cnnData(12), { ...options, checkpoint, maxSteps: 8 })).toEqual(history);
    expect(await bitsOf(longer)).toBe(await bitsOf(whole));
  });

  test("maxSteps ends a function's endless batches, and gives its schedule a length", async () => {
    function* endless() {
      for (;;) yield mlpData(2);
    }
    const session = await open({ optimizer: { type: "sgd", learningRate: 0.4 } });
    await expectFailure(session.fit(endless, { schedule: "linear" }), "INVALID_ARGUMENT", "maxSteps");
    const rates: number[] = [];
    await session.fit(endless, {
      schedule: "linear",
      maxSteps: 4,
      onStep: ({ learningRate }) => rates.push(learningRate),
    });
    expectClose(rates, [0.4, 0.3, 0.2, 0.1]);
  });

  test("dropLast trains on whole batches alone", async () => {
    const [dropping, exact] = [await open(), await open()];
    const options = { batchSize: 4, shuffle: false, epochs: 2 };
    expect(await stepsOfFit(dropping, mlpData(11), { ...options, dropLast: true })).toEqual([1, 2, 3, 4]);
    await exact.fit(mlpData(8), options);
    expect(await bitsOf(dropping)).toBe(await bitsOf(exact));
  });

  test.for([true, "continue"] as const)(
    "stop ends on the best weights, and yet resumes to the same bits: %s",
    async (resume) => {
      const options = { epochs: 4, batchSize: 4, earlyStopping: { patience: 9, restoreBest: true } };
      const [whole, best, session] = [await open(), await open(), await open()];
      const history = await whole.fit(mlpData(8), options);
      await best.fit(mlpData(8), { ...options, epochs: 1 });
      const checkpoint = { location: temporary(), resume };
      await session.fit(mlpData(8), { ...options, checkpoint, onStep: ({ step, stop }) => step === 3 && stop() });
      expect(await bitsOf(session)).toBe(await bitsOf(best));
      expect(await stepsOfFit(session, mlpData(8), { ...options, checkpoint })).toEqual([4, 5, 6, 7, 8]);
      expect([
        await (await open()).fit(mlpData(8), { ...options, checkpoint: checkpoint.location }),
        await bitsOf(session),
      ]).toEqual([history, await bitsOf(whole)]);
    },
  );

  test("a longer run with restoreBest keeps the epoch that maxSteps had cut", async () => {
    const validation = { ...mlpData(8), labels: mlpData(8, 2).labels! };
    const options = {
      batchSize: 4,
      validation,
      checkpoint: temporary(),
      earlyStopping: { patience: 9, restoreBest: true },
    };
    const first = await (await open()).fit(mlpData(8), { ...options, maxSteps: 1 });
    const session = await open();
    const history = await session.fit(mlpData(8), { ...options, maxSteps: 5 });
    expect(history.slice(0, 1)).toEqual(first);
    expect((await session.evaluate(validation, { batchSize: 4 })).loss).toBe(
      Math.min(...history.map((each) => each.validation!.loss)),
    );
  });

  test("a warm-up that never ends is warned of", async () => {
    const { session, warnings } = await openWarning();
    await session.fit(mlpData(8), { schedule: { type: "linear", warmup: 0.1 } });
    expect(warnings).toEqual([expect.stringContaining("never peaks")]);
  });

  test("stop resolves, leaves the event cloneable, and lets the same session go on", async () => {
    const [session, options] = [await open(), { epochs: 3, batchSize: 4, checkpoint: temporary() }];
    const history = await session.fit(mlpData(8), {
      ...options,
      onEpoch(event) {
        expect(structuredClone(event)).toEqual({ epoch: 0, loss: event.loss });
        event.stop();
      },
    });
    expect(history).toHaveLength(1);
    expect(await stepsOfFit(session, mlpData(8), options)).toEqual([3, 4, 5, 6]);
  });
});

describe("validation", () => {
  test("holds out a share that is never trained on, whatever the seed", async () => {
    // Each row has a weight of its own.
    const model = buildModel({
      inputs: { row: { type: "int64", dims: ["batch"] } },
      outputs: { y: ["batch", 1] },
      initializers: {
        "table.weight": floats(
          Array.from({ length: 10 }, () => 0),
          [10, 1],
        ),
      },
      nodes: [node("Gather", ["table.weight", "row"], "y")],
    });
    const rows = Array.from({ length: 10 }, (_, row) => row);
    const data = {
      row: int64s(rows),
      labels: floats(
        rows.map((row) => row + 1),
        [10, 1],
      ),
    };
    const heldOut = [];
    for (const seed of [1, 2]) {
      const session = await open({ model, loss: "l1", optimizer: "sgd" }, seed);
      const [{ validation }] = (await session.fit(data, { validation: 0.25, batchSize: 2 })) as [
        { validation: { loss: number } },
      ];
      const weights = await session.toBuffer();
      const untouched = rows.filter((row) => weights[row] === 0);
      expect(untouched).toHaveLength(3);
      expectClose(validation.loss, untouched.reduce((sum, row) => sum + row + 1, 0) / 3);
      heldOut.push(untouched);
    }
    expect(heldOut[0]).toEqual(heldOut[1]);
  });

  test("by a share resumes to the same bits, and refuses another share", async () => {
    const [data, options] = [cnnData(20), { epochs: 2, batchSize: 4, validation: 0.2, metrics: ["f1"] as const }];
    const [whole, resumed, checkpoint] = [await open({ model: CNN }), await open({ model: CNN }, 2), temporary()];
    const history = await whole.fit(data, options);
    await fitUntil(await open({ model: CNN }), 3, data, { ...options, checkpoint });
    await expectFailure(
      resumed.fit(data, { ...options, checkpoint, validation: 0.4 }),
      "INVALID_ARGUMENT",
      "other data",
    );
    expect(await resumed.fit(data, { ...options, checkpoint })).toEqual(history);
    expect(await bitsOf(resumed)).toBe(await bitsOf(whole));
  });

  test.for([0, 0.1])("stops early by a metric that must rise by more than %f", async (minDelta) => {
    const session = await open({ optimizer: { type: "adam", learningRate: 0.01 } });
    const earlyStopping = { monitor: "f1", patience: 3, minDelta, restoreBest: true } as const;
    const validation = mlpData(100, 2);
    const history = await session.fit(mlpData(200), { epochs: 60, validation, earlyStopping });
    const scores = history.map((result) => result.validation!.f1!);
    const best = scores.at(-4)!;
    expect(best).toBeGreaterThan(scores[0]!);
    expect(Math.max(...scores)).toBeLessThanOrEqual(best + minDelta);
    expect((await session.evaluate(validation, { metrics: ["f1"] })).f1).toBe(best);
  });

  test("leaves out a metric that the data do not define, and says so", async () => {
    const { session, warnings } = await openWarning();
    const data = { ...mlpData(4), labels: int64s([2, 2, 2, 2]) };
    expect(await session.evaluate(data, { metrics: ["auc"] })).not.toHaveProperty("auc");
    expect(warnings).toEqual([expect.stringContaining('"auc"')]);
    const options = { validation: data, earlyStopping: { patience: 1, monitor: "auc" } } as const;
    await expectFailure(session.fit(mlpData(4), options), "INVALID_ARGUMENT", "undefined");
  });

  test("of a language model has the perplexity of its loss", async () => {
    const session = await open({ model: fixturePath("lora/llama.onnx"), loss: "causalLm" });
    const ids = int64s([1, 5, 9, 2, 7, 3, 8, 4], [2, 4]);
    const { loss, perplexity } = await session.evaluate({ input_ids: ids, labels: ids }, { metrics: ["perplexity"] });
    expectClose(perplexity, Math.exp(loss));
  });

  test("hears an abort", async () => {
    const controller = new AbortController();
    const evaluating = (await open()).evaluate(mlpData(64), { batchSize: 1, signal: controller.signal });
    controller.abort("enough");
    await expect(evaluating).rejects.toBe("enough");
  });
});

describe("predict in batches", () => {
  const model = buildModel({
    inputs: { x: ["batch", 3] },
    outputs: { turned: { type: "float32" }, best: { type: "int64" }, total: { type: "float32" } },
    nodes: [
      node("Transpose", ["x"], "turned"),
      node("ArgMax", ["x"], "best", { axis: 1 }),
      node("ReduceSum", ["x"], "total"),
    ],
  });
  const [feeds, outputs] = [{ x: randomFloats([6, 3]) }, ["turned", "best"]];

  test.each([1, 3, 4, 9])("of %i joins each output along its own axis", async (batchSize) => {
    const session = await open({ model, loss: undefined });
    expect(await session.predict(feeds, { outputs, batchSize })).toEqual(await session.predict(feeds, { outputs }));
  });

  test("refuses an output without rows, and hears an abort", async () => {
    const session = await open({ model, loss: undefined });
    await expectFailure(session.predict(feeds, { batchSize: 1 }), "INVALID_ARGUMENT", '"total"');
    await expect(session.predict(feeds, { outputs, batchSize: 2, signal: AbortSignal.abort("enough") })).rejects.toBe(
      "enough",
    );
  });
});

describe("the average", () => {
  const AVERAGED = { optimizer: { type: "adam", learningRate: 0.05, ema: 0.9 } } as const;
  async function trained(options: Partial<SessionOptions> = {}) {
    const session = await open({ ...AVERAGED, ...options });
    await session.fit(mlpData(16), { batchSize: 4 });
    expect(await predictions(session)).not.toEqual(await predictions(session, { weights: "current" }));
    return session;
  }

  test("is in every checkpoint, and goes with the first update that does not keep it", async () => {
    const session = await trained();
    const checkpointState = await session.checkpointState.toBytes({ includeOptimizerState: false });
    const plain = await open({ checkpointState });
    expect(await predictions(plain)).toEqual(await predictions(session));
    await plain.step(mlpData(4));
    expect(await predictions(plain)).toEqual(await predictions(plain, { weights: "current" }));
  });

  test("gives way to weights that are set", async () => {
    const [session, fresh] = [await trained(), await open()];
    await session.fromBuffer(await fresh.toBuffer());
    expect(await predictions(session)).toEqual(await predictions(fresh));
  });

  test("is what restoreBest ends on", async () => {
    const [session, validation] = [await open(AVERAGED), mlpData(20, 2)];
    const history = await session.fit(mlpData(16), {
      epochs: 30,
      batchSize: 4,
      validation,
      earlyStopping: { patience: 2, restoreBest: true },
    });
    expect(history.length).toBeLessThan(30);
    expect((await session.evaluate(validation, { batchSize: 4, weights: "current" })).loss).toBe(
      history.at(-3)!.validation!.loss,
    );
  });

  test("grows with a head, and goes into an adapter", async () => {
    const session = await trained({ head: { classes: 5 }, lora: {} });
    await using adapter = await session.exportAdapter();
    expectClose(await predictions(await open({ lora: adapter })), await predictions(session));
    const grown = await open({ checkpointState: await session.checkpointState.toBytes(), head: { classes: 6 } });
    expectClose((await predictions(grown))!.data.slice(0, 5), (await predictions(session))!.data.slice(0, 5));
  });

  test("costs one copy of the weights", async () => {
    const [plain, averaged] = [await open(), await open(AVERAGED)];
    const [without, withAverage] = await Promise.all(
      [plain, averaged].map((each) => each.estimateMemory({ input: [1, 20] })),
    );
    expect(withAverage!.optimizerBytes - without!.optimizerBytes).toBe(without!.parameterBytes);
    expect(withAverage!.activationBytes).toBeLessThan(without!.activationBytes + 1024);
  });
});

describe("setTrainable", () => {
  test("chooses as create does, with the added layers and `frozen`", async () => {
    const options = { head: { classes: 3 }, frozen: [/bias$/] };
    const session = await open(options);
    for (const trainable of ["all", "none", ["fc1"]] as const) {
      await session.setTrainable(trainable);
      const expected = await open({ ...options, trainable });
      expect([session.parameters, session.description.tensors]).toEqual([
        expected.parameters,
        expected.description.tensors,
      ]);
    }
  });

  test("lets a row that is left over join its batch once BatchNorm trains", async () => {
    const vector = (value: number) => floats([value, value, value, value, value]);
    const model = buildModel({
      inputs: { input: ["n", 20] },
      outputs: { logits: ["n", 5] },
      initializers: {
        "fc.weight": randomFloats([20, 5]),
        "bn.weight": vector(1),
        "bn.bias": vector(0),
        mean: vector(0),
        variance: vector(1),
      },
      nodes: [
        node("MatMul", ["input", "fc.weight"], "h"),
        node("BatchNormalization", ["h", "bn.weight", "bn.bias", "mean", "variance"], "logits"),
      ],
    });
    const [session, epochs] = [await open({ model, trainable: ["fc"] }), [] as number[]];
    let lastRate = 0;
    await session.fit(mlpData(9), {
      epochs: 2,
      batchSize: 4,
      schedule: "linear",
      async onStep({ epoch, step, learningRate }) {
        epochs.push(epoch);
        lastRate = learningRate;
        if (step === 4) await session.setTrainable("all");
      },
    });
    expect(epochs).toEqual([0, 0, 0, 1, 1]);
    expectClose(lastRate, 1e-3 / 5);
  });

  test("leaves restoreBest the whole model of the best epoch", async () => {
    const session = await open({ trainable: ["fc2"], optimizer: { type: "sgd", learningRate: 0.1 } });
    let best = "";
    await session.fit(mlpData(8), {
      epochs: 3,
      earlyStopping: { patience: 5, restoreBest: true, minDelta: 100 },
      async onEpoch({ epoch }) {
        if (epoch === 0) best = await bitsOf(session);
        await session.setTrainable(["fc1"]);
      },
    });
    expect(await bitsOf(session)).toBe(best);
  });

  test("of the model's own weights makes an adapter incomplete, which is warned of", async () => {
    const { session, warnings } = await openWarning({ lora: {} });
    for (const trainable of ["none", "all"] as const) {
      await session.setTrainable(trainable);
      await session.step(mlpData(4));
      await (await session.exportAdapter()).release();
      expect(warnings).toHaveLength(trainable === "all" ? 1 : 0);
    }
  });

  test("can be called at every step without the heap growing", async () => {
    const session = await open();
    const used = [];
    for (let step = 1; step <= 200; step++) {
      await session.setTrainable([step % 2 ? "fc1" : "fc2"]);
      await session.step(mlpData(2));
      if (step % 100 === 0) used.push((await runtimeInfo()).usedBytes);
    }
    expect(used[1]! - used[0]!).toBeLessThan(4096);
  });

  test("refuses what it cannot do, and changes nothing", async () => {
    const session = await open({ trainable: ["fc2"] });
    await expectFailure(session.setTrainable(["fc3"]), "INVALID_ARGUMENT", "matches no parameter");
    await open({ trainable: ["fc2"], checkpointState: session.checkpointState });
    await expectFailure(session.setTrainable("all"), "INVALID_ARGUMENT", "shares the state");
    expect(trainableNames(session)).toEqual(["fc2.weight", "fc2.bias"]);
  });
});

test.each<[object, string]>([
  [{ groups: [{ match: ["fc3"], rateScale: 2 }] }, "matches no parameter"],
  [{ groups: [{ match: ["fc1"] }] }, "would change nothing"],
  [{ groups: [{ match: "fc1", rateScale: 2 }] }, "an array of patterns"],
  [{ groups: [{ match: [/fc/], rateScale: -1 }] }, "rateScale"],
  [{ ema: 1 }, "ema"],
])("the optimizer refuses %j", (settings, message) =>
  expectFailure(open({ optimizer: { type: "adamw", ...settings } }), "INVALID_ARGUMENT", message),
);

test.each<[object, string]>([
  [{ metrics: ["f1"] }, "validation"],
  [{ metrics: ["mae"], validation: 0.5 }, "mse"],
  [{ metrics: ["F1"], validation: 0.5 }, "must be one of"],
  [{ validation: 0.99 }, "none of the 8 rows"],
  [{ validation: 20 }, "between 0 and 1"],
  [{ dropLast: true }, "no batch"],
  [{ schedule: { type: "linear", warmup: 1.5 } }, "warmup"],
  [{ schedule: { type: "cosine", patience: 2 } }, "not an option"],
])("fit refuses %j before its first step", async (options, message) => {
  const session = await open();
  const before = await bitsOf(session);
  await expectFailure(session.fit(mlpData(8), options), "INVALID_ARGUMENT", message);
  expect(await bitsOf(session)).toBe(before);
});

test("a run is not resumed with other groups or another schedule, nor scheduled twice", async () => {
  const [data, options] = [
    mlpData(8),
    { epochs: 2, batchSize: 4, schedule: "cosine", checkpoint: temporary() } as const,
  ];
  const grouped = (rateScale: number) => open({ optimizer: { type: "sgd", groups: [{ match: [/fc2/], rateScale }] } });
  await fitUntil(await grouped(2), 1, data, options);
  await expectFailure((await grouped(3)).fit(data, options), "INVALID_ARGUMENT", "other optimizer settings");
  await expectFailure(
    (await grouped(2)).fit(data, { ...options, epochs: 3 }),
    "INVALID_ARGUMENT",
    /another schedule.*epochs=2.*epochs=3/,
  );
  const registered = await open();
  await registered.registerLinearLRScheduler(0, 10, 0.1);
  await expectFailure(registered.fit(data, { schedule: "cosine" }), "INVALID_ARGUMENT", "registered");
});
