import type { SessionOptions } from "ontrain";
import { expect, test } from "vitest";

import { fixtureModel, floats, loadFixture } from "../support/index.js";
import { bitsOf, open } from "./support.js";

const model = fixtureModel("basic/batchnorm-dropout");
const batch = loadFixture("basic/batchnorm-dropout").group("batch0");

test.each<Partial<SessionOptions>>([{}, { batchNorm: "frozen" }, { trainable: { lastOps: 1 } }])(
  "getWeights gives exactly what a step changes, with %o",
  async (options) => {
    const session = await open({ model, ...options });
    const all = () => Promise.all(session.parameters.map(({ name }) => session.checkpointState.getParameter(name)));
    const before = await all();
    await session.step(batch);
    const changed = (await all()).flatMap((after, index) =>
      after.data.some((value, at) => value !== before[index]!.data[at])
        ? [[session.parameters[index]!.name, after]]
        : [],
    );
    expect(changed).not.toEqual([]);
    expect(await session.getWeights()).toEqual(Object.fromEntries(changed));
  },
);

test("setWeights moves all that was learned to another session, or only some of it", async () => {
  const [trained, other] = [await open({ model }), await open({ model })];
  await trained.step(batch);
  const [first, ...rest] = Object.entries(await trained.getWeights());
  await other.setWeights(Object.fromEntries(rest));
  expect(await other.toBuffer(false)).not.toEqual(await trained.toBuffer(false));
  await other.setWeights(Object.fromEntries([first!]));
  expect(await other.toBuffer(false)).toEqual(await trained.toBuffer(false));
});

test("setWeights sets nothing if one tensor is wrong", async () => {
  const session = await open({ model, trainable: { lastOps: 1 } });
  const before = await bitsOf(session);
  const [[good, value], [name, { dims, data }]] = Object.entries(await session.getWeights()) as any;
  const frozen = session.parameters.find(({ trainable }) => !trainable)!;
  const faults = [
    [{ [`${name}s`]: floats(data, dims) }, /not one of the weights.*Did you mean/],
    [{ [frozen.name]: await session.checkpointState.getParameter(frozen.name) }, /updateParameter/],
    [{ [name]: floats(data, [1, ...dims]) }, /but the new value is float32 \[1,/],
    [{ [name]: { type: "int32", data: Int32Array.from(data), dims } }, /but the new value is int32/],
    [{ [name]: floats(data.with(-1, NaN), dims) }, /is not finite/],
    [{ [name]: floats(data.with(0, -Infinity), dims) }, /is not finite/],
  ] as const;
  for (const [wrong, message] of faults) {
    const setting = session.setWeights({ [good]: floats(value.data.fill(0), value.dims), ...(wrong as object) });
    await expect(setting).rejects.toMatchObject({ code: "INVALID_ARGUMENT", message: expect.stringMatching(message) });
  }
  expect(await bitsOf(session)).toEqual(before);
});

test("setWeights refuses a negative variance, but not a negative mean", async () => {
  const session = await open({ model });
  const weights = Object.entries(await session.getWeights());
  const negative = (pattern: RegExp) => {
    const [name, { data, dims }] = weights.find(([each]) => pattern.test(each))!;
    return { [name]: floats(new Float32Array(data.length).fill(-0.5), dims) };
  };
  await session.setWeights(negative(/running_mean/));
  await expect(session.setWeights(negative(/running_var/))).rejects.toThrow(/variance ".*running_var" is negative/);
});
