// Parameters that an author declares and uses outside any standard layer.
import { expect, test } from "vitest";

import { buildModel, floats, node, type NodeSpec, randomFloats, type Tensors } from "../support/index.js";
import { open, trainableNames } from "./support.js";

function openGraph(initializers: Tensors, nodes: NodeSpec[]) {
  const model = buildModel({ inputs: { x: ["n", 3] }, outputs: { y: { type: "float32" } }, initializers, nodes });
  return open({ model, loss: "mse" });
}

async function trainable(initializers: Tensors, nodes: NodeSpec[]): Promise<string[]> {
  return trainableNames(await openGraph(initializers, nodes));
}

test.each(["Sub", "Div", "Pow"])("the second operand of %s trains, unless it is named as a constant", async (op) => {
  const learned = ["centers", "rbf.widths", "p"];
  const fixed = ["mean", "pixel_std", "scaler.Min", "sigma", "model/normalization/sub/y", "val_3", "sqrt_1"];
  for (const name of [...learned, ...fixed]) {
    const found = await trainable({ [name]: floats([0.7, 1.9, 1.2]) }, [node(op, ["x", name], "y")]);
    expect(found).toEqual(learned.includes(name) ? [name] : []);
  }
});

test("a layer whose weight comes first trains its bias of one element", async () => {
  const nodes = [
    node("Transpose", ["x"], "columns"),
    node("MatMul", ["A", "columns"], "h"),
    node("Add", ["h", "c"], "y"),
  ];
  expect(await trainable({ A: randomFloats([1, 3]), c: floats([0.5]) }, nodes)).toEqual(["A", "c"]);
});

test.each([
  [
    [0, 0.5, 1],
    [0, 0.5, 1],
    [1, 1, 1],
  ],
  [
    [-1, 0.5, 2],
    [0, 0.5, 1],
    [0, 1, 0],
  ],
])("a clipped parameter at %j has torch.clamp's value and gradient", async (values, clipped, gradient) => {
  const session = await openGraph({ w: floats(values), low: floats([0], []), high: floats([1], []) }, [
    node("Clip", ["w", "low", "high"], "gate"),
    node("Mul", ["x", "gate"], "y"),
  ]);
  const ones = floats([1, 1, 1], [1, 3]);
  expect(await session.forward({ x: ones })).toEqual({ y: floats(clipped, [1, 3]) });
  await session.backward({ y: ones });
  expect(await session.getGradient("w")).toEqual(floats(gradient));
});
