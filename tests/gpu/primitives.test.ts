// Every shader against the CPU's kernel, which other tests hold to ONNX, PyTorch and finite differences.
import fc from "fast-check";
import { describe, expect, test } from "vitest";

import { elementCount, floats, int64s, node, type TestTensor, toNumbers } from "../node/support/index.js";
import { type Case, expectAsOnCpu, forAll, integers, random, size } from "./as-on-cpu.js";

const FLOATS = [
  NaN,
  Infinity,
  0,
  1e-20,
  1e-3,
  0.3,
  0.5,
  0.7,
  1,
  1.0001,
  1.5,
  2,
  2.5,
  3,
  6,
  10.25,
  44,
  80,
  101,
  1000,
].flatMap((value) => [value, -value]);
const TYPES = { uint8: 2, int8: 3, int32: 6, int64: 7, bool: 9, float32: 1 };
const INTEGERS = [0n, 1n, 2n, 3n, 7n, 127n, 255n, 65_537n, 2n ** 31n, 2n ** 32n + 5n, 3n ** 39n, 2n ** 63n].flatMap(
  (value) => [value, -value],
);
const each = (ops: string, inputs: string[]) => ops.split(" ").map((op) => node(op, inputs, op));
const casts = (input: string) =>
  Object.entries(TYPES).map(([name, to]) => node("Cast", [input], `${input} as ${name}`, { to }));

describe("elementwise", () => {
  const pairs = { a: floats(FLOATS, [FLOATS.length, 1]), b: floats(FLOATS) };

  test("functions of one float", () => {
    const ops = "Neg Abs Sign Exp Log Sqrt Sin Cos Tan Atan Tanh Erf Floor Ceil Round Sigmoid Softplus Relu Gelu IsNaN";
    const nodes = [...each(ops, ["b"]), node("Gelu", ["b"], "tanh form", { approximate: "tanh" }), ...casts("b")];
    return expectAsOnCpu({ nodes, feeds: { b: pairs.b } }, "elements");
  });

  test("functions of two floats", () => {
    const nodes = [
      ...each("Add Sub Mul Div Pow Max Min Equal Less LessOrEqual", ["a", "b"]),
      node("Mod", ["a", "b"], "Mod", { fmod: 1 }),
    ];
    return expectAsOnCpu({ nodes, feeds: pairs }, "elements");
  });

  test("the gradients of activations", async () => {
    const forms = [
      [node("Gelu", ["b"], "y")],
      [node("Gelu", ["b"], "y", { approximate: "tanh" })],
      [node("Relu", ["b"], "y")],
      [node("Sigmoid", ["b"], "gate"), node("Mul", ["b", "gate"], "y")],
    ];
    for (const nodes of forms) await expectAsOnCpu({ nodes, feeds: { b: pairs.b } });
  });

  test.for(["int64", "int32", "int8", "uint8"] as const)("functions of %s", (type) => {
    const given: TestTensor = { type: "int64", data: BigInt64Array.from(INTEGERS), dims: [INTEGERS.length] };
    const nodes = [
      node("Cast", ["column"], "a", { to: TYPES[type] }),
      node("Cast", ["row"], "b", { to: TYPES[type] }),
      ...each("Add Sub Mul Div Pow Mod Max Min Equal Less LessOrEqual", ["a", "b"]),
      ...each("Neg Abs Sign", ["b"]),
      ...casts("b"),
    ];
    return expectAsOnCpu(
      { nodes, feeds: { column: { ...given, dims: [INTEGERS.length, 1] }, row: given } },
      "elements",
    );
  });

  test("views of any rank, with pieces of bytes that share words", () =>
    forAll(fc.array(size(4), { minLength: 1, maxLength: 6 }), (dims) => {
      const nodes = [
        node("Slice", ["x", "last", "before", "axis", "last"], "flipped"),
        node("Transpose", ["flipped"], "turned"),
        node("Less", ["turned", "zero"], "negative"),
        node("Concat", ["negative", "negative", "negative"], "mask", { axis: -1 }),
        node("Concat", ["turned", "turned", "turned"], "joined", { axis: -1 }),
        node("Where", ["mask", "joined", "zero"], "y"),
      ];
      const initializers = { last: int64s([-1]), before: int64s([-99]), axis: int64s([0]), zero: floats([0], []) };
      return expectAsOnCpu({ nodes, feeds: { x: random(...dims) }, initializers });
    }));

  test("random numbers are the CPU's", async () => {
    const nodes = [
      node("Dropout", ["x", "ratio", "yes"], ["dropped", "mask"]),
      node("RandomUniformLike", ["x"], "noise"),
    ];
    const initializers = { ratio: floats([0.3], []), yes: { type: "bool" as const, data: Uint8Array.of(1), dims: [] } };
    const given = { nodes, feeds: { x: random(1001) }, initializers };
    const { mask } = await expectAsOnCpu(given, "exact");
    expect(new Set(toNumbers(mask!))).toEqual(new Set([0, 1]));
  });
});

