// Gradients that are kept as rows, `sparse` and `proximal` against PyTorch: see tests/fixtures/scripts/tables.py.
import type { FitOptions, Optimizer, Tensor } from "ontrain";
import { describe, expect, test } from "vitest";

import { bitsOf, open, temporary } from "./api/support.js";
import { expectAllClose, expectClose, fixtureModel, fixturesIn, floats, loadFixture } from "./support/index.js";

interface TableRun {
  optimizer: Optimizer;
  accumulate: number;
  batches: number;
  losses: number[];
  /** The rows of the large table that the fixture holds. */
  used: number[];
}

const model = fixtureModel("tables/recommender");
const TABLE = "items.weight";
const rowsOf = ({ data }: Tensor, rows: number[]) =>
  floats(
    rows.flatMap((row) => [Number(data[2 * row]), Number(data[2 * row + 1])]),
    [rows.length, 2],
  );

describe.each(fixturesIn("tables"))("%s", (name) => {
  const { info, group } = loadFixture<TableRun>(name);
  const { optimizer, accumulate, used } = info;
  const data = () => Array.from({ length: info.batches }, (_, index) => group(`batch${index}`));
  const stored = (key: string, tensor: Tensor) => (key === TABLE ? rowsOf(tensor, used) : tensor);

  async function expectToFollow(options: Optimizer, more: FitOptions = {}) {
    const session = await open({ model, optimizer: options });
    const before = await session.getWeights();
    const losses: number[] = [];
    await session.fit(data, { accumulate, onStep: ({ loss }) => losses.push(loss), ...more });
    const after = await session.getWeights();
    expectClose(losses, info.losses);
    await expectAllClose(async (key) => stored(key, await session.getGradient(key)), group("gradients"));
    await expectAllClose((key) => stored(key, after[key]!), group("weights"));
    const others = Array.from({ length: 3000 }, (_, row) => row).filter((row) => !used.includes(row));
    expect(rowsOf(after[TABLE]!, others)).toEqual(rowsOf(before[TABLE]!, others));
  }

  test("follows PyTorch", () => expectToFollow(optimizer));

  if (optimizer.proximal) {
    test("follows it with the term as an option of fit", () =>
      expectToFollow({ ...optimizer, proximal: 0 }, { proximal: optimizer.proximal }));
  }

  test("resumes to the same bits", async () => {
    const options = { accumulate, epochs: 2, checkpoint: temporary("run.ckpt") };
    const whole = await open({ model, optimizer });
    await whole.fit(data, { accumulate, epochs: 2 });
    await (await open({ model, optimizer })).fit(data, { ...options, onStep: ({ stop }) => stop() });
    const resumed = await open({ model, optimizer });
    await resumed.fit(data, options);
    expect(await bitsOf(resumed)).toEqual(await bitsOf(whole));
  });
});

const batch = loadFixture("tables/sgd").group("batch0");

test.each<[Optimizer, number]>([
  [{ type: "sgd" }, 0],
  [{ type: "adamw", sparse: true }, 2],
  [{ type: "rmsprop", sparse: true }, 1],
  [{ type: "sgd", momentum: 0.9 }, 2],
  [{ type: "sgd", weightDecay: 0.1 }, 1],
])("%o keeps %i tensors of the table's size, and needs no other", async (optimizer, copies) => {
  const session = await open({ model, optimizer });
  const { optimizerBytes, activationBytes } = await session.estimateMemory({ seen: [3], offered: [3], day: [3] });
  expect(Math.floor((optimizerBytes + activationBytes) / (3000 * 2 * 4))).toBe(copies);
});

test("with sparse, decay and momentum leave alone the rows that a step does not look up", async () => {
  const session = await open({ model, optimizer: { type: "sgd", momentum: 0.9, weightDecay: 0.5, sparse: true } });
  const only = (row: number) => ({ ...batch, seen: { ...batch.seen!, data: new BigInt64Array(3).fill(BigInt(row)) } });
  const row = async () => rowsOf((await session.getWeights())[TABLE]!, [2000]);
  const first = await row();
  await session.step(only(2000));
  const moved = await row();
  await session.step(only(2001));
  expect(moved).not.toEqual(first);
  expect(await row()).toEqual(moved);
});

test("a gradient of rows that is not finite changes nothing, and is named", async () => {
  const session = await open({ model, optimizer: { type: "adam", sparse: true }, trainable: ["items"] });
  const before = await bitsOf(session);
  const { logits } = await session.forward({ seen: batch.seen!, offered: batch.offered!, day: batch.day! });
  await session.backward({ logits: floats(new Float32Array(9).fill(NaN), logits!.dims) });
  await expect(session.optimizerStep()).rejects.toThrow(/gradient of "items.weight" is not finite/);
  expect(await bitsOf(session)).toEqual(before);
});

test("sparse warns where there is no table", async () => {
  const warningsOf = async (name: string) =>
    (await open({ model: fixtureModel(name), optimizer: { type: "adam", sparse: true }, onWarning() {} })).description
      .warnings;
  expect(await warningsOf("basic/mlp")).toEqual([expect.stringContaining("optimizer.sparse changes nothing")]);
  expect(await warningsOf("tables/recommender")).toEqual([]);
});

test("the proximal term pulls towards the weights that were last set", async () => {
  const optimizer = { type: "sgd", learningRate: 0.5, proximal: 0.4 } as const;
  const [trained, fresh] = [await open({ model, optimizer }), await open({ model, optimizer })];
  await trained.step(batch);
  await trained.setWeights(await fresh.getWeights());
  for (const session of [trained, fresh, trained, fresh]) await session.step(batch);
  expect(await bitsOf(trained)).toEqual(await bitsOf(fresh));

  // From weights that are not the file's, the first step has no pull at all.
  const plain = await open({ model, optimizer: { ...optimizer, proximal: 0 } });
  const weights = await trained.getWeights();
  for (const session of [trained, plain]) await session.setWeights(weights).then(() => session.step(batch));
  expectClose(await trained.toBuffer(), await plain.toBuffer(), { relative: 1e-6 });
});
