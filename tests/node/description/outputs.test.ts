// Logits or probabilities, and where a head goes. The expected values come from ONNX Runtime's.
import { describe, expect, test } from "vitest";

import { expectFailure, trainableNames } from "../api/support.js";
import { expectClose, floats, int64s, named, node, type NodeSpec, randomFloats, runInOrt } from "../support/index.js";
import { mean, type Tensors, toNumbers } from "../support/index.js";
import { dense, denseWeights, FLOAT, modelOf, quietly } from "./support.js";

const x = randomFloats([4, 4], 9);
const numbers: Tensors = {
  one: floats([1], []),
  half: floats([0.5], []),
  last: int64s([-1]),
  step: floats([1 / 255], []),
};

const spelledOut = [
  node("Exp", ["z"], "e"),
  node("ReduceSum", ["e", "last"], "sum"),
  node("Reciprocal", ["sum"], "share"),
  node("Mul", ["e", "share"], "y"),
];
const joined = [
  node("Sigmoid", ["z"], "p"),
  node("Sub", ["one", "p"], "q"),
  node("Concat", ["q", "p"], "y", { axis: 1 }),
];
const quantized = [
  node("Softmax", ["z"], "p"),
  node("QuantizeLinear", ["p", "step"], "q"),
  node("DequantizeLinear", ["q", "step"], "y"),
];
const ENDINGS: [string, number, NodeSpec[], string?][] = [
  ["a softmax spelled with a reciprocal", 3, spelledOut],
  ["the exponential of a log-softmax", 3, [node("LogSoftmax", ["z"], "l"), node("Exp", ["l"], "y")]],
  ["p and 1 - p", 1, joined],
  ["a quantized softmax", 3, quantized, "p"],
];

function classifier(classes: number, ending: NodeSpec[], scale = 1, shown = "y"): Uint8Array {
  const stored = { ...denseWeights("in", 4, 6), ...denseWeights("fc", 6, classes, scale), ...numbers };
  const layers = [dense("in", "x", "h"), node("Relu", ["h"], "features"), dense("fc", "features", "z")];
  return modelOf([...layers, ...ending], stored, { outputs: { [shown]: FLOAT } });
}

describe("probabilities", () => {
  const labels = [0, 1, 1, 0];
  const averaged = [
    node("Softmax", ["z"], "a"),
    node("Neg", ["z"], "other"),
    node("Softmax", ["other"], "b"),
    node("Add", ["a", "b"], "both"),
    node("Mul", ["both", "half"], "y"),
  ];

  const mixed = [
    node("Softmax", ["z"], "gate"),
    node("Unsqueeze", ["gate", "last"], "shares"),
    node("Unsqueeze", ["z", "last"], "column"),
    node("Transpose", ["column"], "row", { perm: [0, 2, 1] }),
    node("Mul", ["column", "row"], "experts"),
    node("Softmax", ["experts"], "each"),
    node("Mul", ["shares", "each"], "terms"),
    node("Transpose", ["terms"], "byClass", { perm: [0, 2, 1] }),
    node("ReduceSum", ["byClass", "last"], "y", { keepdims: 0 }),
  ];

  test.each<(typeof ENDINGS)[number]>([
    ...ENDINGS,
    ["the mean of two softmaxes", 3, averaged],
    ["a mixture of experts", 3, mixed],
  ])("crossEntropy of %s is -log p", async (_, classes, ending, exact = "y") => {
    const p = toNumbers(named(await runInOrt(classifier(classes, ending, 1, exact), { x }), exact));
    const session = await quietly(classifier(classes, ending), { loss: "crossEntropy" });
    expect(session.description).toMatchObject({ losses: [{ output: "y", takes: "probabilities" }], warnings: [] });
    const expected = mean(labels.map((label, row) => -Math.log(p[(row * p.length) / 4 + label]!)));
    expectClose((await session.trainStep({ x, labels: int64s(labels) })).loss, expected);
  });

  test("keep their loss and gradient where they round to 0 and 1", async () => {
    const viaLogits = await quietly(classifier(1, [node("Identity", ["z"], "y")], 80), { loss: "bceWithLogits" });
    const session = await quietly(classifier(1, joined, 80), { loss: "crossEntropy" });
    const logits = toNumbers(named(await viaLogits.predict({ x }), "y"));
    const wrong = logits.map((logit) => (logit > 0 ? 0 : 1));
    expect(Math.max(...logits.map(Math.abs))).toBeGreaterThan(20);
    const expected = mean(logits.map((logit) => Math.log1p(Math.exp(Math.abs(logit)))));
    expectClose((await session.trainStep({ x, labels: int64s(wrong) })).loss, expected);
    await viaLogits.trainStep({ x, labels: floats(wrong) });
    expectClose(toNumbers(await session.getGradient("fc.weight")), toNumbers(await viaLogits.getGradient("fc.weight")));
  });

  test("bceWithLogits takes a sigmoid that is spelled out, unless it is told otherwise", async () => {
    const ending = [
      node("Neg", ["z"], "n"),
      node("Exp", ["n"], "e"),
      node("Add", ["e", "one"], "d"),
      node("Div", ["one", "d"], "y"),
    ];
    const model = classifier(1, ending);
    const p = toNumbers(named(await runInOrt(model, { x }), "y"));
    const bce = (values: number[]) => mean(values.map((value, row) => -Math.log(labels[row] ? value : 1 - value)));
    const lossWith = async (takes?: "logits") => {
      const session = await quietly(model, { loss: { type: "bceWithLogits", ...(takes && { takes }) } });
      return (await session.evalStep({ x, labels: floats(labels) })).loss;
    };
    expectClose(await lossWith(), bce(p));
    expectClose(await lossWith("logits"), bce(p.map((value) => 1 / (1 + Math.exp(-value)))));
    await expectFailure(quietly(model, { loss: { type: "mse", takes: "logits" } }), "INVALID_ARGUMENT", /takes/);
  });

  test("beside other numbers give a warning, and a gate gives none", async () => {
    const describe = async (last: NodeSpec) =>
      (await quietly(classifier(3, [node("Sigmoid", ["z"], "p"), last]), { loss: "bceWithLogits" })).description;
    const [mixed, gated] = [
      await describe(node("Concat", ["z", "p"], "y", { axis: 1 })),
      await describe(node("Mul", ["z", "p"], "y")),
    ];
    expect(mixed).toMatchObject({ losses: [{ takes: "logits" }], warnings: [expect.stringContaining("`takes`")] });
    expect(gated).toMatchObject({ losses: [{ takes: "logits" }], warnings: [] });
  });
});

