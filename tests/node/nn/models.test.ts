import { readFileSync } from "node:fs";
import { inspect, tensor } from "ontrain";
import * as nn from "ontrain/nn";
import { describe, expect, test } from "vitest";
import { mlpData } from "../api/support.js";
import {
  expectClose,
  floats,
  int64s,
  mean,
  named,
  randomFloats,
  readModel,
  readWeights,
  toNumbers,
} from "../support/index.js";
import { expectRefusal, open, predict } from "./support.js";

const ones = (...dims: number[]) => floats(Array(dims.reduce((a, b) => a * b)).fill(1), dims);
const mlp = (activation?: nn.Activation) => [
  nn.dense({ units: 16, activation: "relu" }),
  nn.dense({ units: 5, ...(activation && { activation }) }),
];

describe("starting weights", () => {
  test("depend only on the definition and the seed", () => {
    const first = nn.sequential([20], mlp());
    nn.sequential([3], mlp());
    expect(nn.sequential([20], mlp(), { seed: 0n })).toEqual(first);
    expect(nn.sequential([20], mlp(), { seed: 1 })).not.toEqual(first);
    const twins = readWeights(nn.sequential([2], [nn.dense({ units: 2 }), nn.dense({ units: 2 })]));
    expect(Object.keys(twins)).toEqual(["dense_1/kernel", "dense_1/bias", "dense_2/kernel", "dense_2/bias"]);
    expect(twins["dense_1/kernel"]).not.toEqual(twins["dense_2/kernel"]);
    // Saved runs resume only on the same model, so these may never change.
    expect(toNumbers(twins["dense_1/kernel"]!)).toMatchInlineSnapshot(`
      [
        -0.29788970947265625,
        -0.044196195900440216,
        0.008044748567044735,
        -0.4778825044631958,
      ]
    `);
  });

  // A normal distribution that is cut at two deviations keeps this share of its deviation.
  const CUT = 0.8796;
  const [fanIn, fanOut] = [9 * 20, 9 * 60];
  const normal = (variance: number) => [0, CUT * Math.sqrt(variance), 2 * Math.sqrt(variance)] as const;
  const uniform = (variance: number) => [0, Math.sqrt(variance), Math.sqrt(3 * variance)] as const;

  test.each<[nn.Initializer | undefined, number, number, number]>([
    [undefined, ...normal(2 / (fanIn + fanOut))],
    ["glorotUniform", ...uniform(2 / (fanIn + fanOut))],
    ["heNormal", ...normal(2 / fanIn)],
    ["heUniform", ...uniform(2 / fanIn)],
    ["leCunNormal", ...normal(1 / fanIn)],
    ["leCunUniform", ...uniform(1 / fanIn)],
    [{ type: "varianceScaling", scale: 3, mode: "fanOut" }, ...normal(3 / fanOut)],
    ["truncatedNormal", ...normal(0.05 ** 2)],
    ["randomUniform", ...uniform(0.05 ** 2 / 3)],
    [{ type: "randomNormal", mean: 1, stddev: 2 }, 1, 2, Infinity],
    [{ type: "constant", value: 3 }, 3, 0, 0],
  ])("%j has its mean, deviation and bounds", (kernelInitializer, centre, deviation, bound) => {
    const layer = nn.conv2d({
      name: "it",
      filters: 60,
      kernelSize: 3,
      ...(kernelInitializer && { kernelInitializer }),
    });
    const centred = toNumbers(named(readWeights(nn.sequential([3, 3, 20], [layer])), "it/kernel")).map(
      (x) => x - centre,
    );
    // Four standard errors, for 10,800 draws.
    expect(Math.abs(mean(centred))).toBeLessThanOrEqual(0.04 * deviation);
    expectClose(Math.sqrt(mean(centred.map((x) => x * x))), deviation, { relative: 0.03 });
    expect(Math.max(...centred.map(Math.abs))).toBeLessThanOrEqual(bound);
  });

  test("of an LSTM are orthogonal, and open the forget gate on request", () => {
    const weights = readWeights(nn.sequential([2, 2], [nn.lstm({ units: 3, unitForgetBias: true })]));
    expect(toNumbers(weights["lstm_1/bias"]!)).toEqual([0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0]);
    const rows = [0, 12, 24].map((at) => toNumbers(weights["lstm_1/recurrent_kernel"]!).slice(at, at + 12));
    const products = rows.flatMap((a) => rows.map((b) => a.reduce((sum, value, at) => sum + value * b[at]!, 0)));
    expectClose(products, [1, 0, 0, 0, 1, 0, 0, 0, 1], { relative: 1e-6 });
  });

  test("can be given", async () => {
    const layers = [
      nn.embedding({ inputDim: 2, outputDim: 2, embeddingsInitializer: tensor([1, 2, 3, 4], [2, 2]) }),
      nn.dense({ units: 2, kernelInitializer: { type: "identity", gain: 2 }, biasInitializer: "ones" }),
    ];
    const output = await predict(nn.sequential([null], layers), { input: int64s([1, 0], [1, 2]) });
    expect(toNumbers(output)).toEqual([7, 9, 3, 5]);
  });
});

