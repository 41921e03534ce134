import { type BatchContext, type Dataset, type FitOptions, tensor, type TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";
import { buildModel, expectClose, floats, named, node, type Tensors } from "../support/index.js";
import { bitsOf, CNN, cnnData, expectFailure, mlpData, open, openWarning, temporary } from "./support.js";

/** The rows of some tensors as a dataset, which notes each request. */
function datasetOf(tensors: Tensors, more: Partial<Dataset> = {}) {
  const requests: { indices: number[]; training: boolean; draw: number }[] = [];
  const length = named(tensors, "input").dims[0]!;
  const batch = (indices: number[], { training, random }: BatchContext) => {
    requests.push({ indices, training, draw: random() });
    const entries = Object.entries(tensors).map(([name, { type, data, dims }]) => {
      const width = data.length / length;
      const values = indices.flatMap((row) => Array.from(data.slice(row * width, (row + 1) * width), Number));
      const noisy = more.sizes && training && name === "input" ? values.map((value) => value + random()) : values;
      return [name, tensor(noisy, dims.with(0, indices.length), type)] as const;
    });
    return Object.fromEntries(entries);
  };
  return { length, batch, requests, ...more };
}

const upTo = (count: number): number[] => [...Array(count).keys()];
const sorted = (values: number[]): number[] => values.toSorted((a, b) => a - b);
const never = new Promise<never>(() => {});

describe("fit", () => {
  test.each<FitOptions>([{}, { shuffle: false, dropLast: true }, { validation: 0.25, accumulate: 2 }])(
    "gives the bits of the same examples as arrays, with %j",
    async (options) => {
      // BatchNorm, and a last batch of one row.
      const data = cnnData(17);
      const [a, b] = [await open({ model: CNN }), await open({ model: CNN })];
      const settings = { ...options, epochs: 2, batchSize: 4 };
      expect(await a.fit(datasetOf(data), settings)).toEqual(await b.fit(data, settings));
      expect(await bitsOf(a)).toBe(await bitsOf(b));
    },
  );

  test("joins a lone row to the batch before, where BatchNorm needs that", async () => {
    const [ones, zeros] = [floats([1, 1]), floats([0, 0])];
    const model = buildModel({
      inputs: { input: ["batch", 2] },
      outputs: { logits: ["batch", 2] },
      initializers: { scale: ones, bias: zeros, mean: zeros, variance: ones },
      nodes: [node("BatchNormalization", ["input", "scale", "bias", "mean", "variance"], "logits")],
    });
    const data = datasetOf({ input: floats(upTo(10), [5, 2]), labels: floats([0, 1, 0, 1, 0]) });
    await (await open({ model })).fit(data, { batchSize: 2 });
    expect(data.requests.slice(-2).map(({ indices }) => indices.length)).toEqual([2, 3]);
  });

  test("random differs by seed, epoch and batch, and validation is not training", async () => {
    const drawsOf = async (seed: number) => {
      const data = datasetOf(mlpData(6));
      await (await open({}, seed)).fit(data, { epochs: 2, batchSize: 2, shuffle: false, validation: 1 / 3 });
      expect(data.requests.map(({ training }) => training)).toEqual([true, true, false, true, true, false]);
      return data.requests.filter(({ training }) => training).map(({ draw }) => draw);
    };
    const first = await drawsOf(1);
    expect(await drawsOf(1)).toEqual(first);
    expect(new Set([...first, ...(await drawsOf(2))]).size).toBe(8);
  });

  test("sizes put similar examples together, in a new order for each epoch", async () => {
    const sizes = upTo(203).map((index) => 1 + ((index * 37) % 101));
    const data = datasetOf(mlpData(203), { sizes });
    await (await open()).fit(data, { epochs: 2, batchSize: 8 });
    const longest = data.requests.map(({ indices }) => Math.max(...indices.map((index) => sizes[index]!)));
    const padded = data.requests.reduce((sum, { indices }, at) => sum + indices.length * longest[at]!, 0);
    expect(padded).toBeLessThan(1.1 * 2 * sizes.reduce((a, b) => a + b));
    for (const epoch of [data.requests.slice(0, 26), data.requests.slice(26)]) {
      expect(sorted(epoch.flatMap(({ indices }) => indices))).toEqual(upTo(203));
    }
    const orders = [longest.slice(0, 25), longest.slice(26, 51), sorted(longest.slice(0, 25))];
    expect(new Set(orders.map(String)).size).toBe(3);

    const unshuffled = datasetOf(mlpData(203), { sizes });
    await (await open()).fit(unshuffled, { batchSize: 100, shuffle: false });
    expect(unshuffled.requests.flatMap(({ indices }) => indices)).toEqual(upTo(203));
  });

  test.each([1, 3, 4])("resumes after step %i to the same bits, and makes no skipped batch", async (step) => {
    const make = () => datasetOf(cnnData(29), { sizes: upTo(29).map((index) => index % 7), fingerprint: "a" });
    const options = { epochs: 2, batchSize: 4, accumulate: 2, validation: 0.2 };
    const [whole, all] = [await open({ model: CNN }), make()];
    const history = await whole.fit(all, options);
    const checkpoint = temporary();
    const first = await open({ model: CNN });
    await first.fit(make(), { ...options, checkpoint, onStep: (event) => event.step === step && event.stop() });
    const [second, rest] = [await open({ model: CNN }, 9), make()];
    expect(await second.fit(rest, { ...options, checkpoint })).toEqual(history);
    expect(await bitsOf(second)).toBe(await bitsOf(whole));
    const trained = ({ requests }: typeof all) => requests.filter(({ training }) => training);
    expect(trained(rest)).toEqual(trained(all).slice(2 * step));
  });

  test("does not resume on other data, and says when it cannot tell", async () => {
    const [data, checkpoint, other] = [mlpData(4), temporary(), temporary()];
    await (await open()).fit(datasetOf(data, { fingerprint: "a" }), { checkpoint });
    for (const more of [{ fingerprint: "b" }, { sizes: [1, 2, 3, 4] }, { length: 3 }, { classes: ["x"] }]) {
      const changed = datasetOf(data, { fingerprint: "a", ...more });
      await expectFailure((await open()).fit(changed, { checkpoint }), "INVALID_ARGUMENT", "other data");
    }
    const [known, unknown] = [await openWarning(), await openWarning()];
    await known.session.fit(datasetOf(data, { fingerprint: "a" }), { checkpoint });
    await (await open()).fit(datasetOf(data), { checkpoint: other });
    await unknown.session.fit(datasetOf(data), { checkpoint: other });
    expect([known.warnings, unknown.warnings]).toEqual([[], [expect.stringContaining("without a fingerprint")]]);
  });

  test("asks for the next step's batches before a step ends, one at a time, and none beyond maxSteps", async () => {
    const { batch, length } = datasetOf(mlpData(20));
    const events: string[] = [];
    const slow = async (indices: number[], context: BatchContext) => {
      events.push("ask");
      await new Promise((resolve) => setImmediate(resolve));
      events.push("give");
      return batch(indices, context);
    };
    const onStep = () => events.push("step");
    await (await open()).fit({ length, batch: slow }, { batchSize: 2, accumulate: 2, maxSteps: 2, onStep });
    expect(events.slice(0, 5)).toEqual(["ask", "give", "ask", "give", "ask"]);
    expect(events.filter((event) => event !== "step").join()).toBe(Array(4).fill("ask,give").join());
  });

  test("a batch that fails early keeps the step before it", async () => {
    const [data, failure, steps] = [datasetOf(mlpData(8)), new Error("No such file"), [] as number[]];
    const batch: Dataset["batch"] = (...request) =>
      data.requests.length < 2 ? data.batch(...request) : Promise.reject(failure);
    const fitting = (await open()).fit({ ...data, batch }, { batchSize: 2, onStep: ({ step }) => steps.push(step) });
    await expect(fitting).rejects.toBe(failure);
    expect(steps).toEqual([1, 2]);
  });
});

describe.each(["fit", "evaluate", "predict", "classify"] as const)("%s", (method) => {
  test("is not held by a batch that never comes", async () => {
    const [session, data, aborter] = [await open(), datasetOf(mlpData(4)), new AbortController()];
    const stuck = (then: () => unknown): Dataset => ({
      length: 4,
      batch: (indices, context) => (data.requests.length === 0 ? data.batch(indices, context) : (then(), never)),
    });
    const aborted = session[method](
      stuck(() => aborter.abort("enough")),
      { batchSize: 2, signal: aborter.signal },
    );
    await expect(aborted).rejects.toBe("enough");
    await expectFailure(session[method](stuck(() => session.release())), "RELEASED");
  });

  test("lets a batch call the session, and passes warnings on once", async () => {
    const [{ session, warnings }, data] = [await openWarning(), datasetOf(mlpData(4), { warnings: ["Cut."] })];
    const batch: Dataset["batch"] = async (...request) => {
      const feeds = await data.batch(...request);
      return (await session.predict(feeds), feeds);
    };
    await session[method]({ ...data, batch }, { batchSize: 2 });
    await session[method](data);
    expect([data.requests.length, warnings]).toEqual([3, ["Cut."]]);
  });

  test.each<[object, RegExp]>([
    [{ length: 0 }, /data\.length must be an integer of 1/],
    [{ sizes: [1] }, /data\.sizes must have a number for each of the 4/],
    [{ sizes: [1, 2, NaN, 4] }, /data\.sizes\[2\]/],
    [{ classes: ["a", "a"] }, /twice/],
    [{ batch: () => undefined }, /data\.batch\(…\) must be an object/],
    [{ batch: () => mlpData(3) }, /each of its 4 indices, but "input" has 3/],
  ])("refuses %o", async (more, message) => {
    await expectFailure((await open())[method](datasetOf(mlpData(4), more)), "INVALID_ARGUMENT", message);
  });
});

test("evaluate and predict give what arrays give, in the dataset's order", async () => {
  const [session, arrays] = [await open(), mlpData(11)];
  const data = datasetOf(arrays, { sizes: upTo(11).map((index) => (index * 5) % 11) });
  const [ours, theirs] = [await session.evaluate(data, { batchSize: 4 }), await session.evaluate(arrays)];
  expectClose([ours.loss, ours.accuracy!], [theirs.loss, theirs.accuracy!]);
  expect(data.requests[0]!.indices).toEqual([0, 9, 7, 5]);
  // Five is also the number of classes.
  for (const batchSize of [4, 5, undefined]) {
    const { logits } = await session.predict(data, { batchSize });
    expect(logits!.dims).toEqual([11, 5]);
    expectClose(logits!.data, (await session.predict(arrays)).logits!.data);
  }
});

test("predict fills shorter outputs with zeros, and refuses one that mixes examples", async () => {
  const model = buildModel({
    inputs: { input: ["batch", "time"] },
    outputs: { timeFirst: ["time", "batch"], all: ["batch", "batch"] },
    nodes: [node("Transpose", ["input"], "timeFirst"), node("MatMul", ["input", "timeFirst"], "all")],
  });
  const session = await open({ model, loss: undefined });
  const series = [[1, 2, 3], [4], [5, 6, 7], [8]];
  const data = {
    length: 4,
    sizes: [3, 1, 3, 1],
    batch: (indices: number[]) => ({ input: tensor(indices.map((index) => series[index]!)) }),
  };
  const { timeFirst } = await session.predict(data, { batchSize: 2, outputs: ["timeFirst"] });
  expect(timeFirst).toEqual(
    tensor([
      [1, 4, 5, 8],
      [2, 0, 6, 0],
      [3, 0, 7, 0],
    ]),
  );
  await expectFailure(session.predict(data, { batchSize: 2 }), "INVALID_ARGUMENT", /"all" has no axis/);
});

describe("classes", () => {
  const NAMES = ["a", "b", "c", "d", "e"];
  const { input } = mlpData(4) as { input: Tensors[string] };
  const arrays = (...labels: number[]) => ({ input, labels: tensor(labels, undefined, "int64") }) as Tensors;
  const labelled = (classes: string[], ...labels: number[]) => datasetOf(arrays(...labels), { classes });
  const heldOut = labelled(["e", "b"], 0, 1, -100, 0);
  const expectMatched = async (session: TrainingSession) =>
    expect(await session.evaluate(heldOut)).toEqual(await session.evaluate(arrays(4, 1, -100, 4)));

  test("are those of the training data, in validation, later and after a reload", async () => {
    const [{ session, warnings }, checkpoint] = [await openWarning(), temporary()];
    const [epoch] = await session.fit(labelled(NAMES, 0, 1, 2, 3), { validation: heldOut, checkpoint });
    expect(epoch!.validation).toEqual(await session.evaluate(arrays(4, 1, -100, 4)));
    await session.fit(arrays(0, 1, 2, 3));
    await expectMatched(session);
    await expectMatched(await open({ checkpointState: checkpoint }));
    await expectMatched(
      await open({ checkpointState: await session.checkpointState.toBytes({ includeOptimizerState: true }) }),
    );
    const next = await open();
    await next.fit(labelled(["c"], 0, 0, 0, 0), { checkpoint: { location: checkpoint, resume: "continue" } });
    await expectMatched(next);
    expect(warnings).toEqual([]);
  });

  test("keep their numbers when later data adds some", async () => {
    const session = await open();
    await session.fit(labelled(["d", "b"], 0, 1, 0, 1));
    await session.fit(labelled(NAMES, 0, 1, 2, 3));
    await expectMatched(session);
  });

  test("that the session lacks are refused before any step, and leave no trace", async () => {
    const session = await open();
    const before = await bitsOf(session);
    const fitting = session.fit(labelled(["b", "x"], 0, 1, 0, 1), { validation: heldOut });
    await expectFailure(fitting, "INVALID_ARGUMENT", /options\.validation has the classes \["e"\].*\["b","x"\]/);
    expect(await bitsOf(session)).toBe(before);
    await session.fit(labelled(NAMES, 0, 1, 2, 3));
    await expectMatched(session);
    const stranger = labelled(["a", "z"], 0, 1, 0, 1);
    await expectFailure(session.evaluate(stranger), "INVALID_ARGUMENT", '["z"]');
    await expectFailure(session.fit(stranger), "INVALID_ARGUMENT", '["z"]');
    await session.predict(stranger);
  });

  test("cannot be reordered where the targets have a column for each", async () => {
    const session = await open({ loss: "bceWithLogits" });
    const flags = tensor(
      upTo(20).map((index) => index % 2),
      [4, 5],
      "int32",
    );
    await session.fit(datasetOf({ input, labels: flags } as Tensors, { classes: NAMES }));
    const reordered = datasetOf({ input, labels: flags } as Tensors, { classes: NAMES.toReversed() });
    await expectFailure(session.evaluate(reordered), "INVALID_ARGUMENT", "not plain class numbers");
  });

  test("are a warning where trained weights have no names to match", async () => {
    const { session, warnings } = await openWarning();
    await session.evaluate(heldOut);
    const tuned = await openWarning({ checkpointState: await session.checkpointState.toBytes() });
    await tuned.session.fit(heldOut);
    expect([...warnings, ...tuned.warnings]).toEqual(
      Array(2).fill(expect.stringMatching(/no class names.*\["e","b"\]/)),
    );
  });
});