describe("along axes", () => {
  const splits = fc.oneof(fc.tuple(size(5), size(40), size(20)), fc.tuple(size(2, 1), size(30_000, 1), size(3, 1)));

  test("reductions and running sums", () =>
    forAll(splits, async (dims) => {
      const initializers = { axes: int64s([1]), axis: int64s([1], []) };
      const nodes = [
        ...each("ReduceSum ReduceMax ReduceMin ReduceProd", ["x", "axes"]),
        node("CumSum", ["x", "axis"], "running"),
      ];
      await expectAsOnCpu({ nodes, feeds: { x: random(...dims) }, initializers }, "sums");
      await expectAsOnCpu({ nodes, feeds: { x: integers(dims, 2 ** 40) }, initializers }, "sums");
    }));

  test("NaN, infinities and ties in a row", () => {
    const rows = [
      [1, NaN, 3, NaN],
      [-Infinity, -Infinity, -Infinity, -Infinity],
      [2, 2, -Infinity, 2],
      [Infinity, 0, 1, 1],
    ];
    const nodes = [
      ...each("ReduceSum ReduceMax ReduceMin", ["x", "axes"]),
      ...each("Softmax LogSoftmax", ["x"]),
      ...[0, 1].map((largest) => node("TopK", ["x", "k"], [`values${largest}`, `positions${largest}`], { largest })),
    ];
    return expectAsOnCpu(
      { nodes, feeds: { x: floats(rows.flat(), [4, 4]) }, initializers: { axes: int64s([1]), k: int64s([3]) } },
      "sums",
    );
  });

  test("softmaxes and norms", () =>
    forAll(fc.tuple(size(70), fc.oneof(size(40, 3), size(3000, 3))), ([rows, width]) => {
      const nodes = [
        ...each("Softmax LogSoftmax", ["x"]),
        node("LayerNormalization", ["x", "scale.weight", "bias.weight"], "y"),
        node("SimplifiedLayerNormalization", ["x", "scale.weight"], "z"),
      ];
      return expectAsOnCpu({
        nodes,
        feeds: { x: random(rows, width) },
        initializers: { "scale.weight": random(width), "bias.weight": random(width) },
      });
    }));

  test("lookups with indices that repeat or count from the end", () =>
    forAll(fc.tuple(size(3, 1), size(300, 1), size(70, 1), size(600)), ([outer, length, inner, count]) =>
      expectAsOnCpu({
        nodes: [node("Gather", ["table.weight", "indices"], "y", { axis: 1 })],
        feeds: { indices: integers([count], length) },
        initializers: { "table.weight": random(outer, length, inner) },
      }),
    ));

  test.for(["none", "add", "mul", "max", "min"])("updates in order, by %s", (reduction) =>
    expectAsOnCpu(
      {
        nodes: [node("ScatterND", ["x", "indices", "updates"], "y", { reduction })],
        feeds: { x: random(9, 5), indices: integers([40, 1], 7), updates: random(40, 5) },
      },
      "sums",
    ),
  );
});

