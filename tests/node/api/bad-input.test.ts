import { CheckpointState, setSeed, tensor, TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { buildModel, floats, int64s, node, randomFloats } from "../support/index.js";
import { bitsOf, expectFailure, MLP, mlpData, open, temporary } from "./support.js";

describe("options", () => {
  test.each<[object, RegExp]>([
    [{ learningRate: 0.1 }, /options\.learningRate is not an option.*optimizer/],
    [{ model: undefined }, /options\.model must be/],
    [{ model: "" }, /options\.model must be/],
    [{ loss: "cross_entropy" }, /options\.loss must be one of "crossEntropy"/],
    [{ loss: [{ type: "mse", delta: 2 }] }, /options\.loss\[0\]\.delta is not an option/],
    [{ loss: { type: "output" } }, /options\.loss\.output must be a name/],
    [{ optimizer: { learningRate: 0.1 } }, /options\.optimizer\.type must be one of/],
    [{ optimizer: { type: "adam", momentum: 0.9 } }, /options\.optimizer\.momentum is not an option/],
    [{ optimizer: { type: "sgd", learningRate: "0.1" } }, /options\.optimizer\.learningRate.*"0\.1"/],
    [{ optimizer: { type: "adamw", beta2: 1 } }, /options\.optimizer\.beta2/],
    [{ optimizer: { type: "adamw", learningRate: NaN } }, /learningRate.*NaN/],
    [{ trainable: "weight" }, /options\.trainable must be "all", "none", an array/],
    [{ trainable: ["wieght"] }, /wieght/],
    [{ trainable: [/^nothing$/] }, /\/\^nothing\$\//],
    [{ head: { classes: 2.5 } }, /options\.head\.classes/],
    [{ trainInfo: {} }, /trainInfo takes the place of options\.loss/],
    [{ loss: undefined, trainInfo: { opt: 0 } }, /options\.trainInfo\.opt/],
    [{ signal: new AbortController() }, /options\.signal must be an AbortSignal/],
  ])("of create are checked: %j", async (options, message) => {
    await expectFailure(open(options), "INVALID_ARGUMENT", message);
  });

  test.each<[object, RegExp]>([
    [{ epoch: 3 }, /options\.epoch is not an option.*epochs/],
    [{ epochs: 0 }, /options\.epochs/],
    [{ batchSize: 1.5 }, /options\.batchSize/],
    [{ checkpoint: "https://example.test/run" }, /indexeddb:\/\/name.*is a URL/],
    [{ checkpoint: { everySteps: 1 } }, /options\.checkpoint\.location/],
    [{ earlyStopping: { restoreBest: true } }, /options\.earlyStopping\.patience/],
    [{ validation: [mlpData(2)] }, /options\.validation must be tensors by name, a Dataset, or a function/],
  ])("of fit are checked (%#)", async (options, message) => {
    await expectFailure((await open()).fit(mlpData(4), options), "INVALID_ARGUMENT", message);
  });

  test("a call with bad arguments rejects, and never throws", async () => {
    const session = await open();
    const state = session.checkpointState;
    const calls = [
      TrainingSession.create(undefined as never),
      CheckpointState.load(7 as never),
      CheckpointState.remove(""),
      session.setLearningRate(-1),
      session.registerLinearLRScheduler(1.5, 10, 0.1),
      session.getGradient(undefined as never),
      session.fromBuffer([1] as never),
      session.estimateMemory({ input: [-1] }),
      session.exportModelForInferencing("logits" as never),
      session.evaluate({}),
      state.addProperty("big", 2n ** 63n),
      state.addProperty("big", 1e300),
      state.addProperty("ontrain.fit", "mine"),
      state.save(temporary(), { includeOptimiserState: true } as never),
    ];
    await Promise.all(calls.map((call) => expectFailure(call, "INVALID_ARGUMENT")));
    expect(() => {
      setSeed(0.5);
    }).toThrow(/seed must be an integer/);
  });
});

describe("a bad batch names its fault, and changes nothing", () => {
  const { input, labels } = mlpData(4);

  test.each<[string, object, RegExp]>([
    ["a missing input", { labels }, /"input"/],
    ["missing labels", { input }, /"labels"/],
    ["an unknown name", { input, labels, extra: floats([1]) }, /"extra"/],
    ["a wrong width", { input: randomFloats([4, 21]), labels }, /"input".*21/],
    ["a wrong rank", { input: randomFloats([80]), labels }, /"input".*\[80\]/],
    ["too few labels", { input, labels: int64s([0, 1, 2]) }, /"labels".*\[3\]/],
    ["a label past the classes", { input, labels: int64s([0, 1, 5, 2]) }, /label.*5/i],
    ["a negative label", { input, labels: int64s([0, -1, 1, 2]) }, /label.*-1/i],
  ])("%s", async (_, feeds, message) => {
    const [session, untouched] = [await open(), await open({ model: MLP })];
    await session.step(mlpData(4, 2));
    await expectFailure(session.step(feeds as never), "INVALID_ARGUMENT", message);
    await session.step(mlpData(4, 3));

    await untouched.step(mlpData(4, 2));
    await untouched.step(mlpData(4, 3));
    expect(await bitsOf(session)).toBe(await bitsOf(untouched));
  });

  test("thousands of failures wear nothing out", async () => {
    const session = await open();
    for (let round = 0; round < 20_000; round++) await session.getGradient("none").catch(() => undefined);
    expect((await session.step(mlpData(4))).loss).toBeGreaterThan(0);
  });
});

test("bytes that were transferred away are named, wherever they are given", async () => {
  const session = await open();
  const [bytes, data] = [new Uint8Array(8), new Float32Array(20)];
  structuredClone(null, { transfer: [bytes.buffer, data.buffer] });
  const calls = [
    open({ model: bytes }),
    open({ model: bytes.buffer }),
    CheckpointState.load(bytes),
    session.fromBuffer(data),
    session.predict({ input: { type: "float32", data, dims: [1, 20] } }),
    session.predict({ input: { type: "float32", data, dims: [0, 20] } }),
    session.generate(bytes, { maxNewTokens: 1 }),
    Promise.resolve().then(() => tensor(data)),
  ];
  await Promise.all(calls.map((call) => expectFailure(call, "INVALID_ARGUMENT", /is detached/)));

  const large = await (await open({ head: { classes: 100_000 } })).exportModelForInferencing();
  const loading = open({ model: large });
  structuredClone(null, { transfer: [large.buffer] });
  await expectFailure(loading, "INVALID_MODEL", /cut short.*model is detached/);
});

test.each([30_000, 50_000])("a batch of %i, too large for one tensor, comes with advice", async (rows) => {
  const model = buildModel({
    inputs: { input: ["n", 1] },
    outputs: { logits: ["n", 50_000] },
    initializers: { w: randomFloats([1, 50_000]) },
    nodes: [node("MatMul", ["input", "w"], "logits")],
  });
  const data = { input: randomFloats([rows, 1]), labels: int64s(new Int32Array(rows)) };
  const failing = (await open({ model })).fit(data, { batchSize: rows });
  await expectFailure(failing, "UNSUPPORTED", /smaller batchSize, and accumulate/);
});
