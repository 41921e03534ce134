import { type ExportFilesOptions, inspect, type SessionOptions, TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { expectFailure } from "./api/support.js";
import { buildModel, expectClose, fixtureModel, floats, int64s, largestEntry, loadFixture } from "./support/index.js";
import { named, node, randomFloats, readModel, runInOrt, toNumbers } from "./support/index.js";

const NETWORK = fixtureModel("quantized/network");
const IDS = { ids: int64s([0, 3, 10, 7]) };

async function bytesOf(
  session: TrainingSession,
  options?: ExportFilesOptions,
  outputs?: string[],
): Promise<Uint8Array> {
  const files = await session.exportModelFiles(outputs, options);
  expect(Object.keys(files)).toEqual(["model.onnx"]);
  return new Uint8Array(await files["model.onnx"].arrayBuffer());
}

async function exported(model: Uint8Array, options: ExportFilesOptions, more?: Partial<SessionOptions>) {
  await using session = await TrainingSession.create({ model, ...more });
  return await bytesOf(session, options);
}

function storedIn(model: Uint8Array) {
  const entries = readModel(model).graph.initializer.map(({ name, dims, dataType, rawData, floatData, int32Data }) => {
    const raw = dataType === 1 ? new Float32Array(new Uint8Array(rawData).buffer) : rawData;
    return [name, { dims: dims.map(Number), dataType, data: [...raw, ...floatData, ...int32Data] }] as const;
  });
  return Object.fromEntries(entries);
}

const matricesIn = (model: Uint8Array) =>
  Object.entries(storedIn(model)).flatMap(([name, { dims, dataType }]) =>
    dataType === 1 && dims.length === 2 && !name.endsWith("_scales") ? name : [],
  );

test("without quantize, the file is that of exportModelForInferencing", async () => {
  await using session = await TrainingSession.create({ model: NETWORK, lora: { targets: ["hidden"] } });
  expect(await bytesOf(session, { lora: "keep" }, ["t"])).toEqual(
    await session.exportModelForInferencing(["t"], { lora: "keep" }),
  );
});

describe.each(["q8", "q4"] as const)("%s", (quantize) => {
  test("stores what ONNX Runtime's quantizer does, and computes the same there and here", async () => {
    const [ours, theirs] = [await exported(NETWORK, { quantize }), fixtureModel(`quantized/${quantize}`)];
    const stored = storedIn(ours);
    expect(Object.keys(stored).toSorted()).toEqual(Object.keys(storedIn(theirs)).toSorted());
    for (const [name, expected] of Object.entries(storedIn(theirs))) {
      if (expected.dataType === 1) expectClose(stored[name], expected, { relative: 1e-6, label: name });
      else expect(stored[name], name).toEqual(expected);
    }
    const { y } = await runInOrt(theirs, IDS);
    expectClose((await runInOrt(ours, IDS)).y, y);
    await using session = await TrainingSession.create({ model: ours });
    expectClose((await session.predict(IDS)).y, y);
    expect((await inspect(ours)).loraTargets).toEqual((await inspect(NETWORK)).loraTargets);
  });

  test("merges LoRA first, and leaves a kept branch and a new head in floats", async () => {
    await using session = await TrainingSession.create({
      model: NETWORK,
      lora: { targets: ["hidden"] },
      head: { classes: 2, from: "y" },
    });
    await session.fromBuffer(randomFloats([(await session.toBuffer()).length]).data as Float32Array);
    const levels = (model: Uint8Array) => named(storedIn(model), quantize === "q8" ? "hidden_quantized" : "hidden_Q4");
    const merged = await bytesOf(session, { quantize });
    expect(levels(merged)).toEqual(levels(await exported(await bytesOf(session), { quantize })));
    const kept = await bytesOf(session, { quantize, lora: "keep" });
    expect(levels(kept)).toEqual(levels(fixtureModel(`quantized/${quantize}`)));
    expect(levels(kept)).not.toEqual(levels(merged));
    expect(matricesIn(kept).filter((name) => name !== "table")).toEqual(
      session.parameters.flatMap(({ name, trainable, dims }) => (trainable && dims.length === 2 ? name : [])),
    );
  });

  test("keeps a tied matrix tied, also in the branches of an If", async () => {
    const branch = (suffix: string) => ({
      inputs: {},
      outputs: { [`y${suffix}`]: ["n", 11] },
      nodes: [node("Transpose", ["table"], `t${suffix}`), node("MatMul", ["h", `t${suffix}`], `y${suffix}`)].map(
        (each) => ({ ...each, name: each.op + suffix }),
      ),
    });
    const model = buildModel({
      inputs: { ids: { type: "int64", dims: ["n"] }, flag: { type: "bool", dims: [] } },
      outputs: { y: ["n", 11] },
      initializers: { table: randomFloats([11, 40]), w: randomFloats([40, 40], 2) },
      nodes: [
        node("Gather", ["table", "ids"], "x"),
        node("MatMul", ["x", "w"], "h"),
        node("If", ["flag"], "y", { then_branch: branch("1"), else_branch: branch("2") }),
      ],
    });
    const ours = await exported(model, { quantize });
    const tables = Object.keys(storedIn(ours)).filter((name) => /^table(_quantized.*|_Q4.*)?$/.test(name));
    expect(tables).toEqual([quantize === "q8" ? "table_quantized" : "table"]);
    const feeds = { ...IDS, flag: { type: "bool", data: Uint8Array.of(1), dims: [] } } as const;
    // A level is a 255th or an 8th of the range.
    expectClose((await runInOrt(ours, feeds)).y, (await runInOrt(model, feeds)).y, {
      relative: quantize === "q8" ? 0.02 : 0.125,
    });
  });

  test.each(["bert.torchscript", "bert.dynamo", "gpt2.torchscript", "llama.dynamo", "vit.torchscript"])(
    "%s stays near its float self in onnxruntime-web, and keeps its layers for LoRA",
    async (name) => {
      const [model, fixture] = [fixtureModel(`architectures/${name}`), loadFixture(`architectures/${name}`)];
      const ours = await exported(model, { quantize });
      const expected = toNumbers(Object.values(fixture.group("outputs"))[0]!);
      const actual = toNumbers(Object.values(await runInOrt(ours, fixture.group("feeds")))[0]!);
      const error = Math.hypot(...actual.map((value, i) => value - expected[i]!)) / Math.hypot(...expected);
      expect(error).toBeLessThan(quantize === "q8" ? 0.05 : 0.3);
      expect(largestEntry(actual.map((value, i) => value - expected[i]!))).toBeGreaterThan(1e-4);
      const [before, after] = [await inspect(model), await inspect(ours)];
      expect([after.unsupported, after.loraTargets]).toEqual([[], before.loraTargets]);
    },
  );
});

test("what cannot be quantized is refused", async () => {
  const linear = (weight: number, opset: number) =>
    buildModel({
      opset,
      inputs: { x: ["n", 2] },
      outputs: { y: ["n", 2] },
      initializers: { w: floats([1, 2, 3, weight], [2, 2]) },
      nodes: [node("MatMul", ["x", "w"], "y")],
    });
  await expectFailure(exported(fixtureModel("quantized/q4"), { quantize: "q8" }), "UNSUPPORTED", "quantized already");
  await expectFailure(
    exported(fixtureModel("variants/resnet-float16"), { quantize: "q4" }),
    "UNSUPPORTED",
    "no float32 linear layer",
  );
  await expectFailure(exported(linear(4, 10), { quantize: "q8" }), "UNSUPPORTED", "opset 11");
  await expectFailure(exported(linear(Infinity, 17), { quantize: "q4" }), "NON_FINITE", "not finite");
  await expectFailure(exported(NETWORK, { quantize: "q2" as never }), "INVALID_ARGUMENT", "options.quantize");
});
