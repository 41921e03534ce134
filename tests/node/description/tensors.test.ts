// Which tensors are weights. Each model is built here, so what was learned is known.
import { create } from "@bufbuild/protobuf";
import { FunctionProtoSchema, ValueInfoProtoSchema } from "onnx-buf";
import { inspect } from "ontrain";
import { describe, expect, test, vi } from "vitest";

import { expectFailure, fitUntil, open, stepsOfFit, temporary, trainableNames } from "../api/support.js";
import {
  fixturePath,
  floats,
  int64s,
  node,
  type NodeSpec,
  randomFloats,
  type Tensors,
  type TestTensor,
} from "../support/index.js";
import { expectClose, named, readModel, runInOrt, writeModel } from "../support/index.js";
import { dense, denseWeights, modelOf, quietly } from "./support.js";

const FC = ["fc.weight", "fc.bias"];
const fc = denseWeights("fc", 4, 3);
const scalar = (value: number): TestTensor => floats([value], []);

function table(rows: number, columns: number, value: (row: number, column: number) => number): TestTensor {
  const values = Array.from({ length: rows * columns }, (_, i) => value(Math.floor(i / columns), i % columns));
  return floats(values, [rows, columns]);
}

describe("fixed constants do not train", () => {
  const between = (op: string) => [dense("in", "x", "h"), node(op, ["h", "c"], "t"), dense("fc", "t", "y")];
  const layers = (width: number, next = width) => ({ ...denseWeights("in", 4, width), ...denseWeights("fc", next, 3) });
  const hann = (t: number) => 0.5 - 0.5 * Math.cos((2 * Math.PI * t) / 16);

  test.each<[string, string, TestTensor, RegExp]>([
    [
      "a cosine transform",
      "MatMul",
      table(16, 8, (t, k) => Math.cos((Math.PI * (t + 0.5) * k) / 16) / (k ? 1 : 2)),
      /sines/,
    ],
    [
      "a windowed Fourier basis whose parts take turns",
      "MatMul",
      table(16, 18, (t, k) => hann(t) * Math.cos((2 * Math.PI * (k >> 1) * t) / 16 + ((k % 2) * Math.PI) / 2)),
      /sines/,
    ],
    ["Gaussian filters", "MatMul", table(16, 5, (bin, k) => Math.exp(-((bin - 3.1 * k - 1) ** 2) / 7)), /filters/],
    ["a window", "Mul", table(1, 16, (_, t) => hann(t)), /window/],
    ["a ramp", "Add", table(1, 16, (_, t) => t / 15 - 0.3), /ramp/],
  ])("%s", async (_, op, c, reason) => {
    const session = await quietly(modelOf(between(op), { ...layers(16, c.dims[1]), c }));
    expect(trainableNames(session)).toEqual(["in.weight", "in.bias", ...FC]);
    expect(session.description.tensors.at(-1)).toMatchObject({
      role: "constant",
      reason: expect.stringMatching(reason),
    });
    expect(session.description.warnings).toEqual([]);
  });

  test.each([(i: number) => Math.sin(i), (i: number) => i / 100, (i: number) => (i % 7) / 10])(
    "but a matrix whose elements merely follow their index does: %s",
    async (value) => {
      const c = table(16, 16, (row, column) => value(16 * row + column));
      expect(trainableNames(await quietly(modelOf(between("MatMul"), { ...layers(16), c })))).toContain("c");
    },
  );

  // The dynamo exporter stores these for `key_padding_mask` and `add_zero_attn`.
  test.each(["zeros_like", "zeros_3", "new_full"])("%s, also where a weight could stand", async (name) => {
    for (const op of ["Add", "MatMul"]) {
      const nodes = [dense("in", "x", "h"), node(op, ["h", name], "t"), dense("fc", "t", "y")];
      const session = await quietly(modelOf(nodes, { ...layers(4), [name]: table(4, 4, () => 0) }));
      expect(trainableNames(session)).toEqual(["in.weight", "in.bias", ...FC]);
    }
  });

  test("a matrix that scales the inputs, and one that selects outputs, which LoRA passes over too", async () => {
    const nodes = [
      node("MatMul", ["x", "val_1"], "scaled"),
      dense("in", "scaled", "h"),
      node("Tanh", ["h"], "t"),
      dense("fc", "t", "z"),
      node("MatMul", ["z", "picker"], "y"),
    ];
    const fixed = {
      val_1: table(4, 4, (i, j) => (i === j ? 0.37 + i * i : 0)),
      picker: table(3, 2, (i, j) => Number(i === 2 * j)),
    };
    const model = modelOf(nodes, { ...layers(8), ...fixed });
    const session = await quietly(model);
    expect(trainableNames(session)).toEqual(["in.weight", "in.bias", ...FC]);
    expect(session.description.warnings).toEqual([expect.stringMatching(/^"picker" may have been learned/)]);
    expect(trainableNames(await quietly(model, { lora: {} }))).toEqual(
      ["in", "fc"].flatMap((name) => [`${name}.lora_A.weight`, `${name}.lora_B.weight`]),
    );
  });

  test("anchor boxes, unlike a learned table in their place", async () => {
    const nodes = [dense("fc", "x", "z"), node("Unsqueeze", ["z", "one"], "boxes"), node("Mul", ["boxes", "412"], "y")];
    const anchors = table(60, 3, (box, side) => [0.031, 0.052, 0.074][box % 3]! * (1 + side / 7));
    for (const [sizes, learned] of [
      [anchors, FC],
      [randomFloats([60, 3]), ["412", ...FC]],
    ] as const) {
      expect(trainableNames(await quietly(modelOf(nodes, { ...fc, one: int64s([1]), 412: sizes })))).toEqual(learned);
    }
  });

  test("a mean image", async () => {
    const nodes = [node("Sub", ["x", "offsets"], "centred"), node("Conv", ["centred", "conv.weight"], "y")];
    const stored = { offsets: randomFloats([2, 5, 5]), "conv.weight": randomFloats([3, 2, 3, 3], 2) };
    expect(trainableNames(await quietly(modelOf(nodes, stored, { inputs: { x: ["n", 2, 5, 5] } })))).toEqual([
      "conv.weight",
    ]);
  });

  const normalised = [
    node("Mul", ["x", "a"], "scaled"),
    node("Add", ["scaled", "b1"], "centred"),
    dense("fc", "centred", "z"),
    node("Tanh", ["z"], "t"),
    node("Mul", ["t", "action_scale"], "wide"),
    node("Add", ["wide", "action_bias"], "y"),
  ];
  const edges = { action_scale: randomFloats([3], 5), action_bias: randomFloats([3], 6) };
  const policy = modelOf(normalised.with(1, node("Add", ["scaled", "onnx::Add_7"], "centred")), {
    ...fc,
    ...edges,
    a: randomFloats([4], 3),
    "onnx::Add_7": randomFloats([4], 4),
  });

  test("normalisers at either end, with a warning for one whose name says nothing", async () => {
    const heard: string[] = [];
    const session = await quietly(policy, { onWarning: (message) => heard.push(message) });
    expect(trainableNames(session)).toEqual(FC);
    expect(heard).toEqual([expect.stringMatching(/^"a" may have been learned.*normalises the input.*trainable/)]);
    expect(session.description.warnings).toEqual(heard);
    expect((await inspect(policy)).warnings).toEqual(heard);
  });

  test("either answer ends the warning, and an export remembers it", async () => {
    const [frozen, chosen] = [
      await quietly(policy, { frozen: ["a"] }),
      await quietly(policy, { trainable: [/./, "a"] }),
    ];
    expect([trainableNames(frozen), trainableNames(chosen)]).toEqual([FC, [...FC, "a"]]);
    for (const session of [frozen, chosen]) {
      const again = await quietly(await session.exportModelForInferencing());
      expect([session.description.warnings, again.description.warnings]).toEqual([[], []]);
      expect(trainableNames(again)).toEqual(trainableNames(session));
    }
  });

  test("console.warn hears each warning once, and an onWarning that throws fails create", async () => {
    using warn = vi.spyOn(console, "warn").mockReturnValue();
    for (let round = 0; round < 2; round++) await open({ model: policy, loss: "mse" });
    expect(warn.mock.calls).toEqual([[expect.stringContaining('"a"')]]);
    const onWarning = (message: string): never => {
      throw new RangeError(message);
    };
    await expect(quietly(policy, { onWarning })).rejects.toThrow(RangeError);
  });

  test("a checkpoint keeps a constant that it trained, also for a fit that meets it late", async () => {
    const data = { x: randomFloats([12, 4]), labels: randomFloats([12, 3], 2) };
    const options = { batchSize: 4, checkpoint: temporary() };
    const whole = await quietly(policy, { trainable: [/./, "a"] });
    await fitUntil(await quietly(policy, { trainable: [/./, "a"] }), 1, data, options);
    expect(trainableNames(await quietly(policy, { checkpointState: options.checkpoint }))).toEqual([...FC, "a"]);
    await expectFailure(
      (await quietly(policy, { frozen: ["fc.bias"] })).fit(data, options),
      "INVALID_ARGUMENT",
      /trainable set/,
    );

    const late = await quietly(policy, { trainable: [/./] });
    const state = late.checkpointState;
    expect(await stepsOfFit(late, data, options)).toEqual([2, 3]);
    await whole.fit(data, { batchSize: 4 });
    expect([late.parameters, await late.toBuffer()]).toEqual([whole.parameters, await whole.toBuffer()]);
    expect(await state.getParameter("a")).toEqual(await whole.checkpointState.getParameter("a"));
  });

  test("a zero state, although one with values of its own trains", async () => {
    const nodes = [
      node("Expand", ["state", "shape"], "h0"),
      node("RNN", ["x", "W", "R", "", "", "h0"], "y", { hidden_size: 3 }),
    ];
    const rest = { W: randomFloats([1, 3, 4]), R: randomFloats([1, 3, 3]), shape: int64s([1, 2, 3]) };
    const withState = (state: TestTensor) => quietly(modelOf(nodes, { ...rest, state }, { inputs: { x: [5, 2, 4] } }));
    const zero = await withState(floats([0, 0, 0], [1, 1, 3]));
    expect([trainableNames(zero), zero.description.warnings.length]).toEqual([["W", "R"], 1]);
    expect(trainableNames(await withState(randomFloats([1, 1, 3])))).toEqual(["W", "R", "state"]);
  });
});

