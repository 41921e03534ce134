// What a session on the GPU promises beyond right numbers.
import { create } from "@bufbuild/protobuf";
import { FunctionProtoSchema } from "onnx-buf";
import { CheckpointState, configure, type CustomOp, shutdown, TrainingSession } from "ontrain";
import * as nn from "ontrain/nn";
import { expect, onTestFinished, test } from "vitest";

import { bitsOf, CNN, cnnData, expectFailure, fitUntil, MLP, mlpData, open, temporary } from "../node/api/support.js";
import {
  buildModel,
  expectClose,
  fixturePath,
  floats,
  int64s,
  node,
  randomFloats,
  readModel,
  writeModel,
} from "../node/support/index.js";
import { calls, faults, gpu, traffic } from "./watched-gpu.js";

async function callsOf(work: () => Promise<unknown>): Promise<Record<string, number>> {
  const before = { ...calls };
  await work();
  const made = Object.entries(calls).map(([name, count]) => [name, count - (before[name] ?? 0)] as const);
  return Object.fromEntries(made.filter(([, count]) => count > 0));
}

const tokens = (length: number, last = 1) => {
  const ids = int64s([...Array.from({ length: 2 * length - 1 }, (_, i) => i % 30), last], [2, length]);
  return { input_ids: ids, labels: ids };
};
const LLAMA = { model: fixturePath("lora/llama.onnx"), loss: "causalLm" } as const;

test("a steady step is one submit, and creates nothing", async () => {
  const session = await open({ model: CNN });
  for (const seed of [1, 2]) await session.step(cnnData(4, seed));
  expect(await callsOf(() => session.step(cnnData(4, 3)))).toEqual({
    finish: 1,
    dispatchWorkgroups: expect.any(Number),
  });
});

test("a new length compiles no shader", async () => {
  const session = await open(LLAMA);
  await session.step(tokens(7));
  for (const length of [5, 8, 13]) {
    expect(await callsOf(() => session.step(tokens(length)))).not.toHaveProperty("createComputePipeline");
  }
});

test("the update of hundreds of parameters, with clipping, is the CPU's and takes few dispatches", async () => {
  const names = Array.from({ length: 200 }, (_, i) => `part${i}.weight`);
  const initializers = Object.fromEntries(names.map((name, i) => [name, randomFloats([1, 1 + 41 * i], i + 1)]));
  const nodes = [node("Concat", names, "all", { axis: 1 }), node("Mul", ["all", "x"], "y")];
  const model = buildModel({ inputs: { x: [1, 1] }, outputs: { y: [1, "n"] }, initializers, nodes });
  const options = { model, loss: "mse", trainable: names, optimizer: { type: "adamw", maxGradNorm: 1e-3 } } as const;
  const [session, reference] = [await open(options), await open({ ...options, backend: "cpu" })];
  const feeds = { x: floats([2], [1, 1]), labels: randomFloats([1, (await session.toBuffer()).length]) };
  for (const each of [session, reference]) await each.step(feeds);
  await reference.optimizerStep();
  expect((await callsOf(() => session.optimizerStep())).dispatchWorkgroups).toBeLessThan(20);
  expectClose(await session.toBuffer(), await reference.toBuffer(), { relative: 1e-6 });
});

test("the gradients of many biases are stored by one dispatch", async () => {
  async function dispatchesWith(depth: number) {
    const layers = Array.from({ length: depth }, () => nn.dense({ units: 4, activation: "relu" }));
    const session = await open({ model: nn.sequential([4], layers), loss: "mse" });
    const step = () => session.step({ input: randomFloats([2, 4]), labels: randomFloats([2, 4]) });
    return (await callsOf(step)).dispatchWorkgroups!;
  }
  // Three products, the activation's gradient and the bias's sum.
  expect((await dispatchesWith(12)) - (await dispatchesWith(2))).toBe(10 * 5);
});

