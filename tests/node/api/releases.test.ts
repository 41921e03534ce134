// What a release saved opens whole, predicts the same and resumes to the same end, for good. If a test here fails, mend
// the library: the fixtures stand for users' files, and are never written again.
import { copyFileSync, readFileSync } from "node:fs";

import { CheckpointState, type FitOptions, LoraAdapter, type SessionOptions, setSeed, TrainingSession } from "ontrain";
import { describe, expect, onTestFinished, test } from "vitest";

import { readCheckpoint } from "../support/checkpoint.js";
import { expectAllClose, fixturePath, loadFixture } from "../support/index.js";
import { expectOutcome, type Outcome, type ReleasedRun, releasedRun, ROUNDING } from "../support/releases.js";
import { temporary, trainableNames } from "./support.js";

/** Each run, and how many moments its optimizer keeps for a weight. */
const RUNS = Object.entries({
  batchnorm: 2,
  lora: 2,
  momentum: 1,
  "guessed-weights": 2,
  "guessed-head": 2,
  artifacts: 2,
}).map(([name, moments]) => ({ ...releasedRun(name), moments }));

const EXACT = { relative: 0 };
/** Not the seed of the runs, which must come from their checkpoints. */
const OTHER_SEED = 99;

const fileOf = (run: ReleasedRun, name: string): string => fixturePath(`${run.folder}/${name}`);

/** Releases it when the test ends. */
function owned<T extends { release(): Promise<void> }>(object: T): T {
  onTestFinished(() => object.release());
  return object;
}

async function open(run: ReleasedRun, options: Partial<SessionOptions>, seed = OTHER_SEED): Promise<TrainingSession> {
  const files = Object.entries(run.files).map(([option, name]) => [option, fileOf(run, name)]);
  setSeed(seed);
  return owned(await TrainingSession.create({ ...Object.fromEntries(files), ...options }));
}

/** A copy of the half-finished checkpoint, for `fit` to write over. */
function copyOfHalf(run: ReleasedRun): string {
  const path = temporary();
  copyFileSync(fileOf(run, "half.ckpt"), path);
  return path;
}

async function finish(session: TrainingSession, run: ReleasedRun, options: FitOptions): Promise<Outcome> {
  const steps: Outcome["steps"] = [];
  const history = await session.fit(run.data, { ...run.fit, ...options, onStep: (step) => steps.push(step) });
  const state = owned(session.checkpointState);
  const weights: Outcome["weights"] = {};
  for (const name of await state.parameterNames()) weights[name] = await state.getParameter(name);
  return { steps, history, weights };
}

async function expectPredicted(predicting: ReturnType<TrainingSession["predict"]>, run: ReleasedRun): Promise<void> {
  const outputs = await predicting;
  await expectAllClose((name) => outputs[name], run.predicted, ROUNDING);
}