describe("products", () => {
  const linear = (rows: number[], depth: number, columns: number, transposed: boolean): Case => ({
    nodes: [
      node("Transpose", ["fc.weight"], "matrix", { perm: transposed ? [1, 0] : [0, 1] }),
      node("MatMul", ["x", "matrix"], "product"),
      node("Add", ["product", "bias.weight"], "y"),
    ],
    feeds: { x: random(...rows, depth) },
    initializers: {
      "fc.weight": transposed ? random(columns, depth) : random(depth, columns),
      "bias.weight": random(columns),
    },
  });

  test("of a layer", () =>
    forAll(fc.tuple(fc.array(size(25), { maxLength: 2 }), size(700, 1), size(150, 1), fc.boolean()), (drawn) =>
      expectAsOnCpu(linear(...drawn)),
    ));

  test("with the largest tiles", () => expectAsOnCpu(linear([2100], 19, 2050, true), "sums"));

  test("of batches that are broadcast and transposed", () =>
    forAll(fc.tuple(size(3), size(3, 1), size(40), size(40), size(40)), ([outer, inner, m, k, n]) =>
      expectAsOnCpu({
        nodes: [node("Transpose", ["b"], "turned", { perm: [1, 2, 0] }), node("MatMul", ["a", "turned"], "y")],
        feeds: { a: random(outer, 1, m, k), b: random(n, inner, k) },
      }),
    ));

  test.for([4, 8].flatMap((bits) => ["none", "packed", "floats"].map((zeros) => ({ bits, zeros }))))(
    "with weights of $bits bits, and $zeros as zero points",
    ({ bits, zeros }) => {
      const bytes = (...dims: number[]): TestTensor => ({
        type: "uint8",
        data: Uint8Array.from(toNumbers(random(...dims)), (value) => 128 * value + 128),
        dims,
      });
      const [K, N, blocks] = [150, 37, 5];
      const points = zeros === "floats" ? random(N, blocks) : bytes(N, Math.ceil((blocks * bits) / 8));
      const product = node("MatMulNBits", ["x", "codes", "scales", zeros === "none" ? "" : "points"], "y", {
        K,
        N,
        bits,
        block_size: 32,
      });
      const initializers = { codes: bytes(N, blocks, 4 * bits), scales: random(N, blocks), points };
      return expectAsOnCpu({
        nodes: [{ ...product, domain: "com.microsoft" }],
        feeds: { x: random(3, K) },
        initializers,
      });
    },
  );
});

describe("windows", () => {
  const axis = fc.record({
    extra: size(6),
    kernel: size(3, 1),
    stride: size(2, 1),
    dilation: size(2, 1),
    pad: size(1),
  });
  const windows = fc.array(axis, { minLength: 1, maxLength: 3 }).map((axes) => {
    const kernel_shape = axes.map(({ kernel }) => kernel);
    const pads = axes.map(({ pad, kernel }) => Math.min(pad, kernel - 1));
    return {
      image: axes.map(({ extra, kernel, dilation }) => extra + (kernel - 1) * dilation + 1),
      attributes: {
        kernel_shape,
        strides: axes.map(({ stride }) => stride),
        dilations: axes.map(({ dilation }) => dilation),
        pads: [...pads, ...pads],
      },
    };
  });
  const channels = fc.constantFrom([1, 3, 40], [1, 35, 2], [2, 5, 6], [7, 1, 1], [3, 1, 2]);

  test("convolutions", () =>
    forAll(fc.tuple(windows, channels, size(3)), ([{ image, attributes }, [group, inputs, outputs], batch]) =>
      expectAsOnCpu({
        nodes: [node("Conv", ["x", "conv.weight", "bias.weight"], "y", { ...attributes, group })],
        feeds: { x: random(batch, group * inputs, ...image) },
        initializers: {
          "conv.weight": random(group * outputs, inputs, ...attributes.kernel_shape),
          "bias.weight": random(group * outputs),
        },
      }),
    ));

  test("pooling, with ties and NaN", () =>
    forAll(fc.tuple(windows, size(2)), ([{ image, attributes }, batch]) => {
      const dims = [batch, 3, ...image];
      const levels = toNumbers(random(elementCount(dims))).map((value) => (value > 0.95 ? NaN : Math.round(3 * value)));
      const nodes = ["MaxPool", "AveragePool"].map((op) => node(op, ["x"], op, attributes));
      return expectAsOnCpu({ nodes, feeds: { x: floats(levels, dims) } });
    }));
});
