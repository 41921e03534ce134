// Every new sequence length compiles a plan. On MiniLM, that must cost little time and no lasting memory.
import { join } from "node:path";
import { runtimeInfo, shutdown, TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { int64s, type Tensors } from "../node/support/index.js";
import { megabytes, percent, preparedModel } from "./support.js";

async function createSession(): Promise<TrainingSession> {
  const model = join(await preparedModel("minilm"), "model.onnx");
  return TrainingSession.create({ model, head: { classes: 2 }, loss: "crossEntropy" });
}

function batch(rows: number, length: number): Tensors {
  const ids = Array.from({ length: rows * length }, (_, index) => 1000 + index);
  return { input_ids: int64s(ids, [rows, length]), labels: int64s(Array<number>(rows).fill(1)) };
}

async function heapAfter(lengths: number[]): Promise<number> {
  await shutdown();
  await using session = await createSession();
  for (const length of lengths) await session.step(batch(1, length));
  return (await runtimeInfo()).heapBytes;
}

test("200 lengths leave the heap within 10% of what the longest needs", async ({ annotate }) => {
  const longest = await heapAfter([200, 200]);
  // Rising lengths are the hard order: each outgrows the memory of the one before.
  const all = await heapAfter(Array.from({ length: 200 }, (_, index) => index + 1));
  await annotate(`heap ${megabytes(all)}, the longest alone ${megabytes(longest)}`);
  expect(all).toBeLessThanOrEqual(1.1 * longest);
});

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? NaN;
}

// The time is reported and not asserted, as it depends on what else the machine is doing.
test("a cached plan gives what a new one gave; reports the time to compile", async ({ annotate }) => {
  await using session = await createSession();
  const timed = async (feeds: Tensors) => {
    const start = performance.now();
    const { loss } = await session.step(feeds);
    return { loss, time: performance.now() - start };
  };
  await session.setLearningRate(0);
  await timed(batch(8, 72));
  const [compiling, stepping]: [number[], number[]] = [[], []];
  for (let length = 59; length <= 69; length++) {
    const [first, second] = [await timed(batch(8, length)), await timed(batch(8, length))];
    expect(second.loss).toBe(first.loss);
    compiling.push(first.time - second.time);
    stepping.push(second.time);
  }
  const [compile, step] = [median(compiling), median(stepping)];
  await annotate(
    `compiling ${compile.toFixed(1)} ms, a step on 8 × 64 ${step.toFixed(0)} ms: ${percent(compile / step)}`,
  );
});