test("gradients whose squares overflow are clipped as on the CPU", async () => {
  const optimizer = { type: "sgd", learningRate: 1, maxGradNorm: 1 } as const;
  const weights = [];
  for (const backend of ["webgpu", "cpu"] as const) {
    const session = await open({ optimizer, backend });
    await session.forward({ input: mlpData(2).input! });
    await session.backward({ [session.outputNames(false)[0]!]: randomFloats([2, 5], 1, 1e25) });
    await session.optimizerStep();
    weights.push(await session.toBuffer());
  }
  expectClose(weights[0], weights[1]);
});

test.for([37, -38, 2 ** 32])("the token %i gives the CPU's error, and changes nothing", async (token) => {
  const [session, reference] = [await open(LLAMA), await open({ ...LLAMA, backend: "cpu" })];
  const bad = { ...tokens(5), input_ids: tokens(5, token).input_ids };
  const before = await bitsOf(session);
  const error = (await reference.step(bad).catch((reason: unknown) => reason)) as Error;
  await expectFailure(session.step(bad), "INVALID_ARGUMENT", error.message);
  expect(await bitsOf(session)).toBe(before);
  expectClose((await session.step(tokens(5))).loss, (await reference.step(tokens(5))).loss);
});

const RUN = { epochs: 3, batchSize: 4 };

test("a run resumes to the same bits, and moves between the back ends in both directions", async () => {
  const data = cnnData(12);
  const whole = await open({ model: CNN, optimizer: "sgd" });
  await whole.fit(data, RUN);
  for (const [first, second] of [
    ["webgpu", "webgpu"],
    ["webgpu", "cpu"],
    ["cpu", "webgpu"],
  ] as const) {
    const checkpoint = temporary();
    await fitUntil(await open({ model: CNN, optimizer: "sgd", backend: first }), 4, data, { ...RUN, checkpoint });
    const resumed = await open({ model: CNN, optimizer: "sgd", backend: second }, 99);
    await resumed.fit(data, { ...RUN, checkpoint });
    expect(resumed.backend).toBe(second);
    expectClose(await resumed.toBuffer(false), await whole.toBuffer(false), { relative: first === second ? 0 : 1e-5 });
  }
});

test("a lost device is RUNTIME, and the run resumes on a new one", async () => {
  const [data, checkpoint] = [mlpData(12), { location: temporary(), everySteps: 2 }];
  const whole = await open();
  await whole.fit(data, RUN);
  const expected = await bitsOf(whole);
  const onStep = ({ step }: { step: number }): void => {
    if (step === 5) faults.loseDevice();
  };
  await expectFailure((await open()).fit(data, { ...RUN, checkpoint, onStep }), "RUNTIME", "The GPU was lost");
  const resumed = await open({}, 99);
  await resumed.fit(data, { ...RUN, checkpoint });
  expect(await bitsOf(resumed)).toBe(expected);
});

test("a batch that the device has no memory for changes nothing, and a smaller one runs", async () => {
  const [session, unbroken] = [await open({ model: CNN }), await open({ model: CNN })];
  for (const each of [session, unbroken]) await each.step(cnnData(4));
  faults.tooLarge = 1 << 20;
  onTestFinished(() => void (faults.tooLarge = Infinity));
  await expectFailure(session.step(cnnData(2000)), "OUT_OF_MEMORY", "smaller batch");
  for (const each of [session, unbroken]) await each.step(cnnData(4));
  expect(await bitsOf(session)).toBe(await bitsOf(unbroken));
});

