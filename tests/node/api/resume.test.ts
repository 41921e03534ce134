import { spawnSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";

import { CheckpointState, type FitOptions, type SessionOptions, type TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { readModel, sliceRows, writeModel } from "../support/index.js";
import { bitsOf, CNN, cnnData, expectFailure, fitUntil, MLP, mlpData, open, stepsOfFit, temporary } from "./support.js";

const data = mlpData(12);

/** A location that holds the first 4 of a run's 6 steps, and that run's options. */
async function interrupted(sessionOptions: Partial<SessionOptions> = {}) {
  const options = { epochs: 2, batchSize: 4, checkpoint: temporary() };
  const session = await open(sessionOptions);
  await fitUntil(session, 4, data, options);
  return { session, options, location: options.checkpoint };
}

describe("a resumed run gives the bits and the history of an unbroken one", () => {
  const arrays = cnnData(22);
  const batches = (epoch = 0) => [0, 1, 2, 3, 4].map((index) => cnnData(4, epoch * 5 + index));
  const scheduled = async (seed: number): Promise<TrainingSession> => {
    const session = await open({ model: CNN }, seed);
    await session.registerLinearLRScheduler(3, 40, 0.05);
    return session;
  };

  test.each<[string, typeof arrays | typeof batches, FitOptions]>([
    ["shuffled arrays", arrays, { epochs: 2, batchSize: 6 }],
    ["accumulation", arrays, { epochs: 3, batchSize: 4, accumulate: 4 }],
    ["batches from a function", batches, { epochs: 2, accumulate: 2 }],
    [
      "early stopping",
      arrays,
      { epochs: 30, validation: cnnData(9, 5), earlyStopping: { patience: 3, restoreBest: true } },
    ],
  ])("from every step, with %s", async (_, examples, options) => {
    const whole = await scheduled(1);
    let total = 0;
    const expected = await whole.fit(examples, { ...options, onStep: () => total++ });
    for (let step = 1; step <= total; step++) {
      const checkpoint = temporary();
      await fitUntil(await scheduled(1), step, examples, { ...options, checkpoint });
      const resumed = await scheduled(99);
      expect(await resumed.fit(examples, { ...options, checkpoint })).toEqual(expected);
      expect(await bitsOf(resumed)).toBe(await bitsOf(whole));
    }
  });

  test("from a periodic save, and from the caller's own", async () => {
    const [location, periodic, own] = [temporary(), temporary(), temporary()];
    const whole = await scheduled(1);
    const onStep = async ({ step }: { step: number }): Promise<void> => {
      if (step !== 5) return;
      copyFileSync(location, periodic);
      await whole.checkpointState.save(own);
    };
    await whole.fit(arrays, { batchSize: 4, checkpoint: { location, everySteps: 3 }, onStep });
    for (const [checkpoint, steps] of Object.entries({ [periodic]: [4, 5, 6], [own]: [6] })) {
      const resumed = await scheduled(99);
      expect(await stepsOfFit(resumed, arrays, { batchSize: 4, checkpoint })).toEqual(steps);
      expect(await bitsOf(resumed)).toBe(await bitsOf(whole));
    }
  });
});

test("fit saves by the clock, at its end, and without the frozen weights", async () => {
  for (const everySeconds of [0, 30]) {
    const [location, seen] = [temporary(), [] as boolean[]];
    const onStep = () => seen.push(existsSync(location));
    const session = await open({ trainable: [/bias/] });
    await session.fit(data, { batchSize: 6, checkpoint: { location, everySeconds }, onStep });
    expect(seen).toEqual([false, everySeconds === 0]);
    expect(statSync(location).size).toBeLessThan((await session.checkpointState.toBytes()).length + 1500);
    await using saved = await CheckpointState.load(location);
    expect((await saved.parameterNames()).filter((name) => name.endsWith("weight"))).toEqual([]);
  }
});

test("a finished run is restored and reported, and more epochs extend it", async () => {
  const options = { batchSize: 4, checkpoint: temporary() };
  const first = await open();
  const history = await first.fit(data, options);
  const [again, resumes] = [await open(), [] as unknown[]];
  expect(await again.fit(data, { ...options, onResume: (event) => resumes.push(event) })).toEqual(history);
  expect(resumes).toEqual([{ epoch: 1, step: 3 }]);
  expect(await bitsOf(again)).toBe(await bitsOf(first));
  expect(await stepsOfFit(await open(), data, { ...options, epochs: 2 })).toEqual([4, 5, 6]);
});

test("a run that is extended past its schedule needs a longer one", async () => {
  const options = { batchSize: 4, checkpoint: temporary() };
  const first = await open();
  await first.registerLinearLRScheduler(0, 3, 0.1);
  await first.fit(data, options);
  await expectFailure((await open()).fit(data, { ...options, epochs: 2 }), "INVALID_ARGUMENT", /schedule has ended/);

  const [longer, rates] = [await open(), [] as number[]];
  await longer.registerLinearLRScheduler(0, 6, 0.6);
  await longer.fit(data, { ...options, epochs: 2, onStep: ({ learningRate }) => rates.push(learningRate) });
  expect(rates).toEqual([0.3, 0.2, 0.1].map((rate) => expect.closeTo(rate)));
});

describe("a run that differs is refused, and stays as it is", () => {
  const otherModel = readModel(readFileSync(MLP));
  const weight = otherModel.graph.initializer[0]!;
  weight.rawData = weight.rawData.with(0, weight.rawData[0]! ^ 1);
  const otherData = mlpData(12);
  otherData.input!.data[239] = 0;

  test.each<[RegExp, Partial<SessionOptions>, FitOptions, typeof data?]>([
    [/another model/, { model: writeModel(otherModel) }, {}],
    [/another optimizer/, { optimizer: "sgd" }, {}],
    [/another optimizer/, { optimizer: { type: "adamw", learningRate: 0.5 } }, {}],
    [/another trainable set/, { trainable: [/bias/] }, {}],
    [/another loss/, { loss: { type: "crossEntropy", labelSmoothing: 0.1 } }, {}],
    [/batchSize 4, now 6/, {}, { batchSize: 6 }],
    [/accumulate 1, now 2/, {}, { accumulate: 2 }],
    [/other data/, {}, {}, otherData],
  ])("%s", async (message, sessionOptions, changes, examples = data) => {
    const { options, location } = await interrupted();
    const [saved, session] = [readFileSync(location), await open(sessionOptions)];
    const before = await bitsOf(session);
    for (const part of [message, /resume: false.*checkpointState/]) {
      await expectFailure(session.fit(examples, { ...options, ...changes }), "INVALID_ARGUMENT", part);
    }
    expect(readFileSync(location)).toEqual(saved);
    expect(await bitsOf(session)).toBe(before);
  });

  test.each<[string, (session: TrainingSession) => Promise<unknown>]>([
    ["fromBuffer", async (session) => session.fromBuffer(await session.toBuffer())],
    ["a step", (session) => session.step(data)],
    ["a fit", (session) => session.fit(data)],
    [
      "updateParameter",
      async ({ checkpointState: state, parameters: [first] }) =>
        state.updateParameter(first!.name, await state.getParameter(first!.name)),
    ],
  ])("after the caller set weights by %s", async (_, setWeights) => {
    const { options } = await interrupted();
    const session = await open();
    await setWeights(session);
    await expectFailure(session.fit(data, options), "INVALID_ARGUMENT", /weights have been set/);
  });

  test("resume: false, or its weights as checkpointState, start a new run", async () => {
    const { options, location, session } = await interrupted();
    const fromSaved = await open({ checkpointState: location });
    expect(await bitsOf(fromSaved)).toBe(await bitsOf(session));
    expect(await stepsOfFit(fromSaved, otherData, options)).toHaveLength(6);
    const checkpoint = { location, resume: false };
    expect(await stepsOfFit(await open(), data, { ...options, checkpoint })).toHaveLength(6);
  });
});

test("a run resumes from its own checkpoint, or from the one that it started from", async () => {
  const pretrained = await open();
  await pretrained.step(data);
  const checkpointState = await pretrained.checkpointState.toBytes();
  const { options, location } = await interrupted({ checkpointState });
  const copy = readFileSync(location);
  const unrelated = await (await open()).checkpointState.toBytes();
  await expectFailure((await open({ checkpointState: unrelated })).fit(data, options), "INVALID_ARGUMENT", /weights/);
  expect(await stepsOfFit(await open({ checkpointState }), data, options)).toEqual([5, 6]);
  writeFileSync(location, copy);
  expect(await stepsOfFit(await open({ checkpointState: location }), data, options)).toEqual([5, 6]);
});

describe("a later fit on the same session", () => {
  test("continues an aborted run, and after that starts a new one", async () => {
    const { session, options } = await interrupted();
    expect(await stepsOfFit(session, data, options)).toEqual([5, 6]);
    expect(await stepsOfFit(session, data, options)).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test("starts a new run on other data, or on weights that the caller set", async () => {
    const [first, second] = [await interrupted(), await interrupted()];
    expect(await stepsOfFit(first.session, sliceRows(data, 0, 4), first.options)).toEqual([1, 2]);
    await second.session.fromBuffer(await first.session.toBuffer());
    expect(await stepsOfFit(second.session, data, second.options)).toHaveLength(6);
  });

  test("takes up what another session has added to its run meanwhile", async () => {
    const { session, options } = await interrupted();
    await fitUntil(await open(), 5, data, options);
    expect(await stepsOfFit(session, data, options)).toEqual([6]);
  });

  test("resumes the second stage of a program with two", async () => {
    const [first, second] = [temporary(), temporary()].map((checkpoint) => ({ batchSize: 4, checkpoint }));
    const session = await open();
    await session.fit(data, first);
    await fitUntil(session, 2, data, second);
    const reloaded = await open();
    expect([await stepsOfFit(reloaded, data, first), await stepsOfFit(reloaded, data, second)]).toEqual([[], [3]]);
  });
});

describe("nothing saved is lost", () => {
  test("an unreadable checkpoint, or one without a run, is replaced only when asked", async () => {
    const { options, location } = await interrupted();
    const damaged = readFileSync(location).subarray(0, 900);
    writeFileSync(location, damaged);
    const session = await open();
    await expectFailure(session.fit(data, options), "INVALID_CHECKPOINT", /resume: false/);
    expect(readFileSync(location)).toEqual(damaged);
    await (await open()).checkpointState.save(location);
    await expectFailure(session.fit(data, options), "INVALID_ARGUMENT", /holds no run/);
  });

  test("steps before a failing callback are saved", async () => {
    const options = { batchSize: 4, checkpoint: temporary() };
    const onStep = ({ step }: { step: number }): void => {
      if (step === 2) throw new Error("The chart broke");
    };
    await expect((await open()).fit(data, { ...options, onStep })).rejects.toThrow("The chart broke");
    expect(await stepsOfFit(await open(), data, options)).toEqual([3]);
  });

  test("a non-finite loss stops fit, and leaves the last good checkpoint", async () => {
    const [location, poisoned] = [temporary(), mlpData(12)];
    poisoned.input!.data[9 * 20] = NaN;
    const [session, clean] = [await open(), await open()];
    const options = { batchSize: 3, shuffle: false };
    await expectFailure(session.fit(poisoned, { ...options, checkpoint: { location, everySteps: 2 } }), "NON_FINITE");
    await clean.fit(sliceRows(poisoned, 0, 6), options);
    expect(await bitsOf(await open({ checkpointState: location }))).toBe(await bitsOf(clean));
    expect((await session.toBuffer()).every(Number.isFinite)).toBe(true);
  });

  test("non-finite weights are never saved", async () => {
    const [session, checkpoint] = [await open(), temporary()];
    const onStep = async (): Promise<void> => session.fromBuffer((await session.toBuffer()).fill(Infinity));
    await expectFailure(session.fit(data, { checkpoint, onStep }), "NON_FINITE");
    expect(existsSync(checkpoint)).toBe(false);
  });

  test("a location is locked while fit runs, but not by a process that has died", async () => {
    const [first, second, checkpoint] = [await open(), await open(), temporary()];
    writeFileSync(`${checkpoint}.lock`, `${spawnSync(process.execPath, ["-e", ""]).pid} 0`);
    const onStep = () => expectFailure(second.fit(data, { checkpoint }), "STORAGE", /locked by another fit/);
    await first.fit(data, { checkpoint, onStep });
    expect(await stepsOfFit(second, data, { checkpoint, epochs: 2 })).toEqual([2]);
  });
});
