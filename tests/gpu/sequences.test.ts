// The shaders of attention and of the recurrent layers against the CPU's kernels.
import fc from "fast-check";
import { describe, expect, test } from "vitest";

import { floats, int64s, node, type NodeSpec, type TestTensor, toNumbers } from "../node/support/index.js";
import { type Case, expectAsOnCpu, forAll, random, size } from "./as-on-cpu.js";
import { calls, shaders } from "./watched-gpu.js";

const scaled = (by: number, ...dims: number[]) =>
  floats(
    toNumbers(random(...dims)).map((value) => by * value),
    dims,
  );
const flags = (dims: number[], holds: (index: number) => boolean): TestTensor => ({
  type: "bool",
  dims,
  data: Uint8Array.from({ length: dims.reduce((a, b) => a * b, 1) }, (_, index) => Number(holds(index))),
});
const hasShaderWith = (text: string) => [...shaders].some((source) => source.includes(text));

describe("attention", () => {
  // Shorter attention is not one primitive.
  const lengths = fc.oneof(fc.tuple(size(290, 256), size(290, 256)), fc.tuple(size(100, 64), size(1100, 1024)));

  test("with shared heads, a causal mask and padding", async () => {
    await forAll(
      fc.tuple(lengths, size(2, 1), size(2, 1), size(1)),
      ([[queries, keys], groups, sharing, is_causal]) =>
        expectAsOnCpu({
          opset: 23,
          nodes: [node("Attention", ["q", "k", "v", "mask"], "y", { is_causal })],
          feeds: {
            q: random(2, groups * sharing, queries, 5),
            k: random(2, groups, keys, 5),
            v: random(2, groups, keys, 35),
            // The first example's first queries see no key at all.
            mask: flags([2, 1, 1, keys], (index) => index > 70 && index < 2 * keys - 50),
          },
        }),
      4,
    );
    expect(hasShaderWith("add_to_dk")).toBe(true);
  });

  const LENGTH = 261;
  function attention(masking: NodeSpec[], more: Partial<Case>, depth = 4): Case {
    const nodes = [
      node("Transpose", ["k"], "turned", { perm: [0, 1, 3, 2] }),
      node("MatMul", ["q", "turned"], "products"),
      ...masking,
      node("Softmax", ["scores"], "shares"),
      node("Dropout", ["shares", "ratio", "yes"], "kept"),
      node("MatMul", ["kept", "v"], "y"),
    ];
    const [q, k, v] = [0, 1, 2].map(() => scaled(depth ** -0.25, 1, 2, LENGTH, depth));
    return {
      nodes,
      feeds: { q: q!, k: k!, v: v!, ...more.feeds },
      initializers: { ratio: floats([0.3], []), yes: flags([], () => true), ...more.initializers },
    };
  }

  test("with dropout, a bias that trains, and wide heads", () =>
    expectAsOnCpu(
      attention([node("Add", ["products", "bias"], "scores")], { feeds: { bias: random(1, 2, LENGTH, LENGTH) } }, 130),
    ));

  test.for([-Infinity, -3e38, -2])("with a sliding window that fills the rest with %d", (fill) => {
    const places = [...Array(LENGTH).keys()];
    const masking = [
      node("LessOrEqual", ["keys", "queries"], "before"),
      node("Greater", ["keys", "oldest"], "recent"),
      node("And", ["before", "recent"], "visible"),
      node("Where", ["visible", "products", "fill"], "scores"),
    ];
    const feeds = {
      keys: int64s(places),
      queries: int64s(places, [LENGTH, 1]),
      oldest: int64s(
        places.map((place) => place - 40),
        [LENGTH, 1],
      ),
    };
    return expectAsOnCpu(attention(masking, { feeds, initializers: { fill: floats([fill], []) } }));
  });

  test("a query that is NaN or infinite spoils only its own row", async () => {
    const given = attention([node("Identity", ["products"], "scores")], {});
    Object.assign(given.feeds.q!.data, { 5: NaN, 600: Infinity });
    const { y } = await expectAsOnCpu(given, "sums");
    expect(toNumbers(y!).filter(Number.isNaN)).toHaveLength(2 * 4);
  });
});

