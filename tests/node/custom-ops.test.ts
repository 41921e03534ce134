import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { checkGradient, type CustomOp, inspect, loadCustomOps, tensor, type Tensor, TrainingSession } from "ontrain";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";

import { GuideProject } from "./support/custom-ops.js";
import {
  buildModel,
  expectAllClose,
  expectClose,
  fixtureModel,
  fixturePath,
  floats,
  loadFixture,
  node,
  readModel,
  readWeights,
  runInOrt,
} from "./support/index.js";

const project = new GuideProject();
const fixture = loadFixture<{ losses: number[] }>("custom/snake");
const batch = fixture.group("batch0");
let snake: CustomOp;

beforeAll(async () => {
  project.compile("snake.c", "snake.wasm");
  project.compile("node_modules/ontrain/dist/custom/example.cpp", "example.wasm");
  project.compile(fixturePath("custom/faulty.cpp"), "faulty.wasm");
  [snake] = (await loadCustomOps(project.path("snake.js"))) as [CustomOp];
}, 600_000);
afterAll(() => {
  project.remove();
});

type Options = Extract<Parameters<typeof TrainingSession.create>[0], { model: unknown }>;

async function open(options: Options): Promise<TrainingSession> {
  const session = await TrainingSession.create(options);
  onTestFinished(() => session.release());
  return session;
}

const openSnake = (customOps: Options["customOps"], more?: Partial<Options>) =>
  open({
    model: fixtureModel("custom/snake"),
    loss: "crossEntropy",
    optimizer: { type: "sgd", learningRate: 0.2 },
    customOps,
    ...more,
  });

const elements = (values: Tensor | null | undefined) => values?.data as Float32Array;
const custom = (domain: string, ...args: Parameters<typeof node>) => ({ ...node(...args), domain });

function failure(code: string, message: RegExp) {
  return { name: "OntrainError", code, message: expect.stringMatching(message) as string };
}

describe("the guide", () => {
  test.each(["module", "library", "function"])("trains as PyTorch does through a %s", async (way) => {
    const { train } = (await import(pathToFileURL(project.path("train.js")).href)) as {
      train: (way: string, feeds: unknown) => Promise<{ losses: number[]; tuned: Uint8Array }>;
    };
    const { losses, tuned } = await train(way, batch);
    expectClose(losses, fixture.info.losses, { relative: 1e-5 });
    await expectAllClose((name) => readWeights(tuned)[name], fixture.group("weights"));
    const { graph, functions } = readModel(tuned);
    expect(graph.node.map(({ domain, opType }) => `${domain}::${opType}`)).toContain("com.example::Snake");
    expect(functions).toHaveLength(way === "function" ? 1 : 0);
  });

  test("gives a function that ONNX Runtime runs alike", async () => {
    const session = await open({ model: fixtureModel("custom/snake-function") });
    const feeds = { input: batch.input! };
    const { logits } = await runInOrt(await session.exportModelForInferencing(), feeds);
    expectClose((await session.predict(feeds)).logits, logits);
  });

  test("checks a library's gradient", () => import(pathToFileURL(project.path("check.js")).href));

  test("runs ONNX Runtime's example", async () => {
    const model = buildModel({
      inputs: { input_1: [3, 5], input_2: [3, 5] },
      outputs: { output: { type: "int32", dims: [3, 5] } },
      nodes: [
        custom("test.customop", "CustomOpOne", ["input_1", "input_2"], "output_1"),
        custom("test.customop", "CustomOpTwo", ["output_1"], "output"),
      ],
    });
    const values = [1.1, 2.2, 3.3, 4.4, 5.5, 6.6, 7.7, 8.8, 9.9, 10, 11.1, 12.2, 13.3, 14.4, 15.5];
    const session = await open({ model, customOps: [project.path("example.wasm")] });
    const { output } = await session.predict({
      input_1: tensor(values, [3, 5]),
      input_2: tensor(values.toReversed(), [3, 5]),
    });
    expect(output).toEqual(tensor([17, 17, 17, 17, 17, 17, 18, 18, 18, 17, 17, 17, 17, 17, 17], [3, 5], "int32"));
  });
});

