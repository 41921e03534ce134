// DPO on SmolLM2, from the adapter and on the pairs that TRL had. Each side of a pair has 512 tokens.
import { join } from "node:path";
import { LoraAdapter, runtimeInfo, shutdown, TrainingSession } from "ontrain";
import { afterEach, expect, test } from "vitest";

import { expectClose, named, type Tensors, type TestTensor } from "../node/support/index.js";
import { megabytes, preparedModel, preparedReference } from "./support.js";

interface Reference {
  learningRate: number;
  losses: number[];
  heldOutBatches: number;
  margin: number;
}

afterEach(shutdown);

/** Both sides of a pair, as one batch of two rows. */
function asBatch(pair: Tensors): Tensors {
  const stack = (key: string): TestTensor => {
    const rows = ["chosen", "rejected"].map((side) => named(pair, `${side}.${key}`).data as BigInt64Array);
    const data = BigInt64Array.from(rows.flatMap((row) => [...row]));
    return { type: "int64", data, dims: [2, data.length / 2] };
  };
  return { input_ids: stack("input_ids"), labels: stack("labels") };
}

test("DPO raises the held-out margin, within 1.3 times the memory of causalLm", async ({ annotate }) => {
  const { folder, info, group, batches } = await preparedReference<Reference>("preferences");
  const model = join(await preparedModel("smollm2"), "onnx/model.onnx");

  /** In a fresh runtime, since a heap never shrinks. */
  async function train(loss: "dpo" | "causalLm", data: Tensors[]) {
    await shutdown();
    await using lora = await LoraAdapter.fromPeft({
      weights: join(folder, "adapter/adapter_model.safetensors"),
      config: join(folder, "adapter/adapter_config.json"),
    });
    const optimizer = { type: "adamw", learningRate: info.learningRate } as const;
    const session = await TrainingSession.create({ model, loss, lora, optimizer });
    const losses: number[] = [];
    await session.fit(() => data, { onStep: (step) => losses.push(step.loss) });
    const { heapBytes } = await runtimeInfo();
    const shapes = Object.entries(data[0] ?? {}).map(([key, { dims }]) => [key, dims] as const);
    const { totalBytes } = await session.estimateMemory(Object.fromEntries(shapes));
    return { session, losses, heapBytes, memory: `${megabytes(heapBytes)} (estimated ${megabytes(totalBytes)})` };
  }

  const plain = await train("causalLm", [asBatch(group("train0"))]);
  const { session, losses, heapBytes, memory } = await train("dpo", batches("train", info.losses.length)());
  const { margin, accuracy } = await session.evaluate(batches("heldOut", info.heldOutBatches), {
    metrics: ["margin", "accuracy"],
  });
  await annotate(
    `held-out margin ${Number(margin).toFixed(3)}, TRL's ${info.margin.toFixed(3)}; ` +
      `heap ${memory}, causalLm's ${plain.memory}: ${(heapBytes / plain.heapBytes).toFixed(2)} times`,
  );

  // A new adapter changes nothing, so every margin starts at 0.
  expectClose(losses[0], Math.LN2, { relative: 1e-3, label: "first loss" });
  expect(accuracy).toBe(1);
  expectClose(margin, info.margin, { relative: 0.02, label: "margin" });
  expect(heapBytes).toBeLessThanOrEqual(1.3 * plain.heapBytes);
});
