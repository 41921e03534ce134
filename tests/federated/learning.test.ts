// Real data and a real model.
import { join } from "node:path";
import { TrainingSession } from "ontrain";
import { expect, test } from "vitest";
import { percent, preparedReference } from "../models/support.js";
import { startNode } from "./support/nodes.js";
import { type Exchange, FleetProxy } from "./support/proxy.js";
import { useFlower } from "./support/server.js";

const flower = useFlower();

test("five nodes with two classes each learn all ten, as in PyTorch", async ({ annotate }) => {
  const { folder, info, group } = await preparedReference<{
    fashion: Record<"rate" | "batch" | "rounds" | "accuracy", number>;
  }>("federated");
  const { rate, batch, rounds, accuracy: expected } = info.fashion;
  const create = () =>
    TrainingSession.create({
      model: join(folder, "fashion.onnx"),
      loss: "crossEntropy",
      optimizer: { type: "sgd", learningRate: rate },
    });
  const accuracyOf = async (session: TrainingSession) =>
    (await session.evaluate(group("fashionTest"), { batchSize: 1000 })).accuracy!;
  const fit = { batchSize: batch, shuffle: false };

  const alone = [];
  for (let index = 0; index < 5; index++) {
    const data = group(`fashionData${index}`);
    await using loner = await create();
    await loner.fit(data, { ...fit, epochs: rounds });
    alone.push(await accuracyOf(loner));
    startNode({ url: flower.link.url, session: await create(), data, fit });
  }
  const { final, exchanges } = await flower.run({
    strategy: "FedAvg",
    nodes: 5,
    arrays: group("fashionStart"),
    rounds,
    withArrays: false,
  });
  expect(exchanges.flatMap(({ replies }) => replies.filter(({ metrics }) => metrics))).toHaveLength(5 * rounds);

  await using shared = await create();
  await shared.setWeights(
    Object.fromEntries(
      Object.entries(final).map(([name, { data, dims }]) => [
        name,
        { type: "float32" as const, data: Float32Array.from(data), dims },
      ]),
    ),
  );
  const accuracy = await accuracyOf(shared);
  await annotate(`shared ${percent(accuracy)}, PyTorch ${percent(expected)}, alone ${alone.map(percent).join(", ")}`);
  expect(Math.abs(accuracy - expected)).toBeLessThanOrEqual(0.02);
  expect(accuracy).toBeGreaterThan(2 * Math.max(...alone));
});

test("a round of LoRA on MiniLM sends at most 1.1 times the adapter's bytes each way", async ({ annotate }) => {
  const { folder, info, batches } = await preparedReference<{ classes: number }>("minilm");
  const session = await TrainingSession.create({
    model: join(folder, "model.onnx"),
    head: { classes: info.classes },
    lora: {},
    loss: "crossEntropy",
  });
  // At first every second matrix is zero, and equal arrays travel only once.
  await session.fit(batches("train", 2));
  const arrays = await session.getWeights();
  const adapterBytes = Object.values(arrays).reduce((sum, { data }) => sum + data.byteLength, 0);
  const proxy = new FleetProxy(() => flower.link.url);
  const { rounds } = startNode({ url: await proxy.listen(), session, data: batches("train", 1) });

  const { final } = await flower.run({ strategy: "FedAvg", nodes: 1, arrays, rounds: 1, withArrays: false });
  expect(rounds).toHaveLength(1);
  for (const [name, { data }] of Object.entries(await session.getWeights())) {
    expect(data, name).not.toEqual(arrays[name]!.data);
    expect(Float32Array.from(final[name]!.data), name).toEqual(data);
  }
  const share = (bytesOf: (exchange: Exchange) => number) =>
    proxy.exchanges.reduce((sum, each) => sum + bytesOf(each), 0) / adapterBytes;
  const [up, down] = [share(({ sent }) => sent.length), share(({ answer }) => answer.length)];
  const headers = share(({ request }) => request.rawHeaders.join(": ").length);
  await annotate(
    `${Object.keys(arrays).length} arrays of ${adapterBytes} bytes in ${proxy.exchanges.length} calls. ` +
      `Bodies: ${up.toFixed(3)} times that up, ${down.toFixed(3)} down. Uncompressed request headers: ${headers.toFixed(3)}.`,
  );
  expect(Math.max(up, down)).toBeLessThanOrEqual(1.1);
  expect(Math.min(up, down)).toBeGreaterThan(1);
});
