import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

import fc from "fast-check";
import { CheckpointState, OntrainError, runtimeInfo, setSeed, shutdown, TrainingSession } from "ontrain";
import { describe, expect, test, vi } from "vitest";

import { int64s, without } from "../support/index.js";
import { bitsOf, CNN, cnnData, expectFailure, MLP, mlpData, open, stepsOfFit, temporary } from "./support.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc") as () => void;

/** The heap in use, once the objects that earlier tests dropped have been freed. */
async function settledUsedBytes(): Promise<number> {
  for (let round = 0; round < 3; round++) {
    collectGarbage();
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  return (await runtimeInfo()).usedBytes;
}

describe("order", () => {
  test("feeds are copied at the call, and left as they are", async () => {
    const [session, reference] = [await open(), await open()];
    const feeds = mlpData(4);
    const pending = [session.step(feeds), session.step(feeds)];
    expect(feeds).toEqual(mlpData(4));
    (feeds.input!.data as Float32Array).fill(NaN);
    expect(await Promise.all(pending)).toEqual([await reference.step(mlpData(4)), await reference.step(mlpData(4))]);
  });

  test("large feeds, whose buffers are used again, never mix", async () => {
    const [session, reference] = [await open(), await open()];
    const [first, second, third] = [1, 2, 3].map((seed) => mlpData(500, seed));
    await session.step(first!);
    await Promise.all([session.step(second!), session.step(third!)]);
    for (const feeds of [first!, second!, third!]) {
      await reference.trainStep(feeds);
      await Promise.all([reference.optimizerStep(), reference.lazyResetGrad()]);
    }
    expect(await bitsOf(session)).toBe(await bitsOf(reference));
  });

  test("any sequence of calls gives the same, awaited one by one or not at all", async () => {
    const path = temporary();
    const calls: Record<string, (session: TrainingSession, state: CheckpointState) => Promise<unknown>> = {
      step: (session) => session.step(cnnData(3)),
      badStep: (session) => session.step({ ...cnnData(2), labels: int64s([0, 9]) }),
      trainStep: (session) => session.trainStep(cnnData(2), { outputs: ["logits"] }),
      optimizerStep: (session) => session.optimizerStep(),
      lazyResetGrad: (session) => session.lazyResetGrad(),
      resetOptimizer: (session) => session.resetOptimizer(),
      schedule: (session) => session.registerLinearLRScheduler(1, 9, 0.01),
      predict: (session) => session.predict(without(cnnData(1), "labels")),
      evaluate: (session) => session.evaluate(cnnData(5), { batchSize: 2 }),
      forward: (session) => session.forward(without(cnnData(3), "labels")),
      backward: (session) =>
        session.backward({ logits: { type: "float32", data: new Float32Array(9).fill(1), dims: [3, 3] } }),
      toBuffer: (session) => session.toBuffer(false),
      export: (session) => session.exportModelForInferencing(),
      save: (_, state) => state.save(path),
      toBytes: (_, state) => state.toBytes({ includeOptimizerState: true }),
      addProperty: (_, state) => state.addProperty("seen", 1n),
      getProperty: (_, state) => state.getProperty("seen"),
      releaseState: (_, state) => state.release(),
      release: (session) => session.release(),
    };
    const play = async (names: string[], awaited: boolean): Promise<unknown[]> => {
      setSeed(1);
      await using session = await TrainingSession.create({ model: CNN, loss: "crossEntropy" });
      await using state = session.checkpointState;
      const outcomes: Promise<unknown>[] = [];
      for (const name of names) {
        const outcome = calls[name]!(session, state).catch((error: unknown) => {
          if (!(error instanceof OntrainError) || error.code === "RUNTIME") throw error;
          return error.code;
        });
        outcomes.push(outcome);
        if (awaited) await outcome;
      }
      return await Promise.all(outcomes);
    };
    const sequences = fc.array(fc.constantFrom(...Object.keys(calls)), { minLength: 4, maxLength: 16 });
    const property = fc.asyncProperty(sequences, async (names) => {
      expect(await play(names, false)).toEqual(await play(names, true));
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

describe("release", () => {
  test("lets earlier calls finish, refuses later ones, and can be repeated", async () => {
    const session = await open();
    const [before, released, after] = [session.step(mlpData(4)), session.release(), session.step(mlpData(4))];
    await expectFailure(after, "RELEASED", /TrainingSession/);
    expect((await before).loss).toBeGreaterThan(0);
    await Promise.all([released, session.release()]);
    await expectFailure(session.fit(mlpData(4)), "RELEASED");
    await expectFailure(session.checkpointState.toBytes(), "RELEASED");
  });

  test("of a state or of its session leaves the other working", async () => {
    const session = await open();
    const first = session.checkpointState;
    await first.release();
    await expectFailure(first.toBytes(), "RELEASED", /CheckpointState/);
    await expectFailure(open({ checkpointState: first }), "RELEASED");
    await session.step(mlpData(4));

    const [weights, second] = [await bitsOf(session), session.checkpointState];
    await session.release();
    expect(await bitsOf(await open({ checkpointState: second }))).toBe(weights);
  });

  test("stops a running fit and unlocks its location, even from its callback", async () => {
    const options = { batchSize: 1, checkpoint: { location: temporary(), everySteps: 1 } };
    const session = await open();
    const onStep = ({ step }: { step: number }) => (step === 3 ? session.release() : undefined);
    await expectFailure(session.fit(mlpData(4), { ...options, onStep }), "RELEASED");
    expect(await stepsOfFit(await open(), mlpData(4), options)).toEqual([3, 4]);
  });

  test("by shutdown ends every object, and the next call starts afresh", async () => {
    const session = await open();
    const stopped = expectFailure(session.fit(mlpData(4), { epochs: 1e9 }), "RELEASED");
    await shutdown();
    await stopped;
    await (await open()).step(mlpData(4));
    await expectFailure(session.step(mlpData(4)), "RELEASED");
    await expectFailure(session.checkpointState.toBytes(), "RELEASED");
  });
});

describe("memory", () => {
  /** The allocator's own bookkeeping moves by a few bytes. */
  const NOISE_BYTES = 512;

  async function expectNoLeak(warmUp: number, rounds: number, round: () => Promise<unknown>): Promise<void> {
    for (let index = 0; index < warmUp; index++) await round();
    const before = { core: await settledUsedBytes(), js: process.memoryUsage().heapUsed };
    for (let index = 0; index < rounds; index++) await round();
    // Measured before a collection, so that only `release` can have freed it.
    expect((await runtimeInfo()).usedBytes - before.core).toBeLessThan(NOISE_BYTES);
    await settledUsedBytes();
    expect(process.memoryUsage().heapUsed - before.js).toBeLessThan(1 << 20);
  }

  test("stays level over 10,000 steps", async () => {
    const [session, feeds] = [await open(), mlpData(4)];
    await expectNoLeak(1, 10, () => session.fit(feeds, { epochs: 1000, onStep: () => Promise.resolve() }));
  });

  test("stays level over 500 rounds of create, train, save, load and release", async () => {
    const [path, feeds] = [temporary(), mlpData(4)];
    await expectNoLeak(50, 500, async () => {
      await using session = await TrainingSession.create({ model: MLP, loss: "crossEntropy", trainable: [/./] });
      await using state = session.checkpointState;
      await session.step(feeds);
      await state.save(path);
      await using loaded = await CheckpointState.load(path);
      await TrainingSession.create({ model: CNN, checkpointState: loaded }).catch(() => undefined);
      await TrainingSession.create({ model: path, checkpointState: path }).catch(() => undefined);
    });
  });

  test("of objects that are dropped is freed in the end", async () => {
    const drop = async (): Promise<void> => {
      const session = await TrainingSession.create({ model: MLP, loss: "crossEntropy" });
      await session.step(mlpData(4));
      await CheckpointState.load(await session.checkpointState.toBytes());
    };
    await drop();
    const before = await settledUsedBytes();
    await drop();
    expect((await runtimeInfo()).usedBytes).toBeGreaterThan(before + 10 * NOISE_BYTES);
    await vi.waitFor(async () => {
      expect(await settledUsedBytes()).toBeLessThan(before + NOISE_BYTES);
    });
  });
});
