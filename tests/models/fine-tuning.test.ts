// Pretrained models with a new head, on the batches and from the first weights that PyTorch had.
import { join } from "node:path";
import { TrainingSession } from "ontrain";
import { test } from "vitest";

import { expectClose, mean } from "../node/support/index.js";
import { percent, preparedReference } from "./support.js";

interface Reference {
  classes: number;
  learningRate: number;
  warmup: number;
  heldOutBatches: number;
  /** Run n starts at batch n, and wraps around. */
  runs: { losses: number[]; accuracy: number }[];
}

const summary = (values: number[]) => `${percent(mean(values))} (${values.map((each) => percent(each)).join(", ")})`;

test.for(["minilm", "resnet18"] as const)("%s ends within 1.5 points of PyTorch", async (name, { annotate }) => {
  const { folder, info, group, batches } = await preparedReference<Reference>(name);
  const ours: number[] = [];
  for (const [run, expected] of info.runs.entries()) {
    await using session = await TrainingSession.create({
      model: join(folder, "model.onnx"),
      head: { classes: info.classes },
      loss: "crossEntropy",
    });
    for (const [parameter, value] of Object.entries(group("initial"))) {
      await session.checkpointState.updateParameter(parameter, value);
    }
    await session.registerLinearLRScheduler(info.warmup, expected.losses.length, info.learningRate);
    // PyTorch's warm-up starts from zero.
    await session.schedulerStep();

    const train = batches("train", expected.losses.length)();
    const losses: number[] = [];
    await session.fit(() => [...train.slice(run), ...train.slice(0, run)], {
      onStep: ({ loss }) => void losses.push(loss),
    });
    expectClose(losses.slice(0, 3), expected.losses.slice(0, 3), { relative: 1e-3, label: "first losses" });
    ours.push((await session.evaluate(batches("heldOut", info.heldOutBatches))).accuracy!);
  }
  const theirs = info.runs.map(({ accuracy }) => accuracy);
  await annotate(`held-out accuracy ${summary(ours)}, PyTorch ${summary(theirs)}`);
  expectClose(mean(ours), mean(theirs), { relative: 0, absolute: 0.015, label: "accuracy" });
});
