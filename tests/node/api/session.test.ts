import { inspect, tensor, TrainableOps, TrainingSession, TrainLoss, TrainOptimizer } from "ontrain";
import { expect, test } from "vitest";

import { buildModel, expectClose, floats, node, readWeights, runInOrt, without } from "../support/index.js";
import { bitsOf, CNN, cnnData, expectFailure, MLP, mlpData, open } from "./support.js";

test("a session describes its model, as inspect does", async () => {
  const session = await open();
  expect(session.inputNames(true)).toEqual(["input", "labels"]);
  expect(session.inputNames(false)).toEqual(["input"]);
  expect(session.outputNames(false)).toEqual(["logits"]);
  const report = await inspect(MLP);
  expect(report).toMatchObject({
    inputs: [{ name: "input", type: "float32", dims: [expect.any(String), 20] }],
    outputs: [{ name: "logits", type: "float32", dims: [expect.any(String), 5] }],
    parameters: session.parameters,
    unsupported: [],
  });
  expect(report.parameters).toHaveLength(4);
});

test("inspect lists every unsupported node", async () => {
  const nodes = [
    { ...node("Mystery", ["x"], "h"), name: "first" },
    { ...node("Enigma", ["h"], "y"), name: "second" },
  ];
  const { unsupported } = await inspect(buildModel({ inputs: { x: [2] }, outputs: { y: [2] }, nodes }));
  expect(unsupported).toMatchObject([
    { op: "Mystery", node: "first" },
    { op: "Enigma", node: "second" },
  ]);
});

test("step is trainStep, optimizerStep, schedulerStep and lazyResetGrad", async () => {
  const [whole, parts] = [await open({ model: CNN }), await open({ model: CNN })];
  for (const session of [whole, parts]) await session.registerLinearLRScheduler(2, 6, 0.01);
  for (let seed = 0; seed < 4; seed++) {
    const { loss } = await whole.step(cnnData(4, seed));
    expect(await parts.trainStep(cnnData(4, seed))).toEqual({ loss, outputs: {} });
    await Promise.all([parts.optimizerStep(), parts.schedulerStep(), parts.lazyResetGrad()]);
  }
  expect(await bitsOf(whole)).toBe(await bitsOf(parts));
  expect(await whole.getLearningRate()).toBeCloseTo(0.005);
});

test("the exported model gives in onnxruntime-web what predict gives", async () => {
  const session = await open({ model: CNN, optimizer: { type: "adam", learningRate: 0.05 } });
  await session.fit(cnnData(32), { batchSize: 8 });
  const feeds = without(cnnData(3, 2), "labels");
  const exported = await session.exportModelForInferencing();
  expectClose((await session.predict(feeds)).logits, (await runInOrt(exported, feeds)).logits);
  for (const [name, value] of Object.entries(readWeights(exported))) {
    if (value.dims.length > 0) expect(await session.checkpointState.getParameter(name)).toEqual(value);
  }
});

test("a RegExp picks parameters, whatever its flags", async () => {
  const { parameters } = await open({ trainable: [/BIAS$/gi] });
  expect(parameters.map(({ trainable }) => trainable)).toEqual(parameters.map(({ name }) => name.endsWith("bias")));
});

test("forward and backward give the gradients of weights and inputs", async () => {
  const model = buildModel({
    inputs: { x: [2] },
    outputs: { y: [2] },
    initializers: { w: floats([3, 5]) },
    nodes: [node("Mul", ["x", "w"], "y")],
  });
  const session = await open({ model, loss: undefined });
  expect(await session.forward({ x: tensor([2, 4]) })).toEqual({ y: tensor([6, 20]) });
  expect(await session.backward({ y: tensor([1, 10]) }, { inputs: ["x"] })).toEqual({ x: tensor([3, 50]) });
  expect(await session.getGradient("w")).toEqual(tensor([2, 40]));
});

test("names that JavaScript objects treat specially stay names", async () => {
  const model = buildModel({
    inputs: { constructor: [1] },
    outputs: { ["__proto__"]: [1] },
    nodes: [node("Neg", ["constructor"], "__proto__")],
  });
  const outputs = await (await open({ model, loss: undefined })).predict({ constructor: tensor([2]) });
  expect(Object.entries(outputs)).toEqual([["__proto__", tensor([-2])]]);
});

test("flat buffers carry weights from one session to another", async () => {
  const [trained, fresh] = [await open({ model: CNN }), await open({ model: CNN })];
  await trained.step(cnnData(4));
  await fresh.fromBuffer(await trained.toBuffer());
  expect(await fresh.toBuffer()).toEqual(await trained.toBuffer());
  expect(await bitsOf(fresh)).not.toBe(await bitsOf(trained));
  await fresh.fromBuffer(await trained.toBuffer(false));
  expect(await bitsOf(fresh)).toBe(await bitsOf(trained));
  await expectFailure(fresh.fromBuffer(new Float32Array(3)), "INVALID_ARGUMENT", /3/);
});

test("the seed decides new weights", async () => {
  const headOf = async (seed: number) => bitsOf(await open({ head: { classes: 3 } }, seed));
  expect(await headOf(1)).toBe(await headOf(1));
  expect(await headOf(1)).not.toBe(await headOf(-1));
});

test("profile times a step's kernels and changes nothing", async () => {
  const [profiled, plain] = [await open({ model: CNN }), await open({ model: CNN })];
  const kernels = await profiled.profile(cnnData(4));
  expect(new Set(kernels.map(({ backward }) => backward))).toEqual(new Set([false, true]));
  expect(kernels.some(({ gflops, milliseconds }) => gflops > 0 && milliseconds > 0)).toBe(true);
  for (const session of [profiled, plain]) await session.step(cnnData(4));
  expect(await bitsOf(profiled)).toBe(await bitsOf(plain));
});

test("estimateMemory counts gradients and moments, and grows with the batch", async () => {
  const session = await open();
  const weightBytes = (await session.toBuffer()).byteLength;
  const small = await session.estimateMemory({ input: [100, 20] });
  expect(small).toMatchObject({ parameterBytes: weightBytes, optimizerBytes: 3 * weightBytes });
  expect((await session.estimateMemory({ input: [1e6, 20] })).activationBytes).toBeGreaterThan(100 * small.totalBytes);
});

test("trainInfo trains nothing by default, and fit says so", async () => {
  await using session = await TrainingSession.create({ model: MLP, trainInfo: {} });
  await expectFailure(session.fit(mlpData(4)), "INVALID_ARGUMENT", /numOfTrainableOps.*TrainableOps\.ALL/);
});

test("trainInfo gives fit its batch size", async () => {
  const trainInfo = {
    batchSize: 2,
    lossInfo: { loss: TrainLoss.MEAN_SQUARED_ERROR },
    opt: TrainOptimizer.ADAM,
    numOfTrainableOps: TrainableOps.ALL,
  };
  const data = { ...mlpData(6), labels: tensor(new Float32Array(30), [6, 5]) };
  let totalSteps: number | undefined;
  await (await open({ loss: undefined, trainInfo })).fit(data, { onStep: (event) => (totalSteps = event.totalSteps) });
  expect(totalSteps).toBe(3);
});