test("a model declares which tensors are weights, whatever they look like", async () => {
  const model = nn.sequential(
    [20],
    [
      nn.normalization({ from: randomFloats([8, 20]) }),
      nn.dense({ name: "fixed", units: 4, trainable: false }),
      (x) => x.matmul(randomFloats([4, 4])).mul(1.1791283),
      nn.batchNormalization({ center: false }),
      nn.prelu(),
    ],
  );
  const { tensors, warnings } = await inspect(model);
  const withRole = (wanted: string) => tensors.filter(({ role }) => role === wanted).map(({ name }) => name);
  expect(withRole("weight")).toEqual(["batchNormalization_1/gamma", "prelu_1/alpha"]);
  expect(withRole("statistic")).toEqual(["batchNormalization_1/moving_mean", "batchNormalization_1/moving_variance"]);
  expect(withRole("constant")).toHaveLength(7);
  expect(warnings).toEqual([]);
});

test("a layer that is used twice shares its weights, and inputs keep their order", async () => {
  const [a, b] = [nn.input("a", [2]), nn.input("b", [2])];
  const shared = nn.dense({ units: 1, useBias: false });
  const y = shared(b).add(shared(a));
  const session = await open(nn.model({ y, again: y }));
  expect([session.inputNames(), session.outputNames()]).toEqual([
    ["a", "b"],
    ["y", "again"],
  ]);
  await session.forward({ a: tensor([1, 2], [1, 2]), b: tensor([10, 20], [1, 2]) });
  await session.backward({ y: ones(1, 1) });
  expect(toNumbers(await session.getGradient("dense_1/kernel"))).toEqual([11, 22]);
});

test("a model learns, and as well with a final softmax", async () => {
  const data = mlpData(96);
  const [logits, probabilities] = await Promise.all(
    ([undefined, "softmax"] as const).map(async (activation) => {
      const optimizer = { type: "adam", learningRate: 0.03 } as const;
      const session = await open(nn.sequential([20], mlp(activation)), { loss: "crossEntropy", optimizer });
      await session.fit(data, { epochs: 15 });
      return session.evaluate(data);
    }),
  );
  expect(logits!.accuracy).toBeGreaterThan(0.95);
  expectClose(probabilities!.loss, logits!.loss);
});

test("patterns, LoRA and a head find the layers", async () => {
  const model = nn.sequential(
    [6, 2],
    [nn.conv1d({ filters: 4, kernelSize: 2 }), nn.layerNormalization(), nn.flatten(), ...mlp("softmax")],
  );
  const trained = async (options: Parameters<typeof open>[1]) =>
    (await open(model, options)).description.tensors.filter(({ trainable }) => trainable).map(({ name }) => name);
  expect(await trained({ trainable: ["conv1d_1"] })).toEqual(["conv1d_1/kernel", "conv1d_1/bias"]);
  expect(await trained({ lora: { targets: ["dense_1"] } })).toEqual(["dense_1.lora_A.weight", "dense_1.lora_B.weight"]);
  expect((await open(model, { head: { classes: 2 } })).description.head?.features).toBe(16);
});

test("the reference has every function of the entry, and every method of a value", () => {
  const reference = readFileSync("docs/api-nn.md", "utf8");
  const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(nn.constant(1))).filter(
    (name) => name !== "constructor",
  );
  const names = [...Object.keys(nn), ...methods].map((name) => name.replace("2D", "2d"));
  expect(names.filter((name) => !new RegExp(`^\\| .(readonly )?${name}\\b`, "m").test(reference))).toEqual([]);
});

