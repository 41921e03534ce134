// Flower's strategies, against NumPy and PyTorch.
import { join } from "node:path";
import { tensor, TrainingSession } from "ontrain";
import { expect, test } from "vitest";
import { preparedReference } from "../models/support.js";
import { buildModel, expectAllClose, fixtureModel, node } from "../node/support/index.js";
import { feedsOf, inNumpy, linearModel, linearSession, rowsOf, START } from "./support/linear.js";
import { startNode, until } from "./support/nodes.js";
import { useFlower } from "./support/server.js";

const flower = useFlower();
const nodes = [3, 5].map(rowsOf);
/** A few roundings of float32. */
const ROUNDING = { relative: 1e-6 };

async function startLinear(rows: (typeof nodes)[number], options: object = {}, sessionOptions: object = {}) {
  return startNode({
    url: flower.link.url,
    session: await linearSession(sessionOptions),
    data: feedsOf(rows),
    ...options,
  });
}

test("FedAdam, which sends float64, matches NumPy", async () => {
  await Promise.all(nodes.map((rows) => startLinear(rows)));
  const adam = { eta: 0.1, beta_1: 0.9, beta_2: 0.99, tau: 0.01 };
  const { rounds } = await flower.run({ strategy: "FedAdam", options: adam, nodes: 2, arrays: START, rounds: 3 });
  expect(rounds[0]!.w!.dtype).toBe("float64");
  for (const [round, { arrays }] of (await inNumpy({ nodes, rounds: 3, adam })).entries()) {
    await expectAllClose((name) => rounds[round]![name], arrays, ROUNDING);
  }
});

test("clipping on the client matches NumPy, and tells an adaptive server who was clipped", async () => {
  const norms = await Promise.all(
    nodes.map(async (rows) => {
      const { w, b } = (await inNumpy({ nodes: [rows], rounds: 1 }))[0]!.arrays;
      return Math.hypot(
        ...w!.data.map((value, at) => value - START.w.data[at]!),
        ...b!.data.map((value, at) => value - START.b.data[at]!),
      );
    }),
  );
  // So one node is clipped, and the other is not.
  const clip = (norms[0]! + norms[1]!) / 2;
  await Promise.all(nodes.map((rows) => startLinear(rows)));
  const job = { strategy: "FedAvg", nodes: 2, arrays: START };
  const wrapperOptions = { noise_multiplier: 0, num_sampled_clients: 2 };

  const fixed = await flower.run({
    ...job,
    rounds: 2,
    wrapper: "DifferentialPrivacyClientSideFixedClipping",
    wrapperOptions: { ...wrapperOptions, clipping_norm: clip },
  });
  for (const [round, { arrays }] of (await inNumpy({ nodes, rounds: 2, clip })).entries()) {
    await expectAllClose((name) => fixed.rounds[round]![name], arrays, ROUNDING);
  }
  expect(Object.keys(fixed.exchanges[0]!.replies[0]!.metrics!)).toEqual(["num-examples", "loss"]);

  const adaptive = await flower.run({
    ...job,
    rounds: 1,
    config: { "send-norm-bit": true },
    wrapper: "DifferentialPrivacyClientSideAdaptiveClipping",
    wrapperOptions: { ...wrapperOptions, initial_clipping_norm: clip },
  });
  const bits = adaptive.exchanges[0]!.replies.map(({ metrics }) => [metrics!["num-examples"], metrics!.norm_bit]);
  expect(Object.fromEntries(bits)).toEqual({ 3: Number(norms[0]! > clip), 5: Number(norms[1]! > clip) });
});

test("FedProx's local steps, and BatchNorm's statistics, match PyTorch", async () => {
  const { folder, info, group } = await preparedReference<{
    proximal: Record<"rate" | "batch" | "epochs" | "mu", number>;
  }>("federated");
  const { rate, batch, epochs, mu } = info.proximal;
  const data = [group("proximalData0"), group("proximalData1")];
  for (const each of data) {
    const session = await TrainingSession.create({
      model: join(folder, "proximal.onnx"),
      loss: "crossEntropy",
      optimizer: { type: "sgd", learningRate: rate },
    });
    startNode({ url: flower.link.url, session, data: each, fit: { epochs, batchSize: batch, shuffle: false } });
  }
  const { exchanges, final } = await flower.run({
    strategy: "FedProx",
    options: { proximal_mu: mu },
    nodes: 2,
    arrays: group("proximalStart"),
    rounds: 2,
  });
  for (const round of [0, 1]) {
    for (const [index, { labels }] of data.entries()) {
      const { arrays } = exchanges[round]!.replies.find(
        ({ metrics }) => metrics?.["num-examples"] === labels!.dims[0],
      )!;
      await expectAllClose((name) => arrays![name], group(`proximalRound${round}Node${index}`), { relative: 1e-5 });
    }
  }
  expect(Object.keys(final)).toContain("1.running_var");
  await expectAllClose((name) => final[name], group("proximalEnd"), { relative: 1e-5 });
});