describe("learned tensors train", () => {
  const inside = (...nodes: NodeSpec[]) => [dense("in", "x", "h"), ...nodes, dense("fc", "t", "y")];
  const both = { ...denseWeights("in", 4, 4), ...fc };

  test.each<[string, TestTensor, boolean]>([
    ["gate", scalar(0), true],
    ["blocks.0.skip", scalar(0.8312), true],
    ["block_output_gain", randomFloats([4]), true],
    ["soft_mask", randomFloats([4]), true],
    ["causal_mask", floats([1, 1, 0, 0]), false],
    ["embed_scale", scalar(Math.sqrt(768)), false],
    ["eps", scalar(1e-5), false],
    ["/block/Constant_1_output_0", scalar(0.044715), false],
  ])("%s", async (name, value, learned) => {
    const session = await quietly(modelOf(inside(node("Mul", ["h", name], "t")), { ...both, [name]: value }));
    expect([trainableNames(session).includes(name), session.description.warnings]).toEqual([learned, []]);
  });

  test("a norm of one channel, and a temperature, that the exporter left unnamed", async () => {
    const nodes = [
      node("InstanceNormalization", ["x", "const_1", "const_2"], "normed"),
      node("Flatten", ["normed"], "h"),
      node("MatMul", ["h", "const_3"], "z"),
      node("Div", ["z", "const_4"], "y"),
    ];
    const stored = { const_1: floats([1]), const_2: floats([0]), const_3: randomFloats([4, 3]) };
    const withDivisor = (value: number) =>
      quietly(modelOf(nodes, { ...stored, const_4: scalar(value) }, { inputs: { x: ["n", 1, 4] } }));
    expect(trainableNames(await withDivisor(0.07312457))).toEqual([...Object.keys(stored), "const_4"]);
    expect(trainableNames(await withDivisor(0.07))).toEqual(Object.keys(stored));
  });

  test("a fresh PRelu slope, an orthogonal start and bilinear upsampling, but no Sobel filter", async () => {
    const bilinear = table(4, 4, (i, j) => (1 - Math.abs(i - 1.5) / 2) * (1 - Math.abs(j - 1.5) / 2));
    const stored = {
      "onnx::Conv_1": floats([1, 0, -1, 2, 0, -2, 1, 0, -1], [1, 1, 3, 3]),
      "up.weight": { ...bilinear, dims: [1, 1, 4, 4] },
      val_1: floats([0.25]),
      "onnx::MatMul_2": table(4, 4, (i, j) => Number(i === j) - (2 * (i * i + 1) * (j * j + 1)) / 130),
      "onnx::MatMul_3": randomFloats([4, 3]),
    };
    const nodes = [
      node("Conv", ["x", "onnx::Conv_1"], "edges"),
      node("ConvTranspose", ["edges", "up.weight"], "wide"),
      node("PRelu", ["wide", "val_1"], "h"),
      node("MatMul", ["h", "onnx::MatMul_2"], "t"),
      node("MatMul", ["t", "onnx::MatMul_3"], "y"),
    ];
    const session = await quietly(modelOf(nodes, stored, { inputs: { x: ["n", 1, 3, 3] } }));
    expect([trainableNames(session), session.description.warnings]).toEqual([Object.keys(stored).slice(1), []]);
  });

  test("the dynamo exporter's marks decide over names and values", async () => {
    const nodes = inside(node("Mul", ["h", "std"], "s"), node("Add", ["s", "noise"], "t"));
    const file = readModel(modelOf(nodes, { ...both, std: randomFloats([4]), noise: randomFloats([4], 2) }));
    file.graph.valueInfo = Object.entries({ std: "PARAMETER", noise: "BUFFER" }).map(([name, kind]) =>
      create(ValueInfoProtoSchema, {
        name,
        metadataProps: [{ key: "pkg.torch.export.graph_signature.InputSpec.kind", value: kind }],
      }),
    );
    expect(trainableNames(await quietly(writeModel(file)))).toEqual([...Object.keys(both), "std"]);
  });

  test("those that a function keeps for all its calls", async () => {
    const file = readModel(
      modelOf(
        [
          dense("in", "x", "h"),
          { ...node("Mix", ["h"], "t"), domain: "own" },
          { ...node("Mix", ["t"], "y"), domain: "own" },
        ],
        denseWeights("in", 4, 4),
      ),
    );
    const body = readModel(
      modelOf([node("Constant", [], "w", { value: randomFloats([4, 4], 5) }), node("MatMul", ["x", "w"], "y")], {}),
    );
    const mix = {
      name: "Mix",
      domain: "own",
      input: ["x"],
      output: ["y"],
      node: body.graph.node,
      opsetImport: body.opsetImport,
    };
    file.functions = [create(FunctionProtoSchema, mix)];
    const [session, x] = [await quietly(writeModel(file)), randomFloats([2, 4])];
    expect(trainableNames(session)).toEqual(["in.weight", "in.bias", "function/own.Mix/w"]);
    expectClose(named(await session.predict({ x }), "y"), named(await runInOrt(writeModel(file), { x }), "y"));
    await session.step({ x, labels: x });
    const exported = await runInOrt(await session.exportModelForInferencing(), { x });
    expectClose(named(await session.predict({ x }), "y"), named(exported, "y"));
  });

  test("an inlined function's Scan gets its attributes from the caller", async () => {
    const call = { ...node("Sums", ["x"], "y", { directions: [1] }), domain: "own" };
    const file = readModel(modelOf([call], {}));
    const sum = [node("Add", ["before", "row"], "after"), node("Identity", ["after"], "total")];
    const step = { inputs: { before: [4], row: [4] }, outputs: { after: [4], total: [4] }, nodes: sum };
    const nodes = [
      node("Constant", [], "w", { value: randomFloats([4, 4], 5) }),
      node("Constant", [], "zeros", { value: floats([0, 0, 0, 0]) }),
      node("MatMul", ["x", "w"], "rows"),
      node("Scan", ["zeros", "rows"], ["last", "y"], { scan_input_directions: [0], body: step, num_scan_inputs: 1 }),
    ];
    const { graph, opsetImport } = readModel(modelOf(nodes, {}));
    Object.assign(graph.node[3]!.attribute[0]!, { refAttrName: "directions", ints: [] });
    const sums = { name: "Sums", domain: "own", input: ["x"], output: ["y"], attribute: ["directions"] };
    file.functions = [create(FunctionProtoSchema, { ...sums, node: graph.node, opsetImport })];
    const [session, x] = [await quietly(writeModel(file)), randomFloats([3, 4])];
    expectClose(named(await session.predict({ x }), "y"), named(await runInOrt(writeModel(file), { x }), "y"));
  });

  test("inspect lists those behind a threshold", async () => {
    const nodes = [dense("fc", "x", "z"), node("Greater", ["z", "zero"], "yes"), node("Cast", ["yes"], "y", { to: 7 })];
    const { tensors } = await inspect(
      modelOf(nodes, { ...fc, zero: scalar(0) }, { outputs: { y: { type: "int64" } } }),
    );
    expect(tensors.map(({ role }) => role)).toEqual(["weight", "weight", "constant"]);
  });
});

