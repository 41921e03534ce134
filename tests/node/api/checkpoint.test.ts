import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

import { CheckpointState, tensor } from "ontrain";
import { describe, expect, test } from "vitest";

import { fixturePath, readModel, writeModel } from "../support/index.js";
import { bitsOf, CNN, cnnData, expectFailure, MLP, mlpData, open, temporary } from "./support.js";

test("properties keep their type and their exact text", async () => {
  const state = (await open()).checkpointState;
  const values = { "epoch 🙂": -(2n ** 63n), loss: 0.1, note: "\uFEFF a long note, with \0 and é in it", empty: "" };
  await state.addProperty("loss", "replaced");
  for (const [name, value] of Object.entries(values)) await state.addProperty(name, value);

  await using loaded = await CheckpointState.load(await state.toBytes());
  expect((await loaded.propertyNames()).toSorted()).toEqual(Object.keys(values).toSorted());
  for (const [name, value] of Object.entries({ ...values, loss: Math.fround(0.1) })) {
    expect(await loaded.getProperty(name)).toBe(value);
  }
  await expectFailure(loaded.getProperty("nothing"), "NOT_FOUND", /nothing/);
});

test("a state is shared with its session, and updates take effect", async () => {
  await using state = await CheckpointState.load(await (await open()).checkpointState.toBytes());
  const session = await open({ checkpointState: state });
  expect(session.checkpointState).toBe(state);
  for (const { name, dims } of session.parameters) {
    await state.updateParameter(name, tensor(new Float32Array(dims.reduce((a, b) => a * b)), dims));
  }
  expect((await session.step(mlpData(4))).loss).toBeCloseTo(Math.log(5));
  const { name } = session.parameters.at(-1)!;
  expect((await state.getParameter(name)).data).not.toContain(0);
  await expectFailure(state.updateParameter(name, tensor([1])), "INVALID_ARGUMENT", name);
});

test("a state that another session trains in another way is copied", async () => {
  const first = await open();
  const [before, checkpointState] = [await bitsOf(first), first.checkpointState];
  const second = await open({ checkpointState, optimizer: "sgd" });
  await second.step(mlpData(4));
  expect(await bitsOf(first)).toBe(before);
  expect(await bitsOf(await open({ checkpointState: await second.checkpointState.toBytes() }))).toBe(
    await bitsOf(second),
  );
});

test("20 steps, a save and 20 more give the bits of 40", async () => {
  const path = temporary();
  const [whole, first] = [await open({ model: CNN }), await open({ model: CNN })];
  for (const session of [whole, first]) await session.registerCosineLRScheduler(5, 50, 0.01);
  for (let step = 0; step < 40; step++) await whole.step(cnnData(4, step));
  for (let step = 0; step < 20; step++) await first.step(cnnData(4, step));
  await first.checkpointState.save(path);

  const second = await open({ model: CNN, checkpointState: path }, 99);
  await second.registerCosineLRScheduler(5, 50, 0.01);
  for (let step = 20; step < 40; step++) await second.step(cnnData(4, step));
  expect(await bitsOf(second)).toBe(await bitsOf(whole));
});

test("a save holds the state as of its call, and the bytes of toBytes", async () => {
  const [session, path] = [await open(), temporary()];
  await session.step(mlpData(4));
  const before = await session.checkpointState.toBytes({ includeOptimizerState: true });
  await Promise.all([session.checkpointState.save(path), session.step(mlpData(4))]);
  expect(new Uint8Array(readFileSync(path))).toEqual(before);
  expect((await session.checkpointState.toBytes()).length).toBeLessThan(before.length / 2);
});

test("a flipped or missing byte never gives wrong weights", async () => {
  const session = await open();
  await session.step(mlpData(4));
  const bytes = await session.checkpointState.toBytes({ includeOptimizerState: true });
  const positions = [...bytes.keys()].filter((at) => at % 13 === 0 || at < 64 || at >= bytes.length - 64);
  for (const at of positions) {
    const missing = Uint8Array.from([...bytes.subarray(0, at), ...bytes.subarray(at + 1)]);
    await expectFailure(CheckpointState.load(bytes.with(at, bytes[at]! ^ 0x10)), "INVALID_CHECKPOINT");
    await expectFailure(CheckpointState.load(missing), "INVALID_CHECKPOINT");
  }
});

describe("a checkpoint of another model is refused by a tensor's name", () => {
  test("where the shapes differ", async () => {
    const checkpointState = await (await open()).checkpointState.toBytes();
    await expectFailure(open({ model: CNN, checkpointState }), "INVALID_CHECKPOINT", /"[\w.]+\.(weight|bias)"/);
  });

  test("where only a left-out frozen weight differs", async () => {
    const trainable = { lastOps: 1 };
    const state = (await open({ trainable })).checkpointState;
    const checkpointState = await state.toBytes({ includeFrozen: false });
    const model = readModel(readFileSync(MLP));
    const frozen = model.graph.initializer[0]!;
    frozen.rawData = frozen.rawData.with(0, frozen.rawData[0]! ^ 1);

    await open({ trainable, checkpointState });
    await expectFailure(
      open({ model: writeModel(model), trainable, checkpointState }),
      "INVALID_CHECKPOINT",
      frozen.name,
    );
  });
});

describe("files", () => {
  test("are replaced whole, with nothing left beside them", async () => {
    const [state, path] = [(await open()).checkpointState, temporary()];
    const deadProcess = spawnSync(process.execPath, ["-e", ""]).pid;
    writeFileSync(`${path}.${deadProcess}-abc.partial`, "interrupted");
    const other = (await open({ model: CNN })).checkpointState;
    await Promise.all([state, other, state, other].map((each) => each.save(path)));
    await (await CheckpointState.load(path)).release();
    expect(readdirSync(dirname(path))).toEqual(["run.ckpt"]);

    await CheckpointState.remove(path);
    await CheckpointState.remove(path);
    await expectFailure(CheckpointState.load(path), "NOT_FOUND", path);
  });

  test("that cannot be written are a STORAGE error", async () => {
    const [state, path] = [(await open()).checkpointState, temporary()];
    await expectFailure(state.save(join(path, "below")), "STORAGE", /folder does not exist/);
  });
});

test("a checkpoint of the first format still opens, and fit resumes its run", async () => {
  // Saved by the same fit as below, aborted after step 7. Never write this file again.
  const path = temporary();
  writeFileSync(path, readFileSync(fixturePath("checkpoints/format-1.ckpt")));
  const options = { epochs: 3, batchSize: 4, earlyStopping: { patience: 5, restoreBest: true } };
  const [resumed, whole] = [await open({ model: CNN }, 99), await open({ model: CNN })];
  await whole.registerLinearLRScheduler(3, 15, 0.01);
  const expected = await whole.fit(cnnData(18), options);

  const steps: number[] = [];
  const history = await resumed.fit(cnnData(18), {
    ...options,
    checkpoint: path,
    onStep: ({ step }) => steps.push(step),
  });
  expect(steps).toEqual([8, 9, 10, 11, 12, 13, 14, 15]);
  // Kernels may round differently from those that wrote the file.
  expect(history).toEqual(expected.map(({ epoch, loss }) => ({ epoch, loss: expect.closeTo(loss, 3) })));
  expect(await resumed.checkpointState.getProperty("note")).toBe("kept for good");
});
