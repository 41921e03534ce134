// Steps that are too long for one submit, and so for CI on a software adapter.
import { expect, onTestFinished, test } from "vitest";

import { bitsOf, expectFailure, open } from "../node/api/support.js";
import { buildModel, expectClose, node, randomFloats } from "../node/support/index.js";
import { calls, faults } from "./watched-gpu.js";

const [ROWS, WIDTH] = [2600, 1024];
const square = (seed: number) => randomFloats([WIDTH, WIDTH], seed, 0.03);
const model = buildModel({
  inputs: { x: ["n", WIDTH] },
  outputs: { y: ["n", WIDTH] },
  initializers: { "0.weight": square(1), "1.weight": square(2) },
  nodes: [node("MatMul", ["x", "0.weight"], "hidden"), node("MatMul", ["hidden", "1.weight"], "y")],
});
const options = { model, loss: "mse", optimizer: { type: "sgd", learningRate: 1 } } as const;
const batch = (rows: number) => ({ x: randomFloats([rows, WIDTH], 3), labels: randomFloats([rows, WIDTH], 4) });

test("a long step is several submits, and gives the CPU's weights", async () => {
  const [session, reference] = [await open(options), await open({ ...options, backend: "cpu" })];
  const before = calls.finish ?? 0;
  expectClose((await session.step(batch(ROWS))).loss, (await reference.step(batch(ROWS))).loss);
  expect(calls.finish! - before).toBeGreaterThan(1);
  expectClose(await session.toBuffer(), await reference.toBuffer(), { relative: 1e-5 });
});

test("one that has no memory changes nothing", async () => {
  const session = await open(options);
  await session.step(batch(2));
  const before = await bitsOf(session);
  faults.tooLarge = 8 << 20;
  onTestFinished(() => void (faults.tooLarge = Infinity));
  await expectFailure(session.step(batch(ROWS)), "OUT_OF_MEMORY", "smaller batch");
  expect(await bitsOf(session)).toBe(before);
});

test("a single product that is too long for one submit is cut", async () => {
  const nodes = [node("MatMul", ["x", "0.weight"], "hidden"), node("ReduceMax", ["hidden"], "y", { axes: [1] })];
  const one = buildModel({
    opset: 17,
    inputs: { x: ["n", WIDTH] },
    outputs: { y: ["n", 1] },
    initializers: { "0.weight": square(1) },
    nodes,
  });
  const [session, reference] = [
    await open({ model: one, loss: "mse" }),
    await open({ model: one, loss: "mse", backend: "cpu" }),
  ];
  const [x, before] = [randomFloats([10_000, WIDTH]), calls.finish ?? 0];
  expectClose((await session.predict({ x })).y, (await reference.predict({ x })).y);
  expect(calls.finish! - before).toBeGreaterThan(1);
});