describe("a quantized model", () => {
  const bytes = (dims: number[]): TestTensor => ({
    type: "uint8",
    data: Uint8Array.from({ length: dims.reduce((a, b) => a * b) }, (_, i) => (i * 37) % 255),
    dims,
  });
  const stored: Tensors = {
    filter: bytes([2, 4, 3, 3]),
    steps: floats([0.003, 0.007], [2, 1, 1]),
    bias: randomFloats([2, 1, 1]),
  };
  const nodes = [
    node("DynamicQuantizeLinear", ["x"], ["q", "step", "zero"]),
    node("ConvInteger", ["q", "filter", "zero"], "sums"),
    node("Cast", ["sums"], "f", { to: 1 }),
    node("Mul", ["steps", "step"], "both"),
    node("Mul", ["f", "both"], "z"),
    node("Add", ["z", "bias"], "y"),
  ];
  const model = modelOf(nodes, stored, { inputs: { x: ["n", 4, 3, 3] } });

  test("keeps its scales frozen, and warns that little is left", async () => {
    const session = await quietly(model);
    expect(session.description.tensors.map(({ role }) => role)).toEqual(["quantized", "quantized", "weight"]);
    expect(trainableNames(session)).toEqual(["bias"]);
    expect(session.description.warnings).toEqual([expect.stringMatching(/97% .* quantized.*`lora`/)]);
  });

  test("trains a scale that is named, and keeps it through a checkpoint that no longer trains it", async () => {
    const [session, x] = [await quietly(model, { trainable: ["steps"] }), randomFloats([2, 4, 3, 3])];
    const before = await session.predict({ x });
    await session.step({ x, labels: randomFloats([2, 2, 1, 1]) });
    const after = await session.predict({ x });
    expect(after).not.toEqual(before);
    const later = await quietly(model, {
      trainable: ["bias"],
      checkpointState: await session.checkpointState.toBytes(),
    });
    await later.resetOptimizer();
    const last = await quietly(model, { checkpointState: await later.checkpointState.toBytes() });
    expect([trainableNames(last), await last.predict({ x })]).toEqual([["bias"], after]);
  });
});

