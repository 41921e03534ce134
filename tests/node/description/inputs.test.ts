// The inputs' roles and batch axes. The expected values come from ONNX Runtime's.
import { describe, expect, test } from "vitest";

import { expectFailure, trainableNames } from "../api/support.js";
import { expectClose, floats, int64s, named, node, type NodeSpec, randomFloats, runInOrt } from "../support/index.js";
import { readModel, writeModel, toNumbers, type TestTensor, type ValueSpec } from "../support/index.js";
import { dense, denseWeights, FLOAT, modelOf, quietly } from "./support.js";

function meanSquare(y: TestTensor, target: TestTensor): number {
  const targets = toNumbers(target);
  return toNumbers(y).reduce((sum, value, i) => sum + (value - targets[i]!) ** 2 / targets.length, 0);
}

describe("the batch axis", () => {
  const lstm = [
    node("LSTM", ["x", "W", "R", "", "", "h", "c"], "all", { hidden_size: 3 }),
    node("Squeeze", ["all", "one"], "y"),
  ];
  const stored = { W: randomFloats([1, 12, 2]), R: randomFloats([1, 12, 3], 2), one: int64s([1]) };
  const feeds = { x: randomFloats([5, 6, 2]), h: randomFloats([1, 6, 3], 3), c: randomFloats([1, 6, 3], 4) };
  const labels = randomFloats([5, 6, 3], 5);
  const timeMajor = (batch: string | number, y: ValueSpec) =>
    modelOf(lstm, stored, { inputs: { x: ["steps", batch, 2], h: [1, batch, 3], c: [1, batch, 3] }, outputs: { y } });
  const optimizer = { type: "sgd", learningRate: 0 } as const;

  test.each(["batch_size", "unk__7"])("of time-major data, states and targets is the one called %s", async (batch) => {
    const model = timeMajor(batch, ["steps", batch, 3]);
    const expected = meanSquare(named(await runInOrt(model, feeds), "y"), labels);
    const session = await quietly(model, { optimizer });
    expect(session.description.inputs.map(({ batchAxis }) => batchAxis)).toEqual([1, 1, 1]);
    expectClose((await session.evaluate({ ...feeds, labels }, { batchSize: 4 })).loss, expected);
    const history = await session.fit({ ...feeds, labels }, { batchSize: 4, epochs: 2 });
    expectClose(
      history.map(({ loss }) => loss),
      [expected, expected],
    );
  });

  test("is doubted where it may be the time of a recurrent layer, and can be done without", async () => {
    const nodes = [node("Unsqueeze", ["frames", "one"], "x"), ...lstm];
    const model = modelOf(nodes, stored, { inputs: { frames: ["t", 2], h: [1, 1, 3], c: [1, 1, 3] } });
    expect((await quietly(model)).description.warnings).toEqual([expect.stringMatching(/"frames".*may be time/)]);
    const session = await quietly(model, { inputs: { frames: { batchAxis: null }, labels: { batchAxis: null } } });
    const sequence = { frames: randomFloats([40, 2]), h: randomFloats([1, 1, 3]), c: randomFloats([1, 1, 3]) };
    const targets = randomFloats([40, 1, 3], 2);
    expect(session.description.warnings).toEqual([]);
    expectClose(
      (await session.evaluate({ ...sequence, labels: targets })).loss,
      meanSquare(named(await runInOrt(model, sequence), "y"), targets),
    );
  });

  test("can be given where the file does not name it, also with a fixed batch size", async () => {
    const expected = meanSquare(named(await runInOrt(timeMajor("n", FLOAT), feeds), "y"), labels);
    const model = timeMajor(2, FLOAT);
    await expectFailure((await quietly(model)).evaluate({ ...feeds, labels }), "INVALID_ARGUMENT", /batchAxis/);
    const session = await quietly(model, { inputs: { labels: { batchAxis: 1 } } });
    expectClose((await session.evaluate({ ...feeds, labels })).loss, expected);
    await expectFailure(quietly(model, { inputs: { x: { batchAxis: 3 } } }), "INVALID_ARGUMENT", /batchAxis.*3 axes/);
    await expectFailure(quietly(model, { inputs: { z: {} } }), "INVALID_ARGUMENT", /inputs names "z"/);
  });

  test("of a target follows an output that is laid out as the input is", async () => {
    const model = timeMajor(2, ["steps", 2, 3]);
    expect((await quietly(model)).description.targets).toEqual([{ name: "labels", role: "plain", batchAxis: 1 }]);
    await expectFailure(
      quietly(model, { inputs: { labels: { batchAxis: 5 } } }),
      "INVALID_ARGUMENT",
      /batchAxis.*3 axes/,
    );
  });

  test("is neither one that is named for time, nor that of a square matrix", async () => {
    const inputs = { x: ["seq", "N", "nodes"], adjacency: ["nodes", "nodes"] };
    const session = await quietly(modelOf([node("MatMul", ["x", "adjacency"], "y")], {}, { inputs }));
    expect(session.description.inputs.map(({ batchAxis }) => batchAxis)).toEqual([1, null]);
  });

  test("is not what a head pools", async () => {
    const session = await quietly(timeMajor("batch", FLOAT), { head: { classes: 2 } });
    const first = {
      x: floats(
        toNumbers(feeds.x).filter((_, i) => i % 12 < 2),
        [5, 1, 2],
      ),
    };
    const states = {
      h: floats(toNumbers(feeds.h).slice(0, 3), [1, 1, 3]),
      c: floats(toNumbers(feeds.c).slice(0, 3), [1, 1, 3]),
    };
    const all = named(await session.predict(feeds), "logits");
    expect(all.dims).toEqual([6, 2]);
    expectClose(toNumbers(named(await session.predict({ ...first, ...states }), "logits")), toNumbers(all).slice(0, 2));
  });
});

