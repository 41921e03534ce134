// Every loss, optimizer and schedule against a PyTorch run: see tests/fixtures/scripts/training_runs.py.
import { type SessionOptions, TrainingSession } from "ontrain";
import { describe, expect, onTestFinished, test } from "vitest";

import { trainableNames } from "./api/support.js";
import {
  expectAllClose,
  expectClose,
  fixtureModel,
  fixturesIn,
  loadFixture,
  readWeights,
  runInOrt,
} from "./support/index.js";

async function startRun(name: string) {
  const { info, group } = loadFixture(name);
  const options: SessionOptions = { model: fixtureModel(info.model), ...info.options };
  const session = await TrainingSession.create(options);
  onTestFinished(() => session.release());
  for (const [parameter, value] of Object.entries(group("initial"))) {
    await session.checkpointState.updateParameter(parameter, value);
  }
  return { session, info, group, batch: (pass: number) => group(`batch${pass % info.batches}`) };
}

describe.each([...fixturesIn("basic"), ...fixturesIn("training")])("%s", (name) => {
  test("has PyTorch's first gradients", async () => {
    const { session, group, batch } = await startRun(name);
    const trained = trainableNames(session);
    expect(trained.sort()).toEqual(Object.keys(group("gradients")).sort());
    await session.trainStep(batch(0));
    // A bias that a softmax cancels has a gradient of zero, but for float32's rounding.
    await expectAllClose((parameter) => session.getGradient(parameter), group("gradients"), { ofLargest: 1e-6 });
  });

  test("follows PyTorch's run, and exports what it learned", async () => {
    const { session, info, group, batch } = await startRun(name);
    if (info.schedule) {
      const register = info.schedule.type === "linear" ? "registerLinearLRScheduler" : "registerCosineLRScheduler";
      await session[register](info.schedule.warmup, info.losses.length, await session.getLearningRate());
    }
    for (const [pass, expected] of info.losses.entries()) {
      const updates = (pass + 1) % info.accumulate === 0;
      const { loss } = await (updates ? session.step(batch(pass)) : session.trainStep(batch(pass)));
      expectClose(loss, expected, { label: `loss ${pass}` });
    }
    await expectAllClose((parameter) => session.checkpointState.getParameter(parameter), group("weights"));

    const exported = await session.exportModelForInferencing();
    const predicted = await session.predict(batch(0));
    await expectAllClose((output) => predicted[output], await runInOrt(exported, batch(0)));
  });
});

test.each(["cross-entropy-mean", "cross-entropy-sum", "cross-entropy-weighted", "causal-lm-mean", "mse-mean"])(
  "fit accumulates unequal batches into PyTorch's whole one: %s",
  async (name) => {
    const { session, info, group, batch } = await startRun(`training/${name}`);
    const batchSize = name.startsWith("causal") ? 2 : 3;
    for (const pass of info.losses.keys()) await session.fit(batch(pass), { batchSize, accumulate: 3 });
    await expectAllClose((parameter) => session.checkpointState.getParameter(parameter), group("weights"));
  },
);

test.each(fixturesIn("fixed-batch"))("fit trains %s on a batch of three", async (name) => {
  const { group } = loadFixture(name);
  const model = fixtureModel(name);
  const optimizer = { type: "sgd", learningRate: 1 } as const;
  const session = await TrainingSession.create({ model, loss: "crossEntropy", optimizer });
  onTestFinished(() => session.release());
  await session.fit(group("feeds"), { batchSize: 3 });

  const [before, after] = [readWeights(model), readWeights(await session.exportModelForInferencing())];
  const change = (parameter: string) =>
    Array.from(before[parameter]?.data ?? [], (value, i) => Number(value) - Number(after[parameter]?.data[i]));
  await expectAllClose(change, group("gradients"), { relative: 1e-3, ofLargest: 1e-5 });
});