test("activations may fill several bindings, but one tensor that is larger is refused with advice", async () => {
  const nodes = [
    node("Mul", ["x", "w.weight"], "wide"),
    node("Softmax", ["wide"], "shares"),
    node("ReduceMax", ["shares"], "y", { axes: [1] }),
  ];
  const model = buildModel({
    opset: 17,
    inputs: { x: ["n", 1] },
    outputs: { y: ["n", 1] },
    initializers: { "w.weight": randomFloats([4096]) },
    nodes,
  });
  const [session, reference] = [await open({ model, loss: "mse" }), await open({ model, loss: "mse", backend: "cpu" })];
  const batch = (rows: number) => ({ x: randomFloats([rows, 1]), labels: randomFloats([rows, 1], 2) });
  await expectFailure(session.trainStep(batch(9000)), "OUT_OF_MEMORY", /134217728 bytes.*smaller batch/);
  expect((await session.estimateMemory({ x: [4200, 1] })).activationBytes).toBeGreaterThan(2 ** 27);
  for (const each of [session, reference]) await each.trainStep(batch(4200));
  expectClose(await session.getGradient("w.weight"), await reference.getGradient("w.weight"));
});

test("a model whose tensors lie on many small pages trains to the same bits", async () => {
  const layers = Array.from({ length: 12 }, (_, i) => i);
  const model = buildModel({
    inputs: { x0: ["n", 64] },
    outputs: { x12: ["n", 64] },
    initializers: Object.fromEntries(layers.map((i) => [`${i}.weight`, randomFloats([64, 64], i + 1, 0.2)])),
    nodes: layers.map((i) => node("MatMul", [`x${i}`, `${i}.weight`], `x${i + 1}`)),
  });
  async function train() {
    await using session = await TrainingSession.create({ model, loss: "mse" });
    for (const seed of [1, 2]) await session.step({ x0: randomFloats([2, 64], seed), labels: randomFloats([2, 64]) });
    return await bitsOf(session);
  }
  const expected = await train();
  onTestFinished(() => void (faults.bindingBytes = Infinity));
  faults.bindingBytes = 1 << 15;
  const { createBuffer } = await callsOf(async () => expect(await train()).toBe(expected));
  expect(createBuffer).toBeGreaterThan(2 * layers.length);
});

const same: CustomOp = {
  domain: "com.example",
  name: "Same",
  outputs: (inputs) => inputs,
  forward: ([x], [y]) => (y!.data as Float32Array).set(x!.data as Float32Array),
};

function layerOf(width: number, custom = false) {
  const first = custom ? { ...node("Same", ["x"], "same"), domain: "com.example" } : node("Identity", ["x"], "same");
  const model = buildModel({
    inputs: { x: ["n", 1000] },
    outputs: { y: ["n", width] },
    initializers: { "fc.weight": randomFloats([1000, width]), "fc.bias": randomFloats([width]) },
    nodes: [first, node("Gemm", ["same", "fc.weight", "fc.bias"], "y")],
  });
  return { model, loss: "mse" as const, customOps: [same] };
}

test("a custom operator is refused by name", () =>
  expectFailure(TrainingSession.create(layerOf(2, true)), "UNSUPPORTED", /custom operator com.example::Same.*"cpu"/));

test("so is one inside a function", async () => {
  const options = layerOf(2, true);
  const file = readModel(options.model);
  const [custom, { opsetImport }] = [file.graph.node[0]!, file];
  const wrapper = { name: "Wrapper", domain: "com.example", input: ["x"], output: ["same"] };
  file.functions = [create(FunctionProtoSchema, { ...wrapper, node: [custom], opsetImport })];
  file.graph.node[0] = { ...custom, opType: "Wrapper" };
  await expectFailure(
    TrainingSession.create({ ...options, model: writeModel(file) }),
    "UNSUPPORTED",
    /com.example::Same/,
  );
});

