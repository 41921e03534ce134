// Frozen float16 and bfloat16 weights stay 16-bit in memory, and compute as their values in float32 do.
import { TensorProto_DataType } from "onnx-buf";
import { runtimeInfo, type SessionOptions } from "ontrain";
import { describe, expect, test } from "vitest";

import { bitsOf, open, temporary } from "./api/support.js";
import { buildModel, expectClose, floats, type GraphSpec, int64s, node, randomFloats } from "./support/index.js";
import { readModel, runInOrt, writeModel } from "./support/index.js";

const FORMATS = {
  FLOAT16: { mantissa: 10, bias: 15 },
  BFLOAT16: { mantissa: 7, bias: 127 },
};
type Format = keyof typeof FORMATS;

/** By IEEE 754. */
function valueOf(bits: number, format: Format): number {
  const { mantissa, bias } = FORMATS[format];
  const [exponent, fraction] = [(bits & 0x7fff) >> mantissa, (bits % 2 ** mantissa) / 2 ** mantissa];
  const finite = exponent === 0 ? fraction * 2 ** (1 - bias) : (1 + fraction) * 2 ** (exponent - bias);
  return (bits >> 15 ? -1 : 1) * (exponent <= 2 * bias ? finite : fraction ? NaN : Infinity);
}

/** A model whose `weights` are stored in `format` and then cast, and its twin with their values in float32. */
function twins(graph: GraphSpec, weights: Record<string, { bits: Uint16Array; dims: number[] }>, format: Format) {
  const entries = Object.entries(weights);
  const values = entries.map(([name, { bits, dims }]) => [
    name,
    floats(
      [...bits].map((each) => valueOf(each, format)),
      dims,
    ),
  ]);
  const casts = entries.map(([name]) => node("Cast", [name], `${name}/float`, { to: 1 }));
  const initializers = { ...graph.initializers, ...Object.fromEntries(values) };
  const wide = buildModel({ ...graph, initializers, nodes: [...casts, ...graph.nodes] });
  const narrow = readModel(wide);
  for (const stored of narrow.graph.initializer) {
    const bits = weights[stored.name]?.bits;
    if (bits) Object.assign(stored, { dataType: TensorProto_DataType[format], rawData: new Uint8Array(bits.buffer) });
  }
  return { narrow: writeModel(narrow), wide };
}

/** A language model with a table that is looked up and tied, matrices in both layouts, and a filter. */
function languageModel(format: Format, vocabulary = 301, width = 37) {
  const { mantissa, bias } = FORMATS[format];
  const random = (dims: number[], seed: number) => ({
    dims,
    bits: Uint16Array.from(randomFloats(dims, seed).data, (value) => {
      const [size, sign] = [Math.abs(Number(value)), value < 0 ? 0x8000 : 0];
      return sign | (((bias - 6) << mantissa) + Math.floor(Math.min(size, 1) * (4 << mantissa)));
    }),
  });
  const weights = {
    "embed.weight": random([vocabulary, width], 1),
    "up.weight": random([width, 290], 2),
    "down.weight": random([width, 290], 3),
    "mix.weight": random([width, width, 3], 4),
  };
  const nodes = [
    node("Gather", ["embed.weight/float", "input_ids"], "x"),
    node("MatMul", ["x", "up.weight/float"], "wide"),
    node("Tanh", ["wide"], "active"),
    node("Transpose", ["down.weight/float"], "down"),
    node("MatMul", ["active", "down"], "narrow"),
    node("Transpose", ["narrow"], "channels", { perm: [0, 2, 1] }),
    node("Conv", ["channels", "mix.weight/float"], "mixed", { pads: [2, 0] }),
    node("Transpose", ["mixed"], "hidden", { perm: [0, 2, 1] }),
    node("Transpose", ["embed.weight/float"], "tied"),
    node("MatMul", ["hidden", "tied"], "logits"),
  ];
  const inputs = { input_ids: { type: "int64" as const, dims: ["batch", "length"] } };
  return twins({ inputs, outputs: { logits: ["batch", "length", vocabulary] }, nodes }, weights, format);
}

function tokens(length: number) {
  const input_ids = int64s(
    Array.from({ length }, (_, index) => (index * 71) % 301),
    [1, length],
  );
  return { input_ids, labels: input_ids };
}