describe("dropout", () => {
  const input = ones(8, 5, 40);
  const identity = {
    units: 40,
    activation: "linear",
    kernelInitializer: "identity",
    recurrentInitializer: "zeros",
  } as const;

  test.each<[string, nn.Layer, boolean]>([
    ["dropout", nn.dropout({ rate: 0.75 }), false],
    ["noiseShape", nn.dropout({ rate: 0.75, noiseShape: [null, 1, 40] }), true],
    ["spatialDropout1d", nn.spatialDropout1d({ rate: 0.75 }), true],
    ["a recurrent layer's", nn.simpleRNN({ ...identity, dropout: 0.75, returnSequences: true }), true],
  ])("%s is active in training only", async (_, layer, sameAtEveryStep) => {
    const session = await open(nn.sequential([null, 40], [layer, nn.prelu({ sharedAxes: [1] })]));
    expect((await session.predict({ input })).output).toEqual(input);
    const pass = async () => toNumbers((await session.forward({ input })).output!);
    const kept = await pass();
    expect(new Set(kept)).toEqual(new Set([0, 4]));
    expectClose(kept.filter(Boolean).length / kept.length, 0.25, { absolute: 0.08 });
    expect(String(kept.slice(0, 40)) === String(kept.slice(40, 80))).toBe(sameAtEveryStep);
    expect(kept.slice(0, 40)).not.toEqual(kept.slice(200, 240));
    expect(await pass()).not.toEqual(kept);
  });

  test.each([0, 0.5])("of attention, at %d", async (dropout) => {
    const session = await open(nn.sequential([5, 40], [nn.multiHeadAttention({ numHeads: 2, keyDim: 2, dropout })]));
    const [trained, predicted] = [await session.forward({ input }), await session.predict({ input })];
    const distance = Math.max(
      ...toNumbers(trained.output!).map((x, at) => Math.abs(x - Number(predicted.output!.data[at]))),
    );
    expect(distance > 1e-4).toBe(dropout > 0);
  });
});

test.each([true, false])("batchNormalization moves its averages by its momentum, with scale: %s", async (scale) => {
  const model = nn.sequential([1], [nn.batchNormalization({ name: "norm", momentum: 0.75, scale })]);
  const session = await open(model, { loss: "mse" });
  await session.step({ input: tensor([2, 6], [2, 1]), labels: ones(2, 1) });
  expectClose(await session.checkpointState.getParameter("norm/moving_mean"), [1]);
});

test("normalization gives each feature the mean 0 and the deviation 1, and only shifts one that never varies", async () => {
  const from = tensor([1, 10, 5, 3, 10, 5, 1, 30, 5, 3, 30, 5], [2, 2, 3]);
  const input = tensor([4, 0, 7, 2, 20, 5], [1, 2, 3]);
  const through = (axis?: nn.Axes) =>
    predict(nn.sequential([2, 3], [nn.normalization({ from, ...(axis && { axis }) })]), { input });
  expectClose(await through(), [2, -2, 2, 0, 0, 0]);
  expectClose(await through([1, 2]), [3, -2, 2, -1, 0, 0]);
  expectClose(
    await through([]),
    toNumbers(input).map((x) => (x - 9) / Math.sqrt(2120 / 12 - 81)),
  );
});

test("the batch's axis has one name, in inputs and outputs", () => {
  const { graph } = readModel(nn.sequential([null, 3], [nn.gru({ units: 2, returnSequences: true })]));
  const shapes = [...graph.input, ...graph.output].map(({ type }) =>
    (type!.value.value as any).shape.dim.map(({ value }: any) => value.value),
  );
  expect(shapes).toEqual([
    ["batch", undefined, 3n],
    ["batch", undefined, 2n],
  ]);
});

const x = nn.input("x", [5, 3]);
const dense = nn.dense({ units: 2 });
const conv = { filters: 2, kernelSize: 2 };

