import { readFileSync } from "node:fs";

import type { SessionOptions } from "ontrain";
import { expect, test } from "vitest";

import { randomFloats } from "../support/index.js";
import {
  bitsOf,
  CNN,
  cnnData,
  expectFailure,
  fitUntil,
  mlpData,
  open,
  openWarning,
  stepsOfFit,
  temporary,
} from "./support.js";

const continuing = () => ({ checkpoint: { location: temporary(), resume: "continue" } as const });

test.each<[string, (visit: number) => Parameters<typeof stepsOfFit>[1]]>([
  ["new arrays", (visit) => cnnData(40, visit)],
  ["the same arrays", () => cnnData(40)],
  ["a function", (visit) => () => [cnnData(4, visit), cnnData(4, visit + 10)]],
])("visits with %s give the bits of one session that makes every fit", async (_, dataOf) => {
  const pretrained = await open({ model: CNN });
  await pretrained.step(cnnData(4));
  const start = { model: CNN, checkpointState: await pretrained.checkpointState.toBytes() };
  const [whole, options] = [await open(start), continuing()];
  for (const visit of [1, 2, 3]) {
    const { session, warnings } = await openWarning(start, visit);
    expect(await session.fit(dataOf(visit), options)).toEqual(await whole.fit(dataOf(visit)));
    expect(await bitsOf(session)).toBe(await bitsOf(whole));
    expect(warnings).toEqual([]);
  }
});

test("an unfinished run is finished if it is the same, and otherwise its weights start a new one", async () => {
  const [data, other] = [mlpData(12), mlpData(8, 2)];
  const [same, changed] = [continuing(), continuing()].map((options) => ({ ...options, batchSize: 4 }));
  const [whole, aborted] = [await open(), await open()];
  await whole.fit(data, { batchSize: 4 });
  await fitUntil(await open(), 1, data, same);
  const resumed = await open({}, 99);
  expect(await stepsOfFit(resumed, data, same)).toEqual([2, 3]);
  expect(await bitsOf(resumed)).toBe(await bitsOf(whole));

  await fitUntil(aborted, 1, data, changed);
  await aborted.fit(other, { batchSize: 4 });
  const next = await open({}, 99);
  expect(await stepsOfFit(next, other, changed)).toEqual([1, 2]);
  expect(await bitsOf(next)).toBe(await bitsOf(aborted));
});

test("a function's new batches are not skipped for those of an unfinished run", async () => {
  const batches = (seed: number) => () => [0, 1, 2].map((index) => mlpData(4, seed + index));
  for (const [seed, steps] of [
    [1, [3]],
    [7, [1, 2, 3]],
  ] as const) {
    const options = continuing();
    await fitUntil(await open(), 2, batches(1), options);
    expect(await stepsOfFit(await open(), batches(seed), options)).toEqual(steps);
  }
});

test.each<[string, Partial<SessionOptions>]>([
  ["another optimizer", { head: { classes: 5 }, optimizer: "sgd" }],
  ["more classes", { head: { classes: 7 } }],
])("with %s it goes on as a session created from the checkpoint does", async (_, changes) => {
  const options = continuing();
  await (await open({ head: { classes: 5 } })).fit(mlpData(8), options);
  const [expected, session] = [
    await open({ ...changes, checkpointState: options.checkpoint.location }),
    await open(changes),
  ];
  await expected.fit(mlpData(8, 2));
  await session.fit(mlpData(8, 2), options);
  expect(await bitsOf(session)).toBe(await bitsOf(expected));
});

test("it builds on a save by hand, and on what another session has added", async () => {
  const [first, second, whole, options] = [await open(), await open(), await open(), continuing()];
  for (const session of [second, whole]) await session.step(mlpData(4));
  await second.checkpointState.save(options.checkpoint.location);
  for (const [visit, session] of [first, await open(), first].entries()) {
    await session.fit(mlpData(8, visit), options);
    await whole.fit(mlpData(8, visit));
  }
  expect(await bitsOf(first)).toBe(await bitsOf(whole));
});

test("it discards neither the caller's weights nor another model's checkpoint", async () => {
  const options = continuing();
  await (await open()).fit(mlpData(4), options);
  const [saved, edited] = [readFileSync(options.checkpoint.location), await open()];
  await edited.step(mlpData(4));
  await expectFailure(edited.fit(mlpData(4), options), "INVALID_ARGUMENT", /weights have been set/);
  await expectFailure((await open({ model: CNN })).fit(cnnData(4), options), "INVALID_CHECKPOINT", /does not fit/);
  expect(readFileSync(options.checkpoint.location)).toEqual(saved);
});

test("without it, a function that meets a finished run is warned of", async () => {
  const options = { checkpoint: temporary() };
  await (await open()).fit(() => [mlpData(4)], options);
  const { session, warnings } = await openWarning();
  expect(await stepsOfFit(session, () => [mlpData(4, 2)], options)).toEqual([]);
  expect(warnings).toEqual([expect.stringMatching(/no step.*resume: "continue"/)]);
});

test("a checkpointState is not discarded for runs that began elsewhere", async () => {
  const [pretrained, options] = [await open(), continuing()];
  await pretrained.step(mlpData(4));
  await (await open()).fit(mlpData(4), options);
  const session = await open({ checkpointState: await pretrained.checkpointState.toBytes() });
  await expectFailure(session.fit(mlpData(4), options), "INVALID_ARGUMENT", "did not begin with");
  expect(await bitsOf(session)).toBe(await bitsOf(pretrained));
});

test.each([2, 3])(
  "a function's new data is not judged by the best of a visit that was stopped at step %i",
  async (last) => {
    const options = { ...continuing(), epochs: 6, earlyStopping: { patience: 2 } };
    const create = () => open({ optimizer: { type: "adam", learningRate: 0.01 } });
    await (
      await create()
    ).fit(() => [mlpData(4), mlpData(4)], {
      ...options,
      onEpoch: ({ epoch, stop }) => last === 2 && epoch === 0 && stop(),
      onStep: ({ step, stop }) => step === 3 && stop(),
    });
    const hard = { ...mlpData(4, 2), input: randomFloats([4, 20], 2, 30) };
    const history = await (await create()).fit(() => [hard, hard], options);
    expect(history).toHaveLength(6);
    expect(history.at(-1)!.loss).toBeLessThan(history[0]!.loss);
  },
);

test("a function gets its steps after a visit that failed in its last callback", async () => {
  const options = continuing();
  const onEpoch = () => Promise.reject(new Error("The page is closing"));
  await expect((await open()).fit(() => [mlpData(4)], { ...options, onEpoch })).rejects.toThrow("closing");
  expect(await stepsOfFit(await open(), () => [mlpData(4, 2)], options)).toEqual([1]);
});

test("LoRA settings that are left open, and calls before fit, act as they do on a checkpointState", async () => {
  const options = continuing();
  await (await open({ lora: { rank: 2, alpha: 16, dropout: 0.5 } })).fit(mlpData(8), options);
  const [expected, session] = [
    await open({ lora: {}, checkpointState: options.checkpoint.location }),
    await open({ lora: {} }),
  ];
  for (const each of [expected, session]) {
    await each.resetOptimizer();
    await each.setLearningRate(0.2);
  }
  await expected.fit(mlpData(8, 2));
  await session.fit(mlpData(8, 2), options);
  expect([await session.getLearningRate(), await bitsOf(session)]).toEqual([0.2, await bitsOf(expected)]);
});
