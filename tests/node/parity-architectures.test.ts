// Whole architectures against PyTorch: see tests/fixtures/scripts/zoo.py, variants.py and long.py.
import { inspect, type SessionOptions, TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import {
  elementCount,
  expectAllClose,
  expectClose,
  fixturePath,
  fixturesIn,
  floats,
  int64s,
  loadFixture,
  named,
  readModel,
  runInOrt,
  type Tensors,
  type TestTensor,
  toNumbers,
  without,
} from "./support/index.js";

interface Info {
  options: Pick<SessionOptions, "loss">;
  loss: number;
  constants: string[];
}

/** A decoder's logits at padded positions mean nothing, and fused attention leaves others there than PyTorch. */
function countedLogits(outputs: Tensors, feeds: Tensors, { options }: Info): number[] {
  const logits = toNumbers(named(outputs, "logits"));
  if (options.loss !== "causalLm") return logits;
  const mask = toNumbers(named(feeds, "attention_mask"));
  return logits.filter((_, index) => mask[Math.floor(index / (logits.length / mask.length))]);
}

/** What a session fills in by itself, and ONNX Runtime must be given: the first pass over right-padded rows. */
function decoderInputs(model: Uint8Array, feeds: Tensors): Tensors {
  const [rows = 0, length = 0] = feeds.input_ids?.dims ?? [];
  const positions = Array.from({ length: rows * length }, (_, index) => index % length);
  const past = readModel(model).graph.input.flatMap(({ name, type }): [string, TestTensor][] => {
    if (!name.startsWith("past_key_values") || type?.value.case !== "tensorType") return [];
    const dims = type.value.value.shape?.dim.map(({ value }) => Number(value.value)) ?? [];
    return [[name, floats([], dims.with(0, rows).with(2, 0))]];
  });
  return {
    ...Object.fromEntries(past),
    position_ids: int64s(positions, [rows, length]),
    use_cache_branch: { type: "bool", data: Uint8Array.of(0), dims: [1] },
  };
}

test.each([...fixturesIn("architectures"), ...fixturesIn("variants"), ...fixturesIn("long")])(
  "%s trains as in PyTorch",
  async (name) => {
    const { info, group } = loadFixture<Info>(name);
    const [feeds, gradients, model] = [group("feeds"), group("gradients"), fixturePath(`${name}.onnx`)];
    const inputs = without(feeds, "labels");
    expect((await inspect(model)).unsupported).toEqual([]);
    const optimizer = { type: "sgd", learningRate: 0.01 } as const;
    await using session = await TrainingSession.create({ model, optimizer, ...info.options });
    expect(session.description.warnings).toEqual([]);

    const before = countedLogits(await session.predict(inputs), feeds, info);
    expectClose(before, countedLogits(group("outputs"), feeds, info), { label: "logits" });

    const trained = session.parameters.filter(({ trainable, dims }) => trainable && elementCount(dims) > 0);
    const names = trained.map((each) => each.name);
    const misjudged = [...names.filter((each) => !(each in gradients)), ...Object.keys(without(gradients, ...names))];
    expect(misjudged, `weights taken for constants, or the reverse: ${misjudged.join(", ")}`).toEqual([]);
    expectClose((await session.trainStep(feeds)).loss, info.loss, { label: "loss" });
    await expectAllClose((parameter) => session.getGradient(parameter), gradients, { relative: 1e-3, ofLargest: 1e-5 });

    await session.optimizerStep();
    const after = countedLogits(await session.predict(inputs), feeds, info);
    const exported = await session.exportModelForInferencing();
    const inOrt = await runInOrt(exported, { ...decoderInputs(exported, feeds), ...feeds });
    // The export rounds float16 weights again, and ONNX Runtime computes with them in that type.
    const relative = name.endsWith("float16") ? 5e-3 : 1e-4;
    expect(after).not.toEqual(before);
    expectClose(countedLogits(inOrt, feeds, info), after, { relative, label: "exported" });
  },
);
