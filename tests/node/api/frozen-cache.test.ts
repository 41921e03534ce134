import { type EpochResult, type Feeds, type FitOptions, type SessionOptions, type TrainingSession } from "ontrain";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";

import { buildModel, expectClose, fixtureModel, int64s, node, type NodeSpec } from "../support/index.js";
import { randomFloats, sliceRows } from "../support/index.js";
import { bitsOf, CNN, cnnData, fitUntil, mlpData, open, temporary } from "./support.js";

/** A frozen layer, then `middle` from "hidden" to "features", then a trainable layer. */
function around(middle: NodeSpec[], batch: number | string = "n"): Partial<SessionOptions> {
  const model = buildModel({
    inputs: { input: [batch, 20] },
    outputs: { logits: [batch, 5] },
    initializers: { backbone: randomFloats([20, 8], 1), classifier: randomFloats([8, 5], 2) },
    nodes: [
      node("MatMul", ["input", "backbone"], "hidden"),
      ...middle,
      node("MatMul", ["features", "classifier"], "logits"),
    ],
  });
  return { model, trainable: ["classifier"] };
}

const plain = [node("Tanh", ["hidden"], "features")];
const acrossRows = (op: string) => [
  node(op, ["hidden"], "all", { axes: [0] }),
  node("Sub", ["hidden", "all"], "features"),
];

/** Listens to the calls that reach the core. Unless `isHonest`, they take even these tiny backbones for costly. */
async function spyOnCore(isHonest = false) {
  const runtime = await (await open()).checkpointState.handle.run(async (running) => running);
  const call = Object.getPrototypeOf(runtime).call.bind(runtime);
  const calls = vi.spyOn(runtime, "call");
  onTestFinished(() => calls.mockRestore());
  return calls.mockImplementation((method, ...args) =>
    method === "isFrozenPartCostly" && !isHonest ? Promise.resolve(true) : call(method, ...args),
  );
}

beforeEach(async () => {
  await spyOnCore();
});

/** Whether the second epoch's steps are fed the backbone's outputs, without its running again. */
async function usesCache(options: Partial<SessionOptions>, makeData: () => Feeds, isHonest = false): Promise<boolean> {
  const [session, calls] = [await open(options), await spyOnCore(isHonest)];
  const onEpoch = ({ epoch }: EpochResult) => epoch === 0 && calls.mockClear();
  await session.fit(makeData(), { epochs: 2, batchSize: 4, onEpoch });
  const sent = JSON.stringify(calls.mock.calls, (_, value) => (ArrayBuffer.isView(value) ? undefined : value));
  return sent.includes("ontrain.frozen:") && !sent.includes("runFrozenPart");
}

/** Trains once on arrays, and once on the same batches from a function, which is never cached. */
async function expectSameResults(
  options: Partial<SessionOptions>,
  data: ReturnType<typeof mlpData>,
  hooks: (session: TrainingSession) => FitOptions = () => ({}),
): Promise<void> {
  const [cached, uncached] = [await open(options), await open(options)];
  const rows = data.labels!.dims[0]!;
  const batches = () => [0, 4, 8].map((first) => sliceRows(data, first, Math.min(first + 4, rows)));
  const history = await cached.fit(data, {
    epochs: 3,
    batchSize: 4,
    shuffle: false,
    validation: data,
    ...hooks(cached),
  });
  const expected = await uncached.fit(batches, { epochs: 3, validation: batches, ...hooks(uncached) });
  const lossesOf = (results: typeof history) => results.flatMap(({ loss, validation }) => [loss, validation!.loss]);
  expectClose(lossesOf(history), lossesOf(expected), { relative: 1e-6 });
  expectClose(await cached.toBuffer(), await uncached.toBuffer(), { relative: 1e-5 });
}

const tokens = () => ({
  input_ids: int64s(
    Array.from({ length: 60 }, (_, index) => (index * index) % 17),
    [10, 6],
  ),
  attention_mask: int64s(
    Array.from({ length: 60 }, (_, index) => Number(index % 6 <= Math.floor(index / 12) + 1)),
    [10, 6],
  ),
  labels: int64s([0, 1, 2, 0, 1, 2, 2, 1, 0, 0]),
});
const head = { trainable: "none", head: { classes: 3 } } as const;

test.each<[string, boolean, Partial<SessionOptions>, () => ReturnType<typeof mlpData>]>([
  ["a frozen layer", true, around(plain), () => mlpData(10)],
  ["a batch size fixed at 1", true, around(plain, 1), () => mlpData(10)],
  ["a CNN with BatchNorm, up to its Dropout", true, { model: CNN, ...head }, () => cnnData(10)],
  [
    "a transformer with a head",
    true,
    { model: fixtureModel("architectures/bert.torchscript"), ...head, dropout: false },
    tokens,
  ],
  ["a backbone that averages over the batch", false, around(acrossRows("ReduceMean")), () => mlpData(10)],
  ["a backbone that takes the batch's maximum", false, around(acrossRows("ReduceMax")), () => mlpData(10)],
  ["a model that is all trainable", false, {}, () => mlpData(10)],
])("with %s, fit gives the same results (cached: %s)", async (_, cached, options, makeData) => {
  await expectSameResults(options, makeData());
  expect(await usesCache(options, makeData)).toBe(cached);
});