test("an input that has an initializer can be fed, does not train, and goes whole to each batch", async () => {
  const nodes = [dense("in", "x", "h"), node("Mul", ["h", "style"], "t"), dense("fc", "t", "y")];
  const stored = { ...denseWeights("in", 4, 3), ...denseWeights("fc", 3, 2), style: randomFloats([3], 7) };
  const model = modelOf(nodes, stored, { inputs: { x: ["n", 4], style: [3] } });
  const [x, style, labels] = [randomFloats([5, 4]), randomFloats([3], 8), randomFloats([5, 2])];
  const session = await quietly(model);
  expect([trainableNames(session).includes("style"), session.inputNames()]).toEqual([false, ["x", "labels"]]);
  for (const [fed, value] of [
    [{}, stored.style],
    [{ style }, style],
  ] as const) {
    const y = named(await runInOrt(modelOf(nodes, { ...stored, style: value }), { x }), "y");
    expectClose((await session.evaluate({ x, labels, ...fed }, { batchSize: 2 })).loss, meanSquare(y, labels));
  }
});

describe("roles", () => {
  const tokens: ValueSpec = { type: "int64", dims: ["n", "length"] };
  const stored = {
    words: randomFloats([9, 4]),
    kinds: randomFloats([2, 4], 2),
    one: floats([1], []),
    far: floats([-1e9], []),
    axis: int64s([1]),
  };
  const encoder = (...excluded: NodeSpec[]) =>
    modelOf(
      [
        node("Gather", ["words", "tokens"], "w"),
        node("Gather", ["kinds", "segments"], "k"),
        node("Add", ["w", "k"], "h"),
        node("Transpose", ["h"], "keys", { perm: [0, 2, 1] }),
        node("MatMul", ["h", "keys"], "scores"),
        node("Unsqueeze", ["flags", "axis"], "rows"),
        node("Cast", ["rows"], "f", { to: 1 }),
        ...excluded,
        node("Mul", ["out", "far"], "bias"),
        node("Add", ["scores", "bias"], "masked"),
        node("Softmax", ["masked"], "p"),
        node("MatMul", ["p", "h"], "y"),
      ],
      stored,
      { inputs: { flags: tokens, tokens, segments: tokens } },
    );
  const keeping = encoder(node("Sub", ["one", "f"], "out"));
  const rolesOf = async (...args: Parameters<typeof quietly>) =>
    (await quietly(...args)).description.inputs.map(({ role }) => role);

  test("come from what the inputs do, and a mask of padding is not filled in with ones", async () => {
    expect(await rolesOf(keeping)).toEqual(["mask", "plain", "tokenTypes"]);
    expect(await rolesOf(encoder(node("Identity", ["f"], "out")))).toEqual(["plain", "plain", "tokenTypes"]);
    expect(await rolesOf(keeping, { inputs: { flags: { role: "plain" } } })).toEqual(["plain", "plain", "tokenTypes"]);
    await expectFailure(quietly(keeping, { inputs: { tokens: { role: "pad" as never } } }), "INVALID_ARGUMENT", /role/);
  });

  test("a head leaves out the masked positions, also as an adapter and after a reload", async () => {
    const session = await quietly(keeping, { head: { classes: 3 } });
    const short = toNumbers(named(await session.predict({ tokens: int64s([3, 5], [1, 2]) }), "logits"));
    const padded = { tokens: int64s([3, 5, 0, 0], [1, 4]), flags: int64s([1, 1, 0, 0], [1, 4]) };
    const reloaded = await quietly(keeping, { checkpointState: await session.checkpointState.toBytes() });
    await using adapter = await session.exportAdapter();
    const base = await quietly(keeping);
    for (const outputs of [session.predict(padded), reloaded.predict(padded), base.predict(padded, { adapter })]) {
      expectClose(toNumbers(named(await outputs, "logits")), short);
    }
  });

  test("attention_mask is no mask if its ones mean padding, and a head then pools without it", async () => {
    const file = readModel(encoder(node("Identity", ["f"], "out")));
    file.graph.input[0]!.name = "attention_mask";
    for (const each of file.graph.node)
      each.input = each.input.map((name) => (name === "flags" ? "attention_mask" : name));
    const session = await quietly(writeModel(file), { head: { classes: 3 } });
    expect(session.description.inputs[0]).toMatchObject({ name: "attention_mask", role: "plain" });
    const feeds = { tokens: int64s([3, 5], [1, 2]), attention_mask: int64s([0, 0], [1, 2]) };
    const unmasked = await (await quietly(keeping, { head: { classes: 3 } })).predict({ tokens: feeds.tokens });
    expectClose(named(await session.predict(feeds), "logits"), named(unmasked, "logits"));
  });

  test("an output that is only named like a cache stays an output", async () => {
    const outputs = { y: FLOAT, present_value: ["n", 3] };
    const model = modelOf(
      [dense("fc", "x", "present_value"), node("Relu", ["present_value"], "y")],
      denseWeights("fc", 4, 3),
      { outputs },
    );
    expect(Object.keys(await (await quietly(model)).predict({ x: randomFloats([1, 4]) }))).toEqual([
      "y",
      "present_value",
    ]);
  });
});