describe("an operator", () => {
  test("may be inline, or a module or a library in bytes", async () => {
    for (const source of [
      snake,
      readFileSync(project.path("snake.js")),
      new Blob([readFileSync(project.path("snake.wasm"))]),
    ]) {
      const session = await openSnake([source], { recompute: true });
      const losses = [(await session.step(batch)).loss, (await session.step(batch)).loss];
      expectClose(losses, fixture.info.losses.slice(0, 2), { relative: 1e-5 });
    }
  });

  test("gets null for the gradients that are not needed", async () => {
    const backward = vi.fn<NonNullable<CustomOp["backward"]>>();
    await (await openSnake([{ ...snake, backward }], { trainable: ["alpha"] })).trainStep(batch);
    expect(backward.mock.calls.map(([args]) => args.inputGradients.map((each) => each?.dims))).toEqual([
      [undefined, [16]],
    ]);
  });

  test("may have skipped inputs and unused outputs", async () => {
    const split: CustomOp = {
      domain: "test",
      name: "Split",
      outputs: ([, , w]) => [{ type: "int64", dims: [3] }, w as Tensor, w as Tensor],
      forward([x, skipped, w], [, used]) {
        expect(skipped).toBeNull();
        elements(used).set(Array.from(elements(w), (value, i) => value * Number(x?.data[i])));
      },
      backward({ inputs: [x], outputGradients: [, used, unused], inputGradients: [, , dw] }) {
        expect(unused?.data).toEqual(new Float32Array(2));
        elements(dw).set(Array.from(elements(used), (value, i) => value * Number(x?.data[i])));
      },
    };
    const model = buildModel({
      inputs: { x: [2] },
      outputs: { y: [2] },
      initializers: { w: floats([3, 4], [2]) },
      nodes: [custom("test", "Split", ["x", "", "w", ""], ["", "y", "unused"])],
    });
    const session = await open({ model, customOps: [split] });
    expectClose((await session.forward({ x: tensor([5, 6]) })).y, [15, 24]);
    await session.backward({ y: tensor([1, 2]) });
    expectClose(await session.getGradient("w"), [5, 12]);
  });

  test("gets every kind of attribute", async () => {
    const attributes = {
      count: 16_777_217,
      scales: [0.5, -2],
      none: [],
      mode: "größe",
      names: ["a", ""],
      table: floats([8, 9], [2]),
    };
    const model = buildModel({
      inputs: { x: [16] },
      outputs: { y: [16] },
      nodes: [custom("test", "Attributes", ["x"], "y", attributes)],
    });
    const feeds = { x: tensor(new Float32Array(16)) };
    const forward = vi.fn<CustomOp["forward"]>();
    await (
      await open({ model, customOps: [{ domain: "test", name: "Attributes", outputs: (x) => x, forward }] })
    ).predict(feeds);
    expect(forward.mock.calls[0]?.[2]).toEqual(attributes);
    const { y } = await (await open({ model, customOps: [project.path("faulty.wasm")] })).predict(feeds);
    expect(y?.data).toEqual(Float32Array.of(1, 16_777_217, 102, 0.5, -2, 100, 1, 7, 102, 1, 0, 1, 8, 9, 0, 0));
  });

  test("takes the place of a built-in one", async () => {
    const model = buildModel({ inputs: { x: [1] }, outputs: { y: [1] }, nodes: [node("Relu", ["x"], "y")] });
    const relu: CustomOp = {
      domain: "ai.onnx",
      name: "Relu",
      outputs: (x) => x,
      forward: (_, [y]) => void elements(y).fill(7),
    };
    expectClose((await (await open({ model, customOps: [relu] })).predict({ x: tensor([1]) })).y, [7]);
  });
});