test.each<[() => unknown, RegExp]>([
  [
    () => nn.sequential([5, 3], [nn.flatten(), nn.conv1d(conv)]),
    /^In layers\[1\]: conv1d: .* \[batch, steps, channels\], but it has \[batch, 15\]/,
  ],
  [
    () => nn.conv1d({ name: "wide", filters: 2, kernelSize: 6 })(x),
    /^conv1d "wide": its window of 6 .* axis 1 of \[batch, 5, 3\]/,
  ],
  [() => nn.conv1d({ ...conv, strides: 2, dilationRate: 2 })(x), /cannot both exceed 1/],
  [() => nn.conv1d({ ...conv, groups: 2 })(x), /2 groups must divide/],
  [() => nn.conv2d({ ...conv, padding: "causal" }), /padding must be one of "valid", "same"/],
  [() => nn.conv2d({ filters: 2, kernelSize: [3] }), /kernelSize must be a number, or an array of 2/],
  [
    () => nn.sequential([null, 3], [nn.flatten(), dense]),
    /dense: axis -1 .* fixed size, but the shape is \[batch, null\]/,
  ],
  [() => [dense(x), dense(x.sum(2))], /kernel is \[3, 2\] from an earlier use, but this one needs \[5, 2\]/],
  [() => dense(x, x), /takes one input, but it is given 2/],
  [() => dense(nn.op("CumSum", [x, 1])), /After nn\.op, give that operator's shape/],
  [() => nn.dense({ units: 2, inputShape: [3] } as never), /dense's options\.inputShape is not an option/],
  [() => nn.dense({ units: 0 }), /units must be an integer of 1 or more/],
  [() => nn.dense({ units: 2, kernelInitializer: tensor([1]) })(x), /has the shape \[1\], but the weight \[3, 2\]/],
  [() => nn.dense({ units: 2, kernelInitializer: { type: "zeros", gain: 1 } }), /gain is not an option/],
  [() => nn.dense({ units: 2, biasInitializer: "orthogonal" })(x), /weight of shape \[2\] cannot be/],
  [() => nn.activation({} as never), /activation must be one of/],
  [() => nn.dropout({ rate: 1 }), /rate must be/],
  [() => nn.dropout({ rate: 0.5, noiseShape: [null, 4, 3] })(x), /does not fit the shape \[batch, 5, 3\]/],
  [() => nn.sequential([5, 3], [nn.flatten as never]), /layers\[0\]: flatten takes options, and gives the layer/],
  [() => nn.sequential([3], [() => undefined as never]), /layers\[0\]: Its result must be a value/],
  [() => nn.add()(x, x.slice(1, 1)), /^add: the shapes \[batch, 5, 3\] and \[batch, 4, 3\]/],
  [() => nn.add()(x), /two inputs or more/],
  [() => nn.dot({ axes: [1, 2] })(x, x), /agree on the axes \[1, 2\]/],
  [() => nn.reshape({ targetShape: [4, -1] })(x), /^reshape: the shape \[batch, 5, 3\] cannot become/],
  [() => nn.cropping1d({ cropping: 3 })(x), /leaves nothing/],
  [() => nn.bidirectional({ layer: dense }), /must be a layer of lstm, gru or simpleRNN, but it is "dense"/],
  [
    () => nn.multiHeadAttention({ numHeads: 1, keyDim: 1 })(x, x, x, x),
    /mask must have the shape \[batch, 5\] or \[batch, 5, 5\]/,
  ],
  [() => nn.normalization({ from: randomFloats([4, 5, 2]) })(x), /\[4, 5, 2\], which does not fit .* \[batch, 5, 3\]/],
  [() => nn.normalization({ from: tensor([1, NaN]) }), /element 1 is NaN/],
  [
    () =>
      nn.sequential(
        [3],
        [1, 2].map((units) => nn.dense({ name: "twin", units })),
      ),
    /"twin" is used twice/,
  ],
  [() => nn.model({ x: x.relu() }), /"x" is used twice/],
  [() => nn.model(x as never), /outputs by name/],
  [() => nn.model({ y: nn.constant(1) }), /depend on no input/],
  [() => nn.model({ y: x.detach() }), /detach is only for losses/],
  [() => nn.loss((feeds, model) => dense(model(feeds).logits!)), /a layer with weights belongs in the model/],
  [
    () => nn.loss((feeds, model) => dense(model(feeds).logits!.reshape([-1, 3]))),
    /A loss cannot have weights, as dense does/,
  ],
  [() => nn.loss((feeds, model) => model({ x }).logits!), /a value of another loss, or of a model/],
  [() => nn.loss((feeds) => nn.model({ y: x.add(feeds.labels!) }) as never), /uses a value of a loss/],
])("%s is refused", expectRefusal);

test("the classes of each pixel are on the last axis, also where the others are as long", async () => {
  const model = nn.sequential([4, 4, 2], [nn.conv2d({ filters: 4, kernelSize: 1 })]);
  const classes = Array.from({ length: 16 }, (_, pixel) => (pixel * pixel) % 3);
  const input = randomFloats([1, 4, 4, 2]);
  const session = await open(model, { loss: "crossEntropy" });
  const logits = toNumbers(named(await session.predict({ input }), "output"));
  const losses = classes.map((label, pixel) => {
    const row = logits.slice(4 * pixel, 4 * pixel + 4);
    return Math.log(row.reduce((sum, x) => sum + Math.exp(x), 0)) - row[label]!;
  });
  const { loss } = await session.evalStep({ input, labels: int64s(classes, [1, 4, 4]) });
  expectClose(loss, losses.reduce((sum, each) => sum + each) / 16);
});

test("a layer too large for a file is refused by name", () => {
  const layers = [nn.flatten(), nn.dense({ units: 4096 })];
  expectRefusal(() => nn.sequential([224, 224, 64], layers), /dense: its kernel would be \[3211264, 4096\]/);
});

test("a head finds the filters of the last convolution, also where the picture is as high as its kernel", async () => {
  const model = nn.sequential([3, 5, 2], [nn.conv2d({ filters: 8, kernelSize: 3, padding: "same" })]);
  expect((await open(model, { head: { classes: 2 } })).description.head).toMatchObject({ features: 8, axis: -1 });
});
