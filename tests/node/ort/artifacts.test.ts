import { readFileSync } from "node:fs";
import { CheckpointState, TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { temporary } from "../api/support.js";
import { expectClose, fixturePath, named, runInOrt, sliceRows } from "../support/index.js";
import { ortCase } from "./cases.js";

const mlp = ortCase("mlp");

async function train(session: TrainingSession, { batch }: typeof mlp, steps = 20): Promise<number[]> {
  const losses = [];
  for (let step = 0; step < steps; step++) losses.push((await session.step(batch(step))).loss);
  return losses;
}

/** Training moves a weight by little, so the change is what must agree. */
function expectSameChange(actual: Float32Array, { buffers }: typeof mlp): void {
  const initial = named(buffers, "initial").data as Float32Array;
  const change = (values: Float32Array) => values.map((value, index) => value - Number(initial[index]));
  expectClose(change(actual), change(named(buffers, "all").data as Float32Array), { relative: 1e-3 });
}

describe("as ONNX Runtime in Python", () => {
  const names = ["mlp", "mlp-sgd", "mlp-clipped", "cnn", "cnn-sgd", "cnn-constant", "transformer", "lstm", "gru"];
  test.each(names)("%s trains", async (name) => {
    const fixture = ortCase(name);
    const { info, buffers, batch } = fixture;
    await using session = await TrainingSession.create(fixture.files);
    expect(await session.toBuffer(false)).toEqual(named(buffers, "initial").data);
    expectClose((await session.evalStep(batch(0))).loss, info.firstEvalLoss);
    expectClose(await train(session, fixture), info.losses);
    expectClose((await session.evalStep(batch(0))).loss, info.evalLoss);
    expectClose(await session.toBuffer(), buffers.trainable);
    expectSameChange(await session.toBuffer(false), fixture);
  });

  test("Dropout is active in training only", async () => {
    const { files, batch, info } = ortCase("mlp-dropout");
    await using session = await TrainingSession.create(files);
    expect((await session.trainStep(batch(0))).loss).not.toBe((await session.trainStep(batch(0))).loss);
    expectClose((await session.evalStep(batch(0))).loss, info.firstEvalLoss);
  });
});

describe("checkpoints", () => {
  async function expectProperties(state: CheckpointState): Promise<void> {
    const values = await Promise.all(["epoch", "score", "note"].map((name) => state.getProperty(name)));
    expect(values).toEqual([2n ** 40n + 1n, 0.25, "déjà vu"]);
  }

  test("one that ONNX Runtime trained goes on alike", async () => {
    await using checkpointState = await CheckpointState.load(mlp.path("trained_checkpoint"));
    await using session = await TrainingSession.create({ ...mlp.files, checkpointState });
    await expectProperties(checkpointState);
    expectClose(await train(session, mlp, 40), mlp.info.laterLosses);
    expect((await checkpointState.getParameter("0.weight")).data).toEqual((await session.toBuffer()).slice(0, 120));
  });

  test.each(["mlp", "cnn", "cnn-sgd", "transformer"])(
    "ours of %s goes on after ONNX Runtime saved it",
    async (name) => {
      const fixture = ortCase(name);
      const checkpointState = fixture.path("resaved_checkpoint");
      await using session = await TrainingSession.create({ ...fixture.files, checkpointState });
      await expectProperties(session.checkpointState);
      expectClose(await session.getLearningRate(), 0.001);
      expectClose(await train(session, fixture), fixture.info.laterLosses.slice(20));
    },
  );

  test("one without frozen tensors keeps them, since no model file has them", async () => {
    const fixture = ortCase("transformer");
    await using first = await TrainingSession.create(fixture.files);
    await train(first, fixture);
    const checkpointState = await first.checkpointState.toBytes({ includeOptimizerState: true, includeFrozen: false });
    await using second = await TrainingSession.create({ ...fixture.files, checkpointState });
    expect(await train(second, fixture)).toEqual(await train(first, fixture));
  });

  test("a nominal one works once it has been given all its weights", async () => {
    await using session = await TrainingSession.create({
      ...mlp.files,
      checkpointState: mlp.path("nominal_checkpoint"),
    });
    const weights = named(mlp.buffers, "initial").data as Float32Array;
    for (const call of [
      () => session.trainStep(mlp.batch(0)),
      () => session.evalStep(mlp.batch(0)),
      () => session.optimizerStep(),
      () => session.toBuffer(),
      () => session.exportModelForInferencing(["logits"]),
      () => session.checkpointState.getParameter("0.bias"),
      () => session.fromBuffer(weights, true),
    ]) {
      await expect(call()).rejects.toThrow(/nominal/);
    }
    const saved = await session.checkpointState.toBytes();
    await session.fromBuffer(weights, false);
    expectClose(await train(session, mlp), mlp.info.losses);
    await using again = await TrainingSession.create({ ...mlp.files, checkpointState: saved });
    await expect(again.toBuffer()).rejects.toThrow(/nominal/);
  });
});

describe("what the old API lacked", () => {
  test("a schedule, and an export that needs no labels", async () => {
    await using session = await TrainingSession.create(mlp.files);
    await session.registerLinearLRScheduler(2, 4, 0.1);
    await train(session, mlp, 1);
    expectClose(await session.getLearningRate(), 0.05);
    const input = named(mlp.batch(0), "input");
    const { logits } = (await session.evalStep(mlp.batch(0))).outputs;
    expectClose((await session.predict({ input }, { outputs: ["logits"] })).logits, logits);
    expectClose((await runInOrt(await session.exportModelForInferencing(["logits"]), { input })).logits, logits);
    expectClose((await runInOrt(await session.exportModelForInferencing(), { input })).logits, logits);
  });

  test("the export of a model that was exported in training mode runs", async () => {
    const { files, batch } = ortCase("cnn-sgd");
    await using session = await TrainingSession.create(files);
    await session.step(batch(0));
    const input = named(batch(0), "input");
    const { logits } = await session.predict({ input }, { outputs: ["logits"] });
    expectClose((await runInOrt(await session.exportModelForInferencing(["logits"]), { input })).logits, logits);
  });

  test("fit, with saving and resuming", async () => {
    const { files, batch } = ortCase("cnn");
    const options = { batchSize: 3, shuffle: false, checkpoint: temporary() };
    await using whole = await TrainingSession.create(files);
    await whole.fit(batch(0), { ...options, epochs: 4, checkpoint: undefined });
    await using first = await TrainingSession.create(files);
    await first.fit(batch(0), { ...options, epochs: 2 });
    await using second = await TrainingSession.create(files);
    await second.fit(batch(0), { ...options, epochs: 4 });
    expect(await second.toBuffer(false)).toEqual(await whole.toBuffer(false));
    expectClose((await whole.evaluate(batch(0), { batchSize: 4 })).loss, (await whole.evalStep(batch(0))).loss);
    expect((await whole.trainStep(sliceRows(batch(0), 0, 2))).loss).toBeGreaterThan(0);
  });
});

describe("mistakes", () => {
  test("without an eval or an optimizer model, the calls that need one say so", async () => {
    const { checkpointState, trainModel } = mlp.files;
    await using session = await TrainingSession.create({ checkpointState, trainModel });
    expectClose((await session.trainStep(mlp.batch(0))).loss, mlp.info.losses[0]);
    for (const call of [() => session.evalStep(mlp.batch(0)), () => session.exportModelForInferencing(["logits"])]) {
      await expect(call()).rejects.toThrow(/evalModel/);
    }
    for (const call of [
      () => session.optimizerStep(),
      () => session.step(mlp.batch(0)),
      () => session.setLearningRate(1),
      () => session.getLearningRate(),
      () => session.registerLinearLRScheduler(1, 2, 1),
    ]) {
      await expect(call()).rejects.toThrow(/optimizerModel/);
    }
  });

  const roles = Object.keys(mlp.files) as (keyof typeof mlp.files)[];
  const swaps = roles.flatMap((role) => roles.filter((other) => other !== role).map((other) => [role, other] as const));
  test.each(swaps)("%s is named when it is given the %s", async (role, other) => {
    await expect(
      TrainingSession.create({ ...mlp.files, [role]: readFileSync(mlp.files[other]) }),
    ).rejects.toMatchObject({
      code: role === "checkpointState" ? "INVALID_CHECKPOINT" : "INVALID_MODEL",
      message: expect.stringContaining(role) as string,
    });
  });

  test.each([
    ["checkpointState", "mlp", "ort/cnn/checkpoint", "INVALID_CHECKPOINT", /0\.weight/],
    ["checkpointState", "mlp", "ort/lstm/checkpoint", "INVALID_CHECKPOINT", /0\.weight/],
    ["checkpointState", "cnn", "ort/cnn-constant/checkpoint", "INVALID_CHECKPOINT", /running_mean/],
    ["checkpointState", "cnn", "ort/cnn-sgd/checkpoint", "INVALID_CHECKPOINT", /frozen/],
    ["evalModel", "mlp", "ort/cnn/eval_model.onnx", "INVALID_MODEL", /0\.weight/],
    ["evalModel", "mlp", "basic/mlp.onnx", "INVALID_MODEL", /0\.bias/],
    ["trainModel", "mlp", "basic/mlp.onnx", "INVALID_MODEL", /`model`/],
  ])("%s of %s is named when it is %s", async (role, name, file, code, cause) => {
    const creating = TrainingSession.create({ ...ortCase(name).files, [role]: fixturePath(file) });
    await expect(creating).rejects.toMatchObject({ code, message: expect.stringContaining(role) as string });
    await expect(creating).rejects.toThrow(cause);
  });

  test("trainModel is named when the other files agree with each other", async () => {
    const creating = TrainingSession.create({ ...mlp.files, trainModel: ortCase("lstm").files.trainModel });
    await expect(creating).rejects.toThrow(/^`trainModel`/);
  });

  test("a training model given as a plain one points to the artifacts' options", async () => {
    await expect(TrainingSession.create({ model: mlp.files.trainModel })).rejects.toThrow(/trainModel/);
  });

  test("options that artifacts decide are refused", async () => {
    await expect(TrainingSession.create({ ...mlp.files, loss: "mse" } as never)).rejects.toThrow(/loss/);
  });
});