describe("errors", () => {
  test("name an unregistered operator", async () => {
    await expect(openSnake([])).rejects.toMatchObject(failure("UNSUPPORTED", /Snake.*customOps/s));
    const model = fixtureModel("custom/snake");
    expect((await inspect(model)).unsupported).toMatchObject([{ op: expect.stringContaining("Snake") as string }]);
    expect((await inspect(model, { customOps: [project.path("snake.wasm")] })).unsupported).toEqual([]);
  });

  test("name an operator that is registered twice", () =>
    expect(openSnake([snake, project.path("snake.wasm")])).rejects.toMatchObject(
      failure("CUSTOM_OP", /com\.example::Snake.*twice/),
    ));

  test("name a library of another version, and files that are something else", async () => {
    const future = project.compile(fixturePath("custom/faulty.cpp"), "future.wasm", "-DLIBRARY_VERSION=2");
    await expect(openSnake([future])).rejects.toMatchObject(failure("CUSTOM_OP", /future\.wasm.*version 2/));
    const empty = Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0);
    await expect(openSnake([empty])).rejects.toMatchObject(failure("CUSTOM_OP", /customOps\[0\].*RegisterCustomOps/));
    await expect(openSnake([project.path("train.js")])).rejects.toMatchObject(
      failure("CUSTOM_OP", /train\.js.*default export/),
    );
    await expect(openSnake([project.path("absent.js")])).rejects.toMatchObject(failure("NOT_FOUND", /absent\.js/));
  });

  test("name a missing backward, only where a gradient must pass", async () => {
    const customOps = [{ ...snake, backward: undefined }];
    const session = await openSnake(customOps);
    await expect(session.step(batch)).rejects.toMatchObject(failure("CUSTOM_OP", /Snake.*backward/s));
    expectClose((await session.evalStep(batch)).loss, fixture.info.losses[0]);
    expectClose((await (await openSnake(customOps, { trainable: ["last"] })).step(batch)).loss, fixture.info.losses[0]);
  });

  const thrower = (): never => {
    throw new Error("my mistake");
  };
  test.each<[keyof CustomOp, (...args: never[]) => unknown, RegExp]>([
    ["outputs", thrower, /my mistake/],
    ["outputs", () => [{ type: "float32", dims: [-1] }], /dims/],
    ["outputs", () => [], /0 outputs/],
    [
      "forward",
      (inputs: Tensor[]) => inputs.map(({ data }) => (data as Float32Array).fill(7)).map(thrower),
      /my mistake/,
    ],
    ["forward", () => Promise.resolve(), /synchronous/],
    ["forward", (inputs: Tensor[]) => inputs, /must fill/],
    ["forward", (_: never, [y]: [Tensor]) => (y.data = new Float32Array(1)), /192 elements/],
    ["backward", thrower, /my mistake/],
  ])("leave the session as it was after a fault in %s (%#)", async (phase, fault, message) => {
    const op = { ...snake, [phase]: fault };
    const session = await openSnake([op]);
    const failed = session.step(batch);
    await expect(failed).rejects.toMatchObject(failure("CUSTOM_OP", /Snake/));
    await expect(failed).rejects.toThrow(message);
    Object.assign(op, snake);
    const losses = [(await session.step(batch)).loss, (await session.step(batch)).loss];
    expectClose(losses, fixture.info.losses.slice(0, 2), { relative: 1e-5 });
  });

  test("of a library stay inside it", async () => {
    const model = buildModel({
      inputs: { x: [1, 2] },
      outputs: { y: [1, 2] },
      initializers: { w: floats([3, 4], [2]) },
      nodes: [custom("test", "Faulty", ["x", "w"], "copy"), node("Mul", ["copy", "w"], "y")],
    });
    const session = await open({ model, loss: "mse", customOps: [project.path("faulty.wasm")] });
    const feeds = (first: number) => ({ x: tensor([first, 1], [1, 2]), labels: tensor([0, 0], [1, 2]) });
    const faults = {
      101: /a returned message/,
      102: /a thrown message/,
      103: /unreachable/,
      104: /out of bounds/,
      105: /exit\(3\)/,
      107: /backward/,
    };
    for (const [first, message] of Object.entries(faults)) {
      const failed = session.step(feeds(Number(first)));
      await expect(failed).rejects.toMatchObject(failure("CUSTOM_OP", /test::Faulty.*faulty\.wasm/));
      await expect(failed).rejects.toThrow(message);
      expect(await session.toBuffer()).toEqual(Float32Array.of(3, 4));
      expectClose((await session.evalStep(feeds(2))).loss, 26);
    }
    const log = vi.spyOn(console, "log").mockReturnValue();
    await session.evalStep(feeds(106));
    expect(log.mock.calls).toEqual([["x is 106"]]);
    log.mockRestore();
  });
});

