import { CheckpointState, configure, runtimeInfo, shutdown, tensor, TrainingSession } from "ontrain";
import { afterEach, expect, test } from "vitest";

import { buildModel, node } from "../support/index.js";
import { bitsOf, expectFailure, mlpData, open, temporary } from "./support.js";

afterEach(shutdown);

test("after running out of memory the weights are intact, a save works, and so does a smaller batch", async () => {
  configure({ maxMemoryBytes: 64 << 20 });
  const options = { head: { classes: 1000 } };
  const [session, untouched, path] = [await open(options), await open(options), temporary()];
  for (const each of [session, untouched]) await each.step(mlpData(4));
  await expectFailure(session.fit(mlpData(20_000), { batchSize: 20_000 }), "OUT_OF_MEMORY", /\d.*batch/s);

  await session.checkpointState.save(path);
  expect(await bitsOf(await open({ ...options, checkpointState: path }))).toBe(await bitsOf(untouched));
  for (const each of [session, untouched]) await each.step(mlpData(4));
  expect(await bitsOf(session)).toBe(await bitsOf(untouched));
});

test("tensors, text and files cross from above 2 GiB in the heap", async () => {
  configure({});
  // Each of these sessions keeps an arena of more than 1 GiB.
  const model = buildModel({
    inputs: { x: ["n", 1], y: [1, "n"] },
    outputs: { corner: [1, 1] },
    nodes: [node("MatMul", ["x", "y"], "product"), node("ReduceMax", ["product"], "corner")],
  });
  const ones = new Float32Array(17_000).fill(1);
  const ballast = [await open({ model, loss: undefined }), await open({ model, loss: undefined })];
  for (const session of ballast)
    await session.predict({ x: tensor(ones, [ones.length, 1]), y: tensor(ones, [1, ones.length]) });
  expect((await runtimeInfo()).usedBytes).toBeGreaterThan(2 ** 31);

  const train = async (): Promise<unknown[]> => {
    const session = await open({ head: { classes: 20_000 } });
    const note = "é".repeat(1e6);
    await session.step(mlpData(8));
    await session.checkpointState.addProperty("note", note);
    await using loaded = await CheckpointState.load(await session.checkpointState.toBytes());
    await using exported = await TrainingSession.create({ model: await session.exportModelForInferencing() });
    return [(await loaded.getProperty("note")) === note, await bitsOf(exported)];
  };
  const high = await train();
  await shutdown();
  expect(high).toEqual([true, (await train())[1]]);
});