describe("a head", () => {
  const options = { loss: "crossEntropy", head: { classes: 2 } } as const;

  /** Its logits are its own layer on the mean of ONNX Runtime's features, whose axis `axis` has `width` of them. */
  async function expectReads(build: (shown: string) => Uint8Array, feeds: Tensors, width: number, axis: number) {
    const session = await quietly(build("y"), options);
    expect(session.description).toMatchObject({ head: { from: "features", features: width }, warnings: [] });
    const features = named(await runInOrt(build("features"), feeds), "features");
    const inner = features.dims
      .slice(axis)
      .slice(1)
      .reduce((a, b) => a * b, 1);
    const [rows = 0] = features.dims;
    const values = toNumbers(features);
    const pooled = (row: number, k: number) =>
      mean(
        values.filter((_, i) => Math.floor((i * rows) / values.length) === row && Math.floor(i / inner) % width === k),
      );
    const parameter = async (name: string) => toNumbers(await session.checkpointState.getParameter(name));
    const [weight, bias] = [await parameter("head.weight"), await parameter("head.bias")];
    const expected = Array.from({ length: rows }).flatMap((_, row) =>
      bias.map((sum, c) =>
        weight.slice(c * width, (c + 1) * width).reduce((all, w, k) => all + w * pooled(row, k), sum),
      ),
    );
    expectClose(toNumbers(named(await session.predict(feeds), "logits")), expected);
    expectClose(toNumbers(named(await runInOrt(await session.exportModelForInferencing(), feeds), "logits")), expected);
  }

  test.each(ENDINGS)("replaces the classifier before %s", async (_, classes, ending) => {
    await expectReads((shown) => classifier(classes, ending, 1, shown), { x }, 6, 1);
  });

  const stored = {
    filter: randomFloats([6, 5, 3, 3], 2),
    wide: randomFloats([2, 6, 3, 3], 3),
    cube: randomFloats([6, 1, 3], 4),
    matrix: int64s([6, 3]),
    rows: int64s([0, 6, 7, -1]),
  };
  const convolution = node("Conv", ["x", "filter"], "maps", { pads: [1, 1, 1, 1] });
  const image = (nodes: NodeSpec[], dims: (string | number)[]) => (shown: string) =>
    modelOf([convolution, ...nodes], stored, { inputs: { x: dims }, outputs: { [shown]: FLOAT } });
  const free = ["n", "channels", "height", "width"];

  test.each<[string, NodeSpec[], number]>([
    [
      "a segmenter's last convolution",
      [node("Relu", ["maps"], "features"), node("Conv", ["features", "wide"], "z"), node("Sigmoid", ["z"], "y")],
      1,
    ],
    [
      "a reshaped matrix, on channels that come last",
      [
        node("Transpose", ["maps"], "features", { perm: [0, 2, 3, 1] }),
        node("Reshape", ["cube", "matrix"], "m"),
        node("MatMul", ["features", "m"], "y"),
      ],
      -1,
    ],
    [
      "a classifier that no trial size reaches",
      [
        node("Reshape", ["maps", "rows"], "features"),
        node("Conv", ["features", "wide"], "z"),
        node("Softmax", ["z"], "y"),
      ],
      1,
    ],
  ])("replaces %s, with the channel axis free", async (_, nodes, axis) => {
    await expectReads(image(nodes, free), { x: randomFloats([2, 5, 21, 3]) }, 6, axis);
  });

  test("reads a backbone that ends in an activation, and warns if that layer narrows", async () => {
    const describe = async (outputs: number, activation: string) =>
      (await quietly(classifier(outputs, [node(activation, ["z"], "y")]), options)).description;
    expect(await describe(6, "Tanh")).toMatchObject({ head: { from: "y" }, warnings: [] });
    expect(await describe(3, "Relu")).toMatchObject({
      head: { from: "y" },
      warnings: [expect.stringContaining('head.from to "features"')],
    });
    expect(await describe(3, "Tanh")).toMatchObject({
      head: { from: "features" },
      warnings: [expect.stringContaining('head.from to "y"')],
    });
  });

  test("warns where two last layers are joined", async () => {
    const ending = [dense("fc", "features", "other"), node("Concat", ["z", "other"], "y", { axis: 1 })];
    const { description } = await quietly(classifier(3, ending), options);
    expect(description).toMatchObject({ head: { from: "y" }, warnings: [expect.stringContaining("head.from")] });
  });

  test("takes the position that the model picks after its classifier", async () => {
    const nodes = [
      node("Tanh", ["x"], "features"),
      node("MatMul", ["features", "w"], "z"),
      node("Gather", ["z", "end"], "y", { axis: 1 }),
    ];
    const model = modelOf(
      nodes,
      { w: randomFloats([4, 3]), end: int64s([-1], []) },
      { inputs: { x: ["n", "steps", 4] } },
    );
    expect((await quietly(model, options)).description.head).toMatchObject({ from: "features", pool: "last" });
  });

  test("warns where nothing shows the features' axis, and a checkpoint keeps the answer", async () => {
    const model = modelOf([node("Relu", ["x"], "y")], {}, { inputs: { x: ["n", 5, 5, 3] } });
    expect((await quietly(model, options)).description.warnings).toEqual([expect.stringContaining("head.axis")]);
    const told = await quietly(model, { ...options, head: { classes: 2, axis: -1 } });
    const again = await quietly(model, { checkpointState: await told.checkpointState.toBytes() });
    expect(again.description).toMatchObject({ head: { from: "y", pool: "mean", features: 3, axis: -1 }, warnings: [] });
  });
});