describe("checkGradient", () => {
  const inputs = [tensor([0.3, -1.2, 2, 0.7], [2, 2]), tensor([0.5, 1.5])];

  function elementwise(value: (x: number) => number, slope: (x: number) => number): CustomOp {
    const each = (
      from: Tensor | undefined,
      to: Tensor | null | undefined,
      map: (x: number, i: number) => number,
    ): void => {
      elements(to).set(elements(from).map(map));
    };
    return {
      domain: "test",
      name: "Each",
      outputs: (types) => types,
      forward([x], [y]) {
        each(x, y, value);
      },
      backward({ inputs: [x], outputGradients: [dy], inputGradients: [dx] }) {
        each(x, dx, (at, i) => slope(at) * Number(dy?.data[i]));
      },
    };
  }

  test("says where a gradient is wrong by 2%", async () => {
    expect(await checkGradient(snake, inputs, { epsilon: 0.01 })).toMatchObject({
      ok: true,
      checked: 6,
      mismatches: [],
    });
    const wrong: CustomOp = {
      ...snake,
      backward(args) {
        snake.backward?.(args);
        elements(args.inputGradients[1])[1] = 1.02 * Number(args.inputGradients[1]?.data[1]);
      },
    };
    const report = await checkGradient(wrong, inputs, { epsilon: 0.01 });
    expect(report).toMatchObject({ ok: false, mismatches: [{ input: 1, index: 1 }] });
    expect(report.message).toMatch(/Snake.*input 1, element 1/s);
  });

  test.each<[string, (x: number) => number, (x: number) => number, number[]]>([
    ["a kink", Math.abs, Math.sign, [0, 1e-4, -3]],
    ["a flat point", (x) => x ** 3, (x) => 3 * x * x, [0, 1]],
    ["the edge of a domain", Math.log, (x) => 1 / x, [1e-3, 1e4]],
    ["saturation", Math.tanh, (x) => 1 - Math.tanh(x) ** 2, [0.5, 7, 20]],
    ["tiny values", (x) => 1e-6 * x * x, (x) => 2e-6 * x, [0.5, -2]],
  ])("tells right from wrong despite %s", async (_, value, slope, x) => {
    expect((await checkGradient(elementwise(value, slope), [tensor(x)])).mismatches).toEqual([]);
    for (const factor of [1.5, NaN]) {
      expect(
        (
          await checkGradient(
            elementwise(value, (at) => factor * slope(at)),
            [tensor(x)],
          )
        ).ok,
      ).toBe(false);
    }
  });

  test("refuses what it cannot check", async () => {
    await expect(checkGradient({ ...snake, backward: undefined }, inputs)).rejects.toMatchObject(
      failure("CUSTOM_OP", /Snake.*backward/),
    );
    await expect(checkGradient(snake, [])).rejects.toMatchObject(failure("INVALID_ARGUMENT", /float32/));
  });
});