test("frozen takes weights out of any choice, and of added layers", async () => {
  const model = modelOf([dense("in", "x", "h"), dense("fc", "h", "y")], { ...denseWeights("in", 4, 4), ...fc });
  expect(trainableNames(await quietly(model, { frozen: [/bias/] }))).toEqual(["in.weight", "fc.weight"]);
  const adapted = await quietly(model, { lora: { rank: 2 }, frozen: ["lora_A"] });
  const before = await adapted.toBuffer(false);
  await adapted.step({ x: randomFloats([2, 4]), labels: randomFloats([2, 3]) });
  expect(trainableNames(adapted)).toEqual(["in.lora_B.weight"]);
  expect((await adapted.toBuffer(false)).filter((value, i) => value !== before[i]).length).toBe(8);
  await expectFailure(quietly(model, { frozen: ["fx"] }), "INVALID_ARGUMENT", /frozen pattern "fx" matches no/);
});

test("a session's seed takes the place of setSeed's, and its description cannot be changed", async () => {
  const headOf = async (seed: number | undefined, global: number) =>
    (await open({ head: { classes: 2 }, ...(seed !== undefined && { seed }) }, global)).toBuffer();
  expect(await headOf(5, 1)).toEqual(await headOf(undefined, 5));
  expect(await headOf(5, 1)).not.toEqual(await headOf(undefined, 1));
  const { description } = await open();
  expect(() => Object.assign(description.tensors[0]!, { role: "constant" })).toThrow(TypeError);
});

test("inspect stops on its signal", async () => {
  const signal = AbortSignal.timeout(10);
  await expect(inspect(new Response(new ReadableStream()), { signal })).rejects.toMatchObject({ name: "TimeoutError" });
});

test("LoRA warns of the layers that it has to pass over", async () => {
  const model = fixturePath("variants/bert-fused.onnx");
  const [all, named] = [await quietly(model, { lora: {} }), await quietly(model, { lora: { targets: [/./] } })];
  expect(all.description.warnings).toEqual([expect.stringMatching(/cannot adapt "layer\.0".*lora\.targets/)]);
  expect(named.description.warnings).toEqual([]);
});