test("a head alone travels, and an evaluation sends only the metrics asked for", async () => {
  const session = await TrainingSession.create({
    model: fixtureModel("basic/mlp"),
    head: { classes: 2 },
    trainable: [/^head/],
    loss: "crossEntropy",
  });
  const data = {
    input: tensor(
      Array.from({ length: 80 }, (_, at) => Math.sin(at)),
      [4, 20],
    ),
    labels: tensor(Int32Array.of(0, 1, 1, 0)),
  };
  const own = await session.getWeights();
  const { loss, accuracy, f1 } = await session.evaluate(data, { metrics: ["f1"] });
  const { rounds } = startNode({ url: flower.link.url, session, data, metrics: ["f1"] });
  const [queried, evaluated] = await flower.send(1, { type: "query" }, { type: "evaluate", arrays: own });
  expect(queried![0]!.names!.toSorted()).toEqual(["head.bias", "head.weight"]);
  await expectAllClose((name) => queried![0]!.arrays![name], own, { relative: 0 });
  expect(evaluated![0]!.metrics).toEqual({ "num-examples": 4, loss, f1 });
  await until(() => rounds.length);
  expect(rounds).toEqual([{ round: 0, kind: "evaluate", metrics: { "num-examples": 4, loss, f1, accuracy } }]);
});

test("names that are numbers keep the server's order, and a transposed array is read as NumPy means it", async () => {
  await startLinear(nodes[0]!, {}, { model: linearModel(["20", "3"]) });
  const [replies] = await flower.send(1, {
    type: "train",
    arrays: [
      ["20", { ...START.w, order: "F" }],
      ["3", START.b],
    ],
  });
  const { arrays } = (await inNumpy({ nodes: [nodes[0]!], rounds: 1 }))[0]!;
  expect(replies).toMatchObject([{ names: ["20", "3"], arrays: { 20: arrays.w, 3: arrays.b } }]);
});

test("fit can follow the server's settings, and a function's examples are counted once", async () => {
  const config = {
    epochs: 2,
    negative: -7,
    rate: 0.5,
    on: false,
    name: "é",
    sizes: [1, 2],
    rates: [0.5],
    words: ["a", ""],
  };
  const heard: object[] = [];
  await startLinear(nodes[0]!, {
    data: () => nodes.map(feedsOf),
    validation: { length: 5, batch: () => feedsOf(nodes[1]!) },
    fit: (given: typeof config) => (
      heard.push(given),
      { epochs: given.epochs, onEpoch: ({ epoch }: any) => heard.push(epoch) }
    ),
  });
  const replies = await flower.send(1, { type: "train", arrays: START, config }, { type: "evaluate", arrays: START });
  expect(heard).toEqual([config, 0, 1]);
  expect(replies.flat().map(({ metrics }) => metrics!["num-examples"])).toEqual([8, 5]);
});

test("an array of several chunks, two of them equal, goes both ways", async () => {
  // 16 MiB, and its period divides a chunk.
  const dims = [1 << 21, 2];
  const model = buildModel({
    inputs: { ids: { type: "int64", dims: ["batch"] } },
    outputs: { output: ["batch", 2] },
    initializers: { table: tensor(new Float32Array(1 << 22).fill(0.5), dims) },
    nodes: [node("Gather", ["table", "ids"], "output")],
  });
  const session = await linearSession({ model });
  startNode({ url: flower.link.url, session, data: { ids: tensor(Int32Array.of(1)), y: tensor([[35, 36]]) } });
  const { final } = await flower.run({
    strategy: "FedAvg",
    nodes: 1,
    arrays: { table: { dims, data: [1, 2, 3, 4] } },
    rounds: 1,
    withArrays: false,
  });
  expect(final.table!.dims).toEqual(dims);
  // Row 1 moves by 2 × 32 / 64.
  expect(final.table!.data.flatMap((value, at) => (value === 1 + (at % 4) ? [] : [[at, value]]))).toEqual([
    [2, 4],
    [3, 5],
  ]);
});
