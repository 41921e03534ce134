// Long inputs. tests/node/parity-architectures.test.ts compares the same fixtures with PyTorch.
import { configure, shutdown, TrainingSession } from "ontrain";
import { expect, onTestFinished, test } from "vitest";

import { bitsOf, expectFailure, expectSameBitsOnAnyThreads, open } from "./api/support.js";
import { answers } from "./objectives/support.js";
import { buildModel, expectClose, fixturePath, fixturesIn, floats, loadFixture } from "./support/index.js";
import { node, type NodeSpec, randomFloats } from "./support/index.js";

const LLAMA = { model: fixturePath("long/llama-sdpa.torchscript.onnx"), loss: "causalLm" } as const;

test.each(fixturesIn("long"))(
  "all the attention of %s is fused, with no copy of shared heads and no square mask",
  async (name) => {
    const { info, group } = loadFixture<{ options: object }>(name);
    const session = await open({ model: fixturePath(`${name}.onnx`), ...info.options });
    const kernels = (await session.profile(group("feeds"))).map(({ kernel }) => kernel);
    const count = (pattern: RegExp) => kernels.filter((kernel) => pattern.test(kernel)).length;
    expect(count(/^Attention /)).toBeGreaterThan(0);
    expect(count(/^AttentionGradient /)).toBe(count(/^Attention /));
    expect(count(/^Softmax /)).toBe(0);
    expect(count(/^Elementwise Cast \[\d+, \d+, 2, 270, \d+\]/)).toBe(0);
    // T5's bias for each distance is no mask.
    if (!name.includes("t5")) expect(kernels.filter((kernel) => /270, 270|72900/.test(kernel))).toEqual([]);
  },
);

test("memory is linear in the length", async () => {
  const session = await open(LLAMA);
  const needOf = async (length: number) => (await session.estimateMemory({ input_ids: [1, length] })).activationBytes;
  expect(await needOf(1024)).toBeLessThan(2.1 * (await needOf(512)));
});

test("with dropout, it drops what the separate operators drop", async () => {
  const heads = ["batch", 2, 260, 4];
  const nodes = [
    node("Mul", ["x", "scale.weight"], "q"),
    node("Transpose", ["x"], "k", { perm: [0, 1, 3, 2] }),
    node("MatMul", ["q", "k"], "scores"),
    node("Softmax", ["scores"], "shares"),
    node("Dropout", ["shares", "ratio", "training"], "kept"),
    node("MatMul", ["kept", "q"], "y"),
  ];
  const training = { type: "bool" as const, data: Uint8Array.of(1), dims: [] };
  const initializers = { "scale.weight": randomFloats([4]), ratio: floats([0.3], []), training };
  const x = randomFloats([2, 2, 260, 4]);
  const run = async (more: NodeSpec[]) => {
    const model = buildModel({ inputs: { x: heads }, outputs: { y: heads }, initializers, nodes: more });
    const session = await open({ model, loss: "mse" });
    const kernels = (await session.profile({ x, labels: x })).map(({ kernel }) => kernel.split(" ")[0]);
    const { outputs } = await session.trainStep({ x, labels: x }, { outputs: ["y"] });
    return { kernels, y: outputs.y, gradient: await session.getGradient("scale.weight") };
  };
  const fused = await run(nodes);
  // A step that changes nothing hides the pattern.
  const apart = await run([...nodes.slice(0, -1), node("Relu", ["kept"], "same"), node("MatMul", ["same", "q"], "y")]);
  expect(fused.kernels).not.toContain("RandomMask");
  expect(apart.kernels).toContain("RandomMask");
  expectClose(fused.y, apart.y);
  expectClose(fused.gradient, apart.gradient);
});

test("any number of threads gives the same bits", async () => {
  await expectSameBitsOnAnyThreads({ ...LLAMA, seed: 1 }, loadFixture("long/llama-sdpa.torchscript").group("feeds"));
});

test("a step that would not fit recomputes, unless that is turned off, with the same bits", async () => {
  onTestFinished(() => shutdown().then(() => configure({})));
  const options = { model: fixturePath("architectures/llama.torchscript.onnx"), loss: "causalLm", seed: 1 } as const;
  const batch = answers(2000, 32);
  const needOf = async (recompute?: boolean) => {
    await using session = await TrainingSession.create({ ...options, recompute });
    return (await session.estimateMemory({ input_ids: batch.input_ids.dims })).activationBytes;
  };
  const trained = async (recompute?: boolean) => {
    await using session = await TrainingSession.create({ ...options, recompute });
    await session.step(batch);
    return await bitsOf(session);
  };
  const [kept, recomputed, expected] = [await needOf(false), await needOf(true), await trained(false)];
  expect(await needOf()).toBe(kept);

  await shutdown();
  configure({ maxMemoryBytes: kept });
  expect(await needOf()).toBe(recomputed);
  expect(await trained()).toBe(expected);
  await expectFailure(trained(false), "OUT_OF_MEMORY");
});