describe("an output that is a constant", () => {
  const version = [node("Identity", ["val_3"], "version"), dense("fc", "x", "scores")];
  const stored = { val_3: floats([3]), ...denseWeights("fc", 4, 3) };

  test("is not the one that is scored", async () => {
    const session = await quietly(modelOf(version, stored, { outputs: { version: FLOAT, scores: FLOAT } }));
    expect(session.description.losses[0]!.output).toBe("scores");
  });

  test("is warned of if the others are sampled", async () => {
    const nodes = [...version, node("Multinomial", ["scores"], "action")];
    const session = await quietly(modelOf(nodes, stored, { outputs: { version: FLOAT, action: { type: "int32" } } }));
    expect(session.description.warnings).toEqual([expect.stringMatching(/Nothing will train.*`output`/)]);
  });
});

test("LoRA leaves out a classifier whose softmax is spelled out", async () => {
  const nodes = [
    dense("in", "x", "h"),
    node("Relu", ["h"], "t"),
    dense("fc", "t", "z"),
    node("Exp", ["z"], "e"),
    node("ReduceSum", ["e", "last"], "sum"),
    node("Div", ["e", "sum"], "y"),
  ];
  const session = await quietly(
    modelOf(nodes, { ...denseWeights("in", 4, 8), ...denseWeights("fc", 8, 3), last: int64s([-1]) }),
    { lora: {} },
  );
  expect(trainableNames(session)).toEqual(["in.lora_A.weight", "in.lora_B.weight"]);
});