describe("recurrent layers", () => {
  const CELLS = [
    { op: "RNN", gates: 1, attributes: {} },
    { op: "GRU", gates: 3, attributes: { linear_before_reset: 0 } },
    { op: "GRU", gates: 3, attributes: { linear_before_reset: 1 } },
    { op: "LSTM", gates: 4, attributes: {} },
    { op: "LSTM", gates: 4, attributes: { activations: ["HardSigmoid", "Tanh", "Relu", "Sigmoid", "Relu", "Tanh"] } },
  ];

  function layer(
    { op, gates, attributes }: (typeof CELLS)[number],
    steps: number,
    lengths: number[],
    hidden_size: number,
  ): Case {
    const [batch, width, hasCell] = [lengths.length, gates * hidden_size, op === "LSTM"];
    const inputs = ["x", "w.weight", "r.weight", "b.weight", "lengths", "hidden", ...(hasCell ? ["cell"] : [])];
    const outputs = ["y", "last", ...(hasCell ? ["last cell"] : [])];
    return {
      nodes: [node(op, inputs, outputs, { ...(attributes as object), hidden_size, direction: "bidirectional" })],
      feeds: {
        x: random(steps, batch, 3),
        lengths: { type: "int32", data: Int32Array.from(lengths, (length) => Math.min(length, steps)), dims: [batch] },
        hidden: random(2, batch, hidden_size),
        ...(hasCell && { cell: random(2, batch, hidden_size) }),
      },
      initializers: {
        "w.weight": random(2, width, 3),
        "r.weight": scaled(0.5 / Math.sqrt(hidden_size), 2, width, hidden_size),
        "b.weight": random(2, 2 * width),
      },
    };
  }

  test.for(CELLS)("$op with $attributes, on sequences of uneven lengths", async (cell) => {
    const sizes = fc.tuple(size(7, 1), fc.array(size(8), { minLength: 1, maxLength: 3 }), size(40, 1));
    await forAll(sizes, (drawn) => expectAsOnCpu(layer(cell, ...drawn)), 3);
    await expectAsOnCpu(layer(cell, 3, [3, 2], 270));
    expect(hasShaderWith("set_dsums")).toBe(true);
  });

  test("operands on more pages than a shader can bind are copied together", async () => {
    // The gates fill a page of 1 KiB, and so does each of these with its filler.
    const small = { r: [1, 8, 2], hidden: [1, 1, 2], cell: [1, 1, 2] };
    const initializers = Object.fromEntries(
      Object.entries(small).flatMap(([name, dims]) => [
        [`${name}.filler.weight`, random(7, 32)],
        [`${name}.weight`, random(...dims)],
      ]),
    );
    const inputs = ["x", "w", "r.weight", "", "lengths", "hidden.weight", "cell.weight"];
    const nodes = [
      node("LSTM", inputs, ["y", "", "last cell"], { hidden_size: 2 }),
      node(
        "Sum",
        Object.keys(small).map((name) => `${name}.filler.weight`),
        "fillers",
      ),
    ];
    await expectAsOnCpu({
      nodes,
      feeds: { lengths: int64s([30]), x: random(32, 1, 7), w: random(1, 8, 7) },
      initializers,
      isAlwaysSplit: true,
    });
    expect([...shaders].some((source) => source.includes("set_y(i, x(i));") && source.includes("load1("))).toBe(true);
  });

  test("a long sequence goes on from one submit to the next", async () => {
    const before = calls.finish ?? 0;
    await expectAsOnCpu(layer(CELLS[3]!, 4200, [4200], 2));
    // Two directions, in two parts each, forward and backward, twice.
    expect(calls.finish! - before).toBeGreaterThanOrEqual(16);
  });
});
