// However a fit is stopped, it ends, keeps what an abort should keep, and leaves its location free.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, utimesSync, writeFileSync } from "node:fs";

import { CheckpointState, configure, type FitOptions, shutdown, type TrainingSession } from "ontrain";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";

import { expectFailure, mlpData, open, stepsOfFit, temporary } from "./support.js";

const data = mlpData(4);
const never = new Promise<never>(() => undefined);

/** A fit of four steps whose callback never returns from the second. */
async function stuckFit(given?: FitOptions) {
  const [session, controller, checkpoint] = [await open(), new AbortController(), temporary()];
  const options = { batchSize: 1, checkpoint, ...given };
  let ending!: Promise<unknown>;
  await new Promise<void>((stuck) => {
    const onStep = ({ step }: { step: number }) => step === 2 && (stuck(), never);
    ending = session.fit(data, { ...options, onStep, signal: controller.signal }).catch((error: unknown) => error);
  });
  return { session, checkpoint, options, ending, abort: () => controller.abort("unmounted") };
}

describe.each([false, true])("with worker: %s", (worker) => {
  beforeAll(() => configure({ worker, threads: 1 }));
  afterAll(shutdown);

  test.each<[string, (abort: () => void, session: TrainingSession) => unknown]>([
    ["abort", (abort) => abort()],
    ["abort and release", (abort, session) => (abort(), session.release())],
    ["release and abort", (abort, session) => [session.release(), abort()]],
  ])("%s saves, and a fit that follows at once waits for that", async (_, cleanUp) => {
    const [{ session, options, abort, ending }, next] = [await stuckFit(), await open()];
    void cleanUp(abort, session);
    expect(await stepsOfFit(next, data, options)).toEqual([3, 4]);
    expect(await ending).toSatisfy((error: any) => error === "unmounted" || error.code === "RELEASED");
  });

  test("abort and release keep the step that is under way, and give the abort's reason", async () => {
    const [session, controller, options] = [await open(), new AbortController(), { checkpoint: temporary() }];
    const batches = () => [data, data, data];
    const steps: number[] = [];
    const cleanUp = (): void => {
      controller.abort("unmounted");
      void session.release();
    };
    const onStep = ({ step }: { step: number }) => steps.push(step) === 1 && setImmediate(cleanUp);
    const running = session.fit(batches, { ...options, epochs: 1e9, onStep, signal: controller.signal });
    await expect(running).rejects.toBe("unmounted");
    const resumed = (await open()).fit(batches, {
      ...options,
      epochs: 1e9,
      onResume: ({ step }) => Promise.reject(step),
    });
    await expect(resumed).rejects.toBe(steps.length);
  });

  test("the same session can fit again straight after an abort", async () => {
    const { session, options, abort } = await stuckFit();
    abort();
    expect(await stepsOfFit(session, data, options)).toEqual([3, 4]);
  });

  test.each(["load", "create"])("a %s straight after an abort finds its save", async (way) => {
    const { session, checkpoint, abort } = await stuckFit();
    const expected = await session.toBuffer();
    abort();
    void session.release();
    const next = await open({ checkpointState: way === "load" ? await CheckpointState.load(checkpoint) : checkpoint });
    expect(await next.toBuffer()).toEqual(expected);
  });

  test("abort and shutdown save", async () => {
    const { options, abort, ending } = await stuckFit();
    abort();
    void shutdown();
    expect(await stepsOfFit(await open(), data, options)).toEqual([3, 4]);
    expect(await ending).toBe("unmounted");
  });

  test("a checkpoint that is removed straight after an abort stays removed", async () => {
    const { checkpoint, abort, ending } = await stuckFit();
    abort();
    await Promise.all([CheckpointState.remove(checkpoint), ending]);
    expect(existsSync(checkpoint)).toBe(false);
  });

  test("shutdown ends every wait for a callback or a batch, and frees the lock", async () => {
    const { session, checkpoint, ending } = await stuckFit();
    const stalled = () => never as never;
    const others = [session.evaluate(stalled), (await open()).fit(stalled)].map((work) =>
      expectFailure(work, "RELEASED"),
    );
    expect(existsSync(`${checkpoint}.lock`)).toBe(true);
    await shutdown();
    expect(existsSync(`${checkpoint}.lock`)).toBe(false);
    expect(await ending).toMatchObject({ code: "RELEASED" });
    await Promise.all(others);
  });
});

test("the worker's death ends a wait for a callback, and frees the lock", async () => {
  configure({ worker: true, threads: 1 });
  onTestFinished(shutdown);
  const spawned = once(process, "worker");
  const { checkpoint, ending } = await stuckFit();
  await (await spawned)[0].terminate();
  expect(await ending).toMatchObject({ code: "RUNTIME" });
  expect(existsSync(`${checkpoint}.lock`)).toBe(false);
});

describe("a file's lock", () => {
  test("keeps other processes out, but not once its process id belongs to another program", async () => {
    const checkpoint = temporary();
    const holding = `
      import { tensor, TrainingSession } from "ontrain";
      const session = await TrainingSession.create({ model: "tests/fixtures/basic/mlp.onnx", loss: "crossEntropy" });
      const onStep = () => new Promise(() => (console.log("locked"), setInterval(() => {}, 1000)));
      const data = { input: tensor(new Float32Array(20), [1, 20]), labels: tensor([0]) };
      await session.fit(data, { checkpoint: ${JSON.stringify(checkpoint)}, onStep });`;
    const holder = spawn(process.execPath, ["--input-type=module", "--eval", holding]);
    onTestFinished(() => void holder.kill());
    await once(holder.stdout, "data");
    await expectFailure((await open()).fit(data, { checkpoint }), "STORAGE", /locked by another fit/);

    holder.kill("SIGKILL");
    await once(holder, "exit");
    const lock = readFileSync(`${checkpoint}.lock`, "utf8");
    // The second is as ontrain 0.1.0 wrote it.
    for (const stale of [lock.replace(/^\d+/, String(process.ppid)), `${process.ppid} 12`]) {
      writeFileSync(`${checkpoint}.lock`, stale);
      // Elsewhere only the lock's age tells.
      if (process.platform !== "linux") utimesSync(`${checkpoint}.lock`, 0, 0);
      expect(await stepsOfFit(await open(), data, { checkpoint: { location: checkpoint, resume: false } })).toEqual([
        1,
      ]);
    }
  });

  test("an empty lock is one that is being taken, unless it is old", async () => {
    const checkpoint = temporary("run");
    writeFileSync(`${checkpoint}.lock`, "");
    await expectFailure((await open()).fit(data, { checkpoint }), "STORAGE", /locked by another fit/);
    utimesSync(`${checkpoint}.lock`, 0, 0);
    expect(await stepsOfFit(await open(), data, { checkpoint })).toEqual([1]);
  });
});
