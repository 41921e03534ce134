// The training-only operators that the fixtures of tests/fixtures/ort lack, against their standard forms.
import { TrainingSession } from "ontrain";
import { test } from "vitest";

import { buildModel, expectClose, floats, int64s, node, type NodeSpec, runInOrt } from "../support/index.js";

const x = floats([1, -2, 3, 0.5, 0, 2], [2, 3]);
const initializers = { sizes: int64s([1, 2], [2]), labels: int64s([2, 7], [2]), ignored: int64s([7], []) };

test.each<[NodeSpec, NodeSpec]>([
  [
    node("SplitTraining", ["x", "sizes"], ["first", "y"], { axis: 1 }),
    node("Split", ["x", "sizes"], ["first", "y"], { axis: 1 }),
  ],
  [
    node("SoftmaxCrossEntropyLossInternal", ["x", "labels", "", "ignored"], ["y", "logProbabilities"]),
    node("SoftmaxCrossEntropyLoss", ["x", "labels"], "y", { ignore_index: 7 }),
  ],
])("$op", async (internal, standard) => {
  const modelOf = (only: NodeSpec) =>
    buildModel({ inputs: { x: [2, 3] }, outputs: { y: { type: "float32" } }, initializers, nodes: [only] });
  await using session = await TrainingSession.create({ model: modelOf({ ...internal, domain: "com.microsoft" }) });
  expectClose((await session.predict({ x })).y, (await runInOrt(modelOf(standard), { x })).y);
});