test("a frozen weight that a callback sets takes effect", async () => {
  await expectSameResults(around(plain), mlpData(10), (session) => ({
    onEpoch: ({ epoch }) => session.checkpointState.updateParameter("backbone", randomFloats([20, 8], 10 + epoch)),
  }));
});

test("examples that a callback changes are read again", async () => {
  const data = mlpData(10);
  // Twice in each run, so that both start from the same data.
  const augment = ({ epoch }: EpochResult) => epoch < 2 && data.input!.data.subarray(40, 100).reverse();
  await expectSameResults(around(plain), data, () => ({ onEpoch: augment }));
});

test("a cached run resumes to the same bits", async () => {
  const [options, data, run] = [{ model: CNN, ...head }, cnnData(23), { epochs: 3, batchSize: 10 }];
  const [whole, resumed, checkpoint] = [await open(options), await open(options, 99), temporary()];
  await whole.fit(data, run);
  await fitUntil(await open(options), 5, data, { ...run, checkpoint });
  await resumed.fit(data, { ...run, checkpoint });
  expect(await bitsOf(resumed)).toBe(await bitsOf(whole));
});

/** Two frozen layers of this width, and a bias that trains, which the compiler may fuse with the second. */
function wide(width: number): Partial<SessionOptions> {
  const model = buildModel({
    inputs: { input: ["n", 20] },
    outputs: { logits: ["n", 5] },
    initializers: {
      first: randomFloats([20, width], 1),
      second: randomFloats([width, width], 2, 0.05),
      bias: randomFloats([width], 3),
      classifier: randomFloats([width, 5], 4),
    },
    nodes: [
      node("MatMul", ["input", "first"], "hidden"),
      node("MatMul", ["hidden", "second"], "product"),
      node("Add", ["product", "bias"], "sum"),
      node("Tanh", ["sum"], "features"),
      node("MatMul", ["features", "classifier"], "logits"),
    ],
  });
  return { model, trainable: ["bias", "classifier"] };
}

test("a backbone is cached only if it costs more than the cache", async () => {
  expect(await usesCache(wide(16), () => mlpData(10), true)).toBe(false);
  expect(await usesCache(wide(800), () => mlpData(10), true)).toBe(true);
});

test.each<[string, Partial<SessionOptions>, Feeds]>([
  ["a bias that trains after a frozen product", wide(800), mlpData(23)],
  ["a CNN", { model: CNN, ...head }, cnnData(23)],
  ["a batch size fixed at 1", around(plain, 1), mlpData(23)],
  ["a backbone that cannot be cached", around(acrossRows("ReduceMean")), mlpData(23)],
])("with %s, one epoch extended to three gives the bits of three", async (_, options, data) => {
  const [whole, extended] = [await open(options), await open(options)];
  const run = { batchSize: 10, validation: data, checkpoint: temporary() };
  await (await open(options)).fit(data, run);
  const expected = await whole.fit(data, { ...run, epochs: 3, checkpoint: undefined });
  expect(await extended.fit(data, { ...run, epochs: 3 })).toEqual(expected);
  expect(await bitsOf(extended)).toBe(await bitsOf(whole));
});

/** Trains the backbone too from step 4 to step 6. */
const unfreezing = (session: TrainingSession, stopAfter = 0): FitOptions => ({
  onStep({ step, stop }) {
    if (step === 4) void session.setTrainable(["backbone", "classifier"]);
    if (step === 6) void session.setTrainable(["classifier"]);
    if (step === stopAfter) stop();
  },
});

test("a backbone that trains for a while gives the results of no cache", () =>
  expectSameResults(around(plain), mlpData(10), unfreezing));

test.each([4, 5, 7])(
  "a run that changes what trains resumes to the same bits after step %i, in any session",
  async (step) => {
    const [data, options] = [mlpData(10), { epochs: 3, batchSize: 4 }];
    const whole = await open(around(plain));
    const history = await whole.fit(data, { ...options, ...unfreezing(whole) });
    for (const way of ["the same", "a new one", "one from the checkpoint"]) {
      const [first, checkpoint] = [await open(around(plain)), temporary()];
      await first.fit(data, { ...options, checkpoint, ...unfreezing(first, step) });
      const checkpointState = way === "one from the checkpoint" ? checkpoint : undefined;
      const second = way === "the same" ? first : await open({ ...around(plain), checkpointState }, 2);
      expect(await second.fit(data, { ...options, checkpoint, ...unfreezing(second) }), way).toEqual(history);
      expect(await bitsOf(second), way).toBe(await bitsOf(whole));
    }
  },
);
