import fc from "fast-check";
import { TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import {
  buildModel,
  expectAllClose,
  expectClose,
  floats,
  named,
  node,
  randomFloats,
  runInOrt,
  type Tensors,
  toNumbers,
} from "../support/index.js";
import { RandomGraph } from "./random-graph.js";

// Raise it to search further.
const GRAPHS = Number(process.env["ONTRAIN_RANDOM_GRAPHS"] ?? 150);
const STEP = 2 ** -9;

async function checkGraph(seed: number, steps: number, recompute: boolean): Promise<void> {
  const graph = new RandomGraph(seed, steps);
  const { feeds, weights } = graph;
  const model = graph.model();
  const trainable = Object.keys(weights);
  await using session = await TrainingSession.create({
    model,
    recompute,
    trainable: trainable.length > 0 ? trainable : "none",
  });

  const expected = await runInOrt(model, feeds, { session: { graphOptimizationLevel: "disabled" } });
  for (const outputs of [await session.predict(feeds), await session.forward(feeds)]) {
    await expectAllClose((name) => outputs[name], expected, { absolute: 1e-5 });
  }

  const seeds = Object.fromEntries(graph.outputs.map(({ name, dims }, i) => [name, randomFloats(dims, i + 1)]));
  const gradients: Tensors = await session.backward(seeds, { inputs: Object.keys(feeds) });
  for (const name of trainable) gradients[name] = await session.getGradient(name);

  const terms = async (name: string, data: number[]) => {
    const value = floats(data, named(gradients, name).dims);
    if (name in weights) await session.checkpointState.updateParameter(name, value);
    const outputs = await session.predict(name in weights ? feeds : { ...feeds, [name]: value });
    return Object.entries(seeds).flatMap(([output, factors]) =>
      toNumbers(named(outputs, output)).map((y, i) => y * Number(factors.data[i])),
    );
  };
  for (const [name, original] of Object.entries({ ...feeds, ...weights })) {
    const data = toNumbers(original);
    const index = seed % data.length;
    const moved = (step: number) =>
      terms(
        name,
        data.map((value, i) => (i === index ? value + step : value)),
      );
    const [below, above, middle] = [await moved(-STEP), await moved(STEP), await moved(0)];
    // Output by output, the true slope lies between the one-sided ones, also beside a kink.
    let [slope, allowed] = [0, 1e-3];
    for (const [i, term] of middle.entries()) {
      const [left, right] = [(term - Number(below[i])) / STEP, (Number(above[i]) - term) / STEP];
      slope += (left + right) / 2;
      allowed += Math.abs(right - left) / 2 + 1e-3 * Math.abs(left);
    }
    expectClose(Number(named(gradients, name).data[index]), slope, { absolute: allowed, label: `gradient of ${name}` });
  }
}

test("random graphs agree with onnxruntime-web and with finite differences", { timeout: GRAPHS * 1000 }, async () => {
  const property = fc.asyncProperty(fc.noBias(fc.nat()), fc.integer({ min: 1, max: 16 }), fc.boolean(), checkGraph);
  await expect(fc.assert(property, { seed: 1, numRuns: GRAPHS, endOnFailure: true })).resolves.toBeUndefined();
});

test("a chain of 50,000 nodes, listed backwards, runs forward and backward", { timeout: 120_000 }, async () => {
  const length = 50_000;
  // Each pair adds the weight to the negated value, so that all the pairs but one cancel.
  const nodes = Array.from({ length }, (_, i) =>
    i % 2 ? node("Add", [`v${i}`, i > 1 ? "w" : "u"], `v${i + 1}`) : node("Neg", [`v${i}`], `v${i + 1}`),
  );
  const model = buildModel({
    inputs: { v0: [2] },
    outputs: { [`v${length}`]: [2] },
    initializers: { u: floats([3, 4]), w: floats([10, 20]) },
    nodes: nodes.toReversed(),
  });
  await using session = await TrainingSession.create({ model });
  const outputs = await session.forward({ v0: floats([1, 2]) });
  expect(toNumbers(named(outputs, `v${length}`))).toEqual([8, 18]);
  await session.backward({ [`v${length}`]: floats([1, 2]) });
  expect(toNumbers(await session.getGradient("u"))).toEqual([-1, -2]);
  expect(toNumbers(await session.getGradient("w"))).toEqual([1, 2]);
});
