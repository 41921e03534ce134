// Pretrained models with a new head, on the batches and from the first weights that PyTorch had.
import { join } from "node:path";
import { TrainingSession } from "ontrain";
import { test } from "vitest";

import { expectClose } from "../node/support/index.js";
import { percent, preparedReference } from "./support.js";

interface Reference {
  classes: number;
  learningRate: number;
  warmup: number;
  losses: number[];
  heldOutBatches: number;
  accuracy: number;
}

test.for(["minilm", "resnet18"] as const)("%s ends within 1.5 points of PyTorch", async (name, { annotate }) => {
  const { folder, info, group, batches } = await preparedReference<Reference>(name);
  await using session = await TrainingSession.create({
    model: join(folder, "model.onnx"),
    head: { classes: info.classes },
    loss: "crossEntropy",
  });
  for (const [parameter, value] of Object.entries(group("initial"))) {
    await session.checkpointState.updateParameter(parameter, value);
  }
  await session.registerLinearLRScheduler(info.warmup, info.losses.length, info.learningRate);
  // PyTorch's warm-up starts from zero.
  await session.schedulerStep();

  const losses: number[] = [];
  await session.fit(batches("train", info.losses.length), { onStep: ({ loss }) => void losses.push(loss) });
  const { accuracy } = await session.evaluate(batches("heldOut", info.heldOutBatches));
  await annotate(`held-out accuracy ${percent(accuracy)}, PyTorch ${percent(info.accuracy)}`);

  expectClose(losses.slice(0, 3), info.losses.slice(0, 3), { relative: 1e-3, label: "first losses" });
  expectClose(accuracy, info.accuracy, { relative: 0, absolute: 0.015, label: "accuracy" });
});
