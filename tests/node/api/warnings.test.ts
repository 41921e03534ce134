// What a call cannot honour, it says.
import type { TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { int64s } from "../support/index.js";
import { fitUntil, mlpData, open, openWarning, temporary } from "./support.js";

const data = mlpData(4);
const batches = () => [data, data, data];
const freezeFirst = (session: TrainingSession) => (session.parameters[0]!.trainable = false);

async function stepByParts(session: TrainingSession): Promise<void> {
  await session.trainStep(data);
  await Promise.all([session.optimizerStep(), session.schedulerStep(), session.lazyResetGrad()]);
}

type Program = (session: TrainingSession) => Promise<unknown>;

test.each<[string, RegExp, Program]>([
  ["batchSize beside a function", /batchSize has no effect/, (s) => s.fit(batches, { batchSize: 2 })],
  ["shuffle beside a function", /shuffle has no effect/, (s) => s.fit(batches, { shuffle: true })],
  ["evaluate's batchSize", /batchSize has no effect/, (s) => s.evaluate(batches, { batchSize: 2 })],
  ["trainable set before fit", /trainable.*no effect/, (s) => (freezeFirst(s), s.fit(data))],
  ["trainable set before a step", /trainable.*no effect/, (s) => (freezeFirst(s), s.step(data))],
  ["trainable set in a callback", /trainable.*no effect/, (s) => s.fit(data, { onStep: () => freezeFirst(s) })],
  [
    "a schedule after earlier steps",
    /begins at its step 3.*resetOptimizer/,
    (s) => s.fit(batches).then(() => s.registerCosineLRScheduler(2, 20, 0.1)),
  ],
  ["a fit past its schedule", /rate 0/, (s) => s.registerLinearLRScheduler(0, 2, 0.1).then(() => s.fit(batches))],
  [
    "steps past their schedule",
    /rate 0/,
    (s) => Promise.all([s.registerLinearLRScheduler(0, 1, 0.1), s.step(data), s.step(data)]),
  ],
  [
    "updates past their schedule",
    /rate 0/,
    (s) =>
      s
        .registerLinearLRScheduler(0, 1, 0.1)
        .then(() => stepByParts(s))
        .then(() => stepByParts(s)),
  ],
  [
    "validation data without targets",
    /Every target.*ignored/,
    (s) => s.fit(data, { validation: { ...data, labels: int64s([-100, -100, -100, -100]) } }),
  ],
  [
    "too few batches for a resumed epoch",
    /too few batches, 1, for the 2 steps/,
    async (s) => {
      const options = { checkpoint: temporary() };
      await fitUntil(await open(), 2, batches, options);
      await s.fit(() => [data], options);
    },
  ],
])("%s is one warning", async (_, message, program) => {
  const { session, warnings } = await openWarning();
  await program(session);
  expect(warnings).toEqual([expect.stringMatching(message)]);
});

test.each<[string, Program]>([
  ["a batchSize for the validation arrays", (s) => s.fit(batches, { batchSize: 2, validation: data })],
  ["sorting the parameters", (s) => ((s.parameters as unknown[]).reverse(), s.fit(data))],
  [
    "a schedule from rate 0 to its very end",
    (s) => Promise.all([s.registerLinearLRScheduler(1, 3, 0.1), s.schedulerStep(), s.fit(batches)]),
  ],
  [
    "a schedule after resetOptimizer",
    (s) => s.fit(batches).then(() => Promise.all([s.resetOptimizer(), s.registerLinearLRScheduler(0, 3, 0.1)])),
  ],
  [
    "a resume after an epoch's last, short group",
    async (s) => {
      const options = { checkpoint: temporary(), accumulate: 2 };
      await fitUntil(await open({ trainable: [/bias/] }), 2, batches, options);
      await s.fit(batches, options);
    },
  ],
])("%s is none", async (_, program) => {
  const { session, warnings } = await openWarning({ trainable: [/bias/] });
  await program(session);
  expect(warnings).toEqual([]);
});

test("a seed that a checkpoint's random state overrules is warned of", async () => {
  const checkpointState = await (await open({ seed: 5 })).checkpointState.toBytes({ includeOptimizerState: true });
  expect((await openWarning({ checkpointState, seed: 5 })).warnings).toEqual([]);
  expect((await openWarning({ checkpointState, seed: 6 })).warnings).toEqual([expect.stringContaining("seed")]);
});