test("auto takes hardware for a large model that it can run, and always says why", async () => {
  const choiceOf = async (options: object) => {
    const session = await open({ ...options, backend: "auto" });
    // The reason outlasts a change of what trains, which a shared state does not allow.
    if (!("checkpointState" in options)) await session.setTrainable([session.parameters.at(-1)!.name]);
    return `${session.backend}: ${session.description.backendReason}`;
  };
  expect(await choiceOf(layerOf(1000))).toMatch(/^cpu: .*software/);

  onTestFinished(async () => {
    Object.assign(faults, { isHardware: false, bindingBytes: Infinity });
    await shutdown();
  });
  faults.isHardware = true;
  await shutdown();
  expect(await choiceOf(layerOf(1000))).toMatch(/^webgpu: .*large enough/);
  const constant = nn.sequential([1000], [nn.dense({ units: 1000, trainable: false }), nn.dense({ units: 3 })]);
  expect(await choiceOf({ model: constant })).toMatch(/^webgpu/);
  expect(await choiceOf(layerOf(10))).toMatch(/^cpu: .*10010 weights, too few/);
  expect(await choiceOf(layerOf(1000, true))).toMatch(/^cpu: .*com.example::Same/);
  const { checkpointState } = await open({ ...layerOf(1000), backend: "cpu" });
  expect(await choiceOf({ ...layerOf(1000), checkpointState })).toMatch(/^cpu: .*in use/);
  faults.bindingBytes = 1 << 20;
  expect(await choiceOf(layerOf(1000))).toMatch(/^cpu: .*"fc.weight"/);
  expect(await choiceOf({ model: constant })).toMatch(/^cpu: .*kernel/);
});

test("generate keeps its cache on the device", async () => {
  const options = { model: fixturePath("lora/llama-past.onnx"), loss: "causalLm" } as const;
  const [session, reference] = [await open(options), await open({ ...options, backend: "cpu" })];
  const settings = { maxNewTokens: 100, repetitionPenalty: 3 };
  const expected = await reference.generate([3, 1, 4], settings);
  const before = { ...traffic };
  expect(await session.generate([3, 1, 4], settings)).toEqual(expected);
  // A token's mask goes there, and its 37 logits and a status come back.
  expect((traffic.sent - before.sent) / 100).toBeLessThan(8 * 128);
  expect((traffic.read - before.read) / 100).toBe(4 * 37 + 16);
});

test("a state is shared on one back end, and copied to another", async () => {
  const trainer = await open();
  const checkpointState = trainer.checkpointState;
  const follower = await open({ checkpointState, backend: undefined });
  const apart = await open({ checkpointState, backend: "cpu" });
  expect((await open({ checkpointState, backend: undefined, trainable: "none" })).backend).toBe("webgpu");
  const before = await bitsOf(apart);
  await trainer.step(mlpData(4));
  expect([follower.backend, apart.backend]).toEqual(["webgpu", "cpu"]);
  expect(await bitsOf(follower)).toBe(await bitsOf(trainer));
  expect(await bitsOf(apart)).toBe(before);

  await using loaded = await CheckpointState.load(await checkpointState.toBytes());
  expect(await bitsOf(await open({ checkpointState: loaded }))).toBe(await bitsOf(trainer));
});

test("a profile has the time and the work of each product", async () => {
  const session = await open();
  const products = (await session.profile(mlpData(8))).filter(({ flops }) => flops > 0);
  const onCpu = (await (await open({ backend: "cpu" })).profile(mlpData(8))).filter(({ flops }) => flops > 0);
  expect(products.map(({ kernel, flops }) => [kernel, flops])).toEqual(
    onCpu.map(({ kernel, flops }) => [kernel, flops]),
  );
  expect(products.every(({ milliseconds }) => milliseconds > 0)).toBe(true);
});

test("without an adapter, or without WebGPU, it says so", async () => {
  onTestFinished(async () => {
    await shutdown();
    configure({ gpu });
  });
  for (const [given, reason] of [
    [{ requestAdapter: () => Promise.resolve(null) }, "no adapter"],
    [undefined, "configure({ gpu })"],
  ] as const) {
    await shutdown();
    configure({ gpu: given });
    await expectFailure(TrainingSession.create({ model: MLP }), "UNSUPPORTED", reason);
    const { backend, description } = await open({ backend: "auto" });
    expect([backend, description.backendReason]).toEqual(["cpu", expect.stringContaining(reason)]);
  }
  await shutdown();
  expect(() => configure({ gpu, worker: true })).toThrow("worker: false");
});
