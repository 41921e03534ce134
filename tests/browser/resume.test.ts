import type { OntrainError } from "ontrain";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";

import { openPage } from "./support/index.js";

interface Training {
  threads: number;
  seed: number;
  checkpoint?: string;
  /** After this step, fit is aborted or waits for ever. */
  stop?: { step: number; by: "abort" | "hang" };
}

/** 40 steps with Dropout, BatchNorm, shuffling and a schedule, in batches large enough to be cut between threads. */
function train(page: Page, training: Training): Promise<{ threads: number; steps: number[]; bits: number[] }> {
  return page.evaluate(async ({ threads, seed, checkpoint, stop }) => {
    ontrain.configure({ threads });
    ontrain.setSeed(seed);
    const model = "tests/fixtures/basic/batchnorm-dropout.onnx";
    const session = await ontrain.TrainingSession.create({ model, loss: "crossEntropy" });
    await session.registerCosineLRScheduler(5, 40, 0.01);
    const rows = 7900;
    const pixels = Float32Array.from({ length: rows * 72 }, (_, index) => Math.sin(index * index));
    const labels = Int32Array.from({ length: rows }, (_, row) => row % 3);
    const data = { input: ontrain.tensor(pixels, [rows, 2, 6, 6]), labels: ontrain.tensor(labels) };

    const [controller, steps] = [new AbortController(), [] as number[]];
    await new Promise<unknown>((resolve, reject) => {
      const onStep = async ({ step }: { step: number }): Promise<void> => {
        steps.push(step);
        if (step !== stop?.step) return;
        if (stop.by === "abort") controller.abort();
        else await new Promise(() => resolve(undefined));
      };
      const saves = checkpoint === undefined ? undefined : { location: checkpoint, everySteps: 7 };
      session
        .fit(data, { epochs: 5, batchSize: 1000, checkpoint: saves, onStep, signal: controller.signal })
        .then(resolve, (error: OntrainError) => {
          if (error === controller.signal.reason) resolve(undefined);
          else reject(new Error(`${error.code}: ${error.message}`));
        });
    });
    const bits = [...new Uint32Array((await session.toBuffer(false)).buffer)];
    return { threads: (await ontrain.runtimeInfo()).threads, steps, bits };
  }, training);
}

const checkpoint = "indexeddb://run";

test("20 steps and 20 more in a fresh page give the bits of 40, on one thread and on two", async () => {
  const { page, newTab } = await openPage();
  const whole = await train(page, { threads: 1, seed: 1 });
  expect(whole.steps).toHaveLength(40);
  for (const threads of [1, 2]) {
    const location = checkpoint + String(threads);
    await train(await newTab(), { threads, seed: 1, checkpoint: location, stop: { step: 20, by: "abort" } });
    const resumed = await train(await newTab(), { threads, seed: 99, checkpoint: location });
    expect(resumed).toEqual({ threads, steps: whole.steps.slice(20), bits: whole.bits });
  }
});

test("another tab's fit is locked out, until the first tab closes and it takes up the last save", async () => {
  const { page, newTab } = await openPage();
  await train(page, { threads: 1, seed: 1, checkpoint, stop: { step: 10, by: "hang" } });
  const other = await newTab();
  await expect(train(other, { threads: 1, seed: 1, checkpoint })).rejects.toThrow(/STORAGE: .*locked by another fit/);
  await page.close();
  await other.waitForFunction(async () => (await navigator.locks.query()).held?.length === 0);
  const { steps } = await train(other, { threads: 1, seed: 1, checkpoint, stop: { step: 9, by: "abort" } });
  expect(steps).toEqual([8, 9]);
});

test("a component that aborts and releases saves, and its next mount takes the run up", async () => {
  const { page } = await openPage();
  const outcome = await page.evaluate(async (location) => {
    const create = () =>
      ontrain.TrainingSession.create({ model: "/tests/fixtures/basic/mlp.onnx", loss: "crossEntropy" });
    const data = { input: ontrain.tensor(new Float32Array(80), [4, 20]), labels: ontrain.tensor([0, 1, 2, 3]) };
    const options = { batchSize: 1, checkpoint: location };
    const [first, second, controller, steps] = [await create(), await create(), new AbortController(), [] as number[]];
    let ending!: Promise<unknown>;
    await new Promise<void>((stuck) => {
      const onStep = ({ step }: { step: number }) => step === 2 && new Promise(() => stuck());
      ending = first.fit(data, { ...options, onStep, signal: controller.signal }).catch((error: unknown) => error);
    });
    controller.abort("unmounted");
    void first.release();
    await second.fit(data, { ...options, onStep: ({ step }) => steps.push(step) });
    const { held = [] } = await navigator.locks.query();
    return { reason: await ending, steps, locks: held.filter(({ name }) => name!.startsWith("ontrain.")) };
  }, checkpoint);
  expect(outcome).toEqual({ reason: "unmounted", steps: [3, 4], locks: [] });
});

test("sources of every kind reach the worker, and stay the caller's", async () => {
  const { page } = await openPage();
  const result = await page.evaluate(async () => {
    const url = "/tests/fixtures/basic/mlp.onnx";
    // A head makes the file larger than one chunk.
    const large = await ontrain.TrainingSession.create({ model: url, head: { classes: 100_000 } });
    const bytes = await large.exportModelForInferencing();
    const sums: number[] = [];
    for (const model of [
      bytes,
      bytes.buffer,
      new File([bytes], "a.onnx"),
      new Response(bytes),
      URL.createObjectURL(new Blob([bytes])),
    ]) {
      let loaded = 0;
      const session = await ontrain.TrainingSession.create({ model, onProgress: (p) => (loaded = p.loadedBytes) });
      sums.push(loaded === bytes.length ? (await session.toBuffer()).reduce((a, b) => a + b) : NaN);
    }
    const missing = await ontrain
      .inspect("none.onnx")
      .catch((error: OntrainError) => [error instanceof ontrain.OntrainError, error.code]);
    return { sums, expected: (await large.toBuffer()).reduce((a, b) => a + b), missing };
  });
  expect(result.sums).toEqual(Array(5).fill(expect.closeTo(result.expected, 3)));
  expect(result.missing).toEqual([true, "NOT_FOUND"]);
});