describe.each(Object.keys(FORMATS) as Format[])("%s", (format) => {
  const { narrow, wide } = languageModel(format);
  const pair = async (options: Partial<SessionOptions> = {}) => {
    const all = { loss: "causalLm", lora: { targets: ["up"], rank: 2 }, ...options } as const;
    return [await open({ model: narrow, ...all }), await open({ model: wide, ...all })] as const;
  };

  test("every bit pattern is read as its value", async () => {
    const bits = Uint16Array.from({ length: 2 ** 16 }, (_, index) => index);
    const inputs = { rows: { type: "int64" as const, dims: ["count"] } };
    const graph = {
      inputs,
      outputs: { y: ["count", 256] },
      nodes: [node("Gather", ["table.weight/float", "rows"], "y")],
    };
    const model = twins(graph, { "table.weight": { bits, dims: [256, 256] } }, format).narrow;
    const session = await open({ model, loss: undefined, trainable: "none" });
    const expected = Float32Array.from(bits, (each) => valueOf(each, format));
    expect([...(await session.predict({ rows: int64s([...Array(256).keys()]) })).y!.data]).toEqual([...expected]);
    expect([...(await session.toBuffer(false))]).toEqual([...expected]);
  });

  test.each([1, 3, 40])("%i tokens give ONNX Runtime's logits", async (length) => {
    const [session] = await pair();
    const { input_ids } = tokens(length);
    expectClose((await session.predict({ input_ids })).logits, (await runInOrt(wide, { input_ids })).logits);
  });

  test("LoRA trains as on float32, and only the filter is ever widened whole", async () => {
    const [session, twin] = await pair();
    for (const each of [session, twin, session, twin]) await each.step(tokens(40));
    expect(await bitsOf(session)).toBe(await bitsOf(twin));
    const widened = (await session.profile(tokens(40))).filter(({ kernel }) => kernel.startsWith("Widen"));
    expect(widened.map(({ kernel, backward }) => [kernel, backward])).toEqual(
      [false, true].map((backward) => ["Widen [37, 37, 3]", backward]),
    );
  });

  test("a weight can still be set or unfrozen, after plans have been made", async () => {
    const sessions = await pair();
    for (const session of sessions) {
      await session.step(tokens(9));
      await session.checkpointState.updateParameter("up.weight", randomFloats([37, 290], 7, 0.1));
      await session.step(tokens(9));
      await session.setTrainable(["down"]);
      await session.step(tokens(9));
      await session.fromBuffer((await session.toBuffer(false)).map((weight) => weight / 3));
      await session.step(tokens(9));
    }
    expect(await bitsOf(sessions[0])).toBe(await bitsOf(sessions[1]));
  });

  test("a run resumes, also on the same values in float32, and the export keeps the halves", async () => {
    const [first, other] = await pair();
    const [whole] = await pair();
    const checkpoint = temporary();
    await first.fit(tokens(9), { checkpoint, epochs: 2 });
    await other.fit(tokens(9), { checkpoint, epochs: 4 });
    await whole.fit(tokens(9), { epochs: 4 });
    expect(await bitsOf(other)).toBe(await bitsOf(whole));
    const stored = (model: Uint8Array) =>
      readModel(model).graph.initializer.find(({ name }) => name === "embed.weight");
    expect(stored(await whole.exportModelForInferencing())).toEqual(stored(narrow));
  });

  test("frozen weights take half the memory, also from a checkpoint that holds them", async () => {
    const model = languageModel(format, 20_000, 64).narrow;
    const options = { model, loss: "causalLm", trainable: ["mix"] } as const;
    const growthBy = async (more: object) => {
      const before = (await runtimeInfo()).usedBytes;
      const session = await open({ ...options, ...more });
      return { session, bytes: (await runtimeInfo()).usedBytes - before };
    };
    const { session, bytes } = await growthBy({});
    expect(bytes).toBeLessThan(1.1 * model.length);
    expect((await session.estimateMemory({ input_ids: [1, 2] })).parameterBytes).toBeLessThan(1.1 * model.length);
    const checkpointState = await session.checkpointState.toBytes();
    expect((await growthBy({ checkpointState })).bytes).toBeLessThan(1.1 * model.length);
  });
});