describe.each(RUNS)("0.1.0's half-finished run $name", (run) => {
  test("opens with every weight and property, and its trainable set", async () => {
    const session = await open(run, { ...run.options, checkpointState: fileOf(run, "half.ckpt") });
    const state = owned(session.checkpointState);
    expect(trainableNames(session)).toEqual(run.trainable);
    await expectAllClose((name) => state.getParameter(name), run.half, EXACT);
    const properties = (await state.propertyNames()).map(async (name) => [name, await state.getProperty(name)]);
    expect(Object.fromEntries(await Promise.all(properties))).toEqual({
      round: 2n ** 40n + 1n,
      score: 0.25,
      note: "déjà vu",
    });
  });

  test("loses no tensor, no moment and none of its run when it is saved again", async () => {
    const state = owned(await CheckpointState.load(fileOf(run, "half.ckpt")));
    const checkpoint = temporary();
    await state.save(checkpoint);

    const released = readCheckpoint(readFileSync(fileOf(run, "half.ckpt")));
    const count = (group: string) => Object.keys(released.tensors).filter((name) => name.startsWith(group)).length;
    expect(count("trainable/")).toBe(run.trainable.length);
    expect(count("group0/")).toBe(run.moments * run.trainable.length);
    expect(count("ontrain.best/") > 0).toBe("earlyStopping" in run.fit);
    expect(released.steps["group0"]).toBe(run.stop);
    expect(readCheckpoint(readFileSync(checkpoint))).toEqual(released);
    await expectOutcome(await finish(await open(run, run.options), run, { checkpoint }), run.rest);
  });

  test("predicts the same, with its head and LoRA known from the checkpoint alone", async () => {
    const session = await open(run, { checkpointState: fileOf(run, "half.ckpt") });
    await expectPredicted(session.predict(run.inputs), run);
  });

  test("resumes to the same end when the same program runs again", async () => {
    const session = await open(run, run.options);
    await expectOutcome(await finish(session, run, { checkpoint: copyOfHalf(run) }), run.rest);
  });

  test("resumes to the same end in a session that was created from it", async () => {
    const checkpoint = copyOfHalf(run);
    const session = await open(run, { ...run.options, checkpointState: checkpoint });
    await expectOutcome(await finish(session, run, { checkpoint }), run.rest);
  });

  // In the run with momentum, which neither shuffles nor has a schedule, the step count plays no part in this.
  test("would go another way without its moments and step count", async () => {
    const session = await open(run, run.options);
    const onResume = () => session.resetOptimizer();
    const outcome = await finish(session, run, { checkpoint: copyOfHalf(run), onResume });
    expect(outcome.steps[0]).toMatchObject({ step: run.stop + 1 });
    await expect(expectOutcome(outcome, run.rest)).rejects.toThrow(/^steps/);
  });
});

test("0.1.0's checkpoints keep what it guessed about their models, right or wrong", async () => {
  const [weights, head] = [releasedRun("guessed-weights"), releasedRun("guessed-head")];
  const regressor = await open(weights, { ...weights.options, checkpointState: fileOf(weights, "half.ckpt") });
  // The output normaliser trains. The temperature, block_output_gain and soft_mask do not.
  const layers = ["hidden.weight", "hidden.bias", "last.weight", "last.bias"];
  expect(trainableNames(regressor)).toEqual([...layers, "target_scale", "target_offset"]);

  const classifier = await open(head, { ...head.options, checkpointState: fileOf(head, "half.ckpt") });
  // The head reads the 5 scores of the old classifier, not the 8 features before it.
  expect(classifier.parameters).toContainEqual(expect.objectContaining({ name: "head.weight", dims: [3, 5] }));
});

describe("0.1.0's adapter with a head", () => {
  const run = releasedRun("lora");
  const { info, group } = loadFixture<Outcome & { options: object; seed: number }>(`${run.folder}/adapter`);
  const trained = { steps: info.steps, history: info.history, weights: group("end") };
  const load = async () => owned(await LoraAdapter.create(fileOf(run, "half.onnx_adapter")));

  test("opens with every tensor", async () => {
    const session = await open(run, { lora: await load() });
    const state = owned(session.checkpointState);
    expect(trainableNames(session)).toEqual(run.trainable);
    await expectAllClose((name) => state.getParameter(name), run.half, EXACT);
  });

  test("predicts the same on the base model, which alone does not", async () => {
    const base = await open(run, {});
    await expectPredicted(base.predict(run.inputs, { adapter: await load() }), run);
    await expect(expectPredicted(base.predict(run.inputs), run)).rejects.toThrow(/logits/);
  });

  test("trains on to the same end with its alpha and dropout, even after it is saved again", async () => {
    const released = await load();
    for (const lora of [released, owned(await LoraAdapter.create(await released.toBytes()))]) {
      await expectOutcome(await finish(await open(run, { ...info.options, lora }, info.seed), run, {}), trained);
    }
  });

  test("would go another way without its dropout", async () => {
    const session = await open(run, { ...info.options, lora: await load(), dropout: false }, info.seed);
    await expect(expectOutcome(await finish(session, run, {}), trained)).rejects.toThrow(/^steps/);
  });
});
