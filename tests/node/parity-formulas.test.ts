// ONNX Runtime's schedule and Samsung ONE's arithmetic, on models small enough to work out on paper.
import { TrainableOps, type TrainInfo, TrainingSession, TrainLoss, TrainLossReduction, TrainOptimizer } from "ontrain";
import { expect, test } from "vitest";

import { trainableNames } from "./api/support.js";
import { buildModel, expectClose, floats, node, toNumbers } from "./support/index.js";

/** y = x · w, with w the 2 × 2 identity, then a Softmax if asked for. */
function identity(softmax = false): Uint8Array {
  return buildModel({
    inputs: { x: ["batch", 2] },
    outputs: { [softmax ? "p" : "y"]: ["batch", 2] },
    initializers: { w: floats([1, 0, 0, 1], [2, 2]) },
    nodes: [node("MatMul", ["x", "w"], "y"), ...(softmax ? [node("Softmax", ["y"], "p")] : [])],
  });
}

function createForOne(trainInfo: TrainInfo, model = identity()): Promise<TrainingSession> {
  return TrainingSession.create({ model, trainInfo: { numOfTrainableOps: TrainableOps.ALL, ...trainInfo } });
}

const x = floats([1, 0, 0, 1], [2, 2]);
const REDUCTIONS = [
  { reductionType: TrainLossReduction.SUM, divisor: 1 },
  { reductionType: TrainLossReduction.SUM_OVER_BATCH_SIZE, divisor: 2 },
];

test("the linear schedule starts at the full rate, as ONNX Runtime's does", async () => {
  await using session = await TrainingSession.create({ model: identity(), loss: "mse" });
  await session.registerLinearLRScheduler(2, 4, 0.1);
  const rates = [await session.getLearningRate()];
  for (let step = 0; step < 4; step++) {
    await session.trainStep({ x, labels: x });
    await session.optimizerStep();
    // The schedule follows the optimizer's count, so a second call changes nothing.
    await session.schedulerStep();
    await session.schedulerStep();
    rates.push(await session.getLearningRate());
  }
  expectClose(rates, [0.1, 0.05, 0.1, 0.05, 0], { relative: 1e-6 });
});

test.each(REDUCTIONS)("ONE's squared error averages over features (reduction $reductionType)", async (each) => {
  const lossInfo = { loss: TrainLoss.MEAN_SQUARED_ERROR, reductionType: each.reductionType };
  await using session = await createForOne({ lossInfo });
  const { loss } = await session.trainStep({ x, labels: floats([0, 2, 3, 5], [2, 2]) });
  const errors = [1, -2, -3, -4];
  expectClose(loss, (1 + 4 + 9 + 16) / 2 / each.divisor);
  expectClose(
    await session.getGradient("w"),
    errors.map((error) => error / each.divisor),
  );
});

test.each(REDUCTIONS.flatMap((each) => [false, true].map((softmax) => ({ ...each, softmax }))))(
  "ONE's cross-entropy applies softmax once (reduction $reductionType, in the model: $softmax)",
  async ({ reductionType, divisor, softmax }) => {
    const lossInfo = { loss: TrainLoss.CATEGORICAL_CROSSENTROPY, reductionType };
    await using session = await createForOne({ lossInfo }, identity(softmax));
    const { loss } = await session.trainStep({ x, labels: floats([1, 0, 0.25, 0.75], [2, 2]) });
    const [high, low] = [Math.E / (1 + Math.E), 1 / (1 + Math.E)];
    expectClose(loss, -(1.75 * Math.log(high) + 0.25 * Math.log(low)) / divisor);
    const gradient = [high - 1, low, low - 0.25, high - 0.75].map((value) => value / divisor);
    expectClose(await session.getGradient("w"), gradient);
  },
);

test("ONE's defaults are squared error over the batch size, and SGD at 0.001", async () => {
  await using session = await createForOne({});
  await session.step({ x, labels: floats([0, 2, 3, 5], [2, 2]) });
  expectClose(await session.checkpointState.getParameter("w"), [0.9995, 0.001, 0.0015, 1.002], { relative: 1e-6 });
});

test("ONE's Adam adds its epsilon of 1e-7 before correcting the bias", async () => {
  await using session = await createForOne({ opt: TrainOptimizer.ADAM, learningRate: 0.01 });
  let [weight, first, second] = [0, 0, 0];
  for (const [index, gradient] of [1e-6, 3e-6, -2e-6].entries()) {
    await session.lazyResetGrad();
    await session.forward({ x });
    await session.backward({ y: floats([0, gradient, 0, 0], [2, 2]) });
    await session.optimizerStep();

    first = 0.9 * first + 0.1 * gradient;
    second = 0.999 * second + 0.001 * gradient ** 2;
    const rate = (0.01 * Math.sqrt(1 - 0.999 ** (index + 1))) / (1 - 0.9 ** (index + 1));
    weight -= (rate * first) / (Math.sqrt(second) + 1e-7);
    const [diagonal, actual] = toNumbers(await session.checkpointState.getParameter("w"));
    expectClose(actual, weight);
    expect(diagonal).toBe(1);
  }
});

test.each([
  { count: 1, trained: [] },
  { count: 2, trained: ["second"] },
  { count: 3, trained: ["first", "second"] },
])("ONE's last $count operations include those without weights", async ({ count, trained }) => {
  const model = buildModel({
    inputs: { x: ["batch", 2] },
    outputs: { p: ["batch", 2] },
    initializers: { first: floats([1, 2, 3, 4], [2, 2]), second: floats([5, 6, 7, 8], [2, 2]) },
    nodes: [
      node("Flatten", ["x"], "flat"),
      node("Gemm", ["flat", "first"], "hidden"),
      node("Gemm", ["hidden", "second"], "y"),
      node("Softmax", ["y"], "p"),
    ],
  });
  await using session = await createForOne({ numOfTrainableOps: count }, model);
  expect(trainableNames(session)).toEqual(trained);
});
