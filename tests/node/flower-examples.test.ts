import { TrainingSession } from "ontrain";
import { expect, test } from "vitest";
import { counting } from "../../js/flower/examples.js";
import { buildModel, node, randomFloats } from "./support/index.js";

test("a node counts time-major examples along their batch axis, also where the targets come first", async () => {
  const model = buildModel({
    inputs: { x: ["time", "batch", 2] },
    outputs: { y: ["time", "batch", 2] },
    initializers: { "fc.weight": randomFloats([2, 2]) },
    nodes: [node("MatMul", ["x", "fc.weight"], "y")],
  });
  await using session = await TrainingSession.create({ model, loss: "mse" });
  const data = { labels: randomFloats([5, 7, 2]), x: randomFloats([5, 7, 2]) };
  const [, examples] = await counting(data, session.description, (counted) => session.evaluate(counted));
  expect(examples).toBe(7);
});
