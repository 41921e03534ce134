// Groups, the average, schedules, unfreezing, metrics and sampling against PyTorch, transformers and scikit-learn: see
// tests/fixtures/scripts/controls.py.
import type { Evaluation, FitOptions, GenerateOptions, Loss, Metric, Optimizer, Schedule, StepEvent } from "ontrain";
import { describe, expect, test } from "vitest";

import { bitsOf, open, temporary } from "./api/support.js";
import { buildModel, expectAllClose, expectClose, fixtureModel, fixturesIn, loadFixture } from "./support/index.js";
import { node, runInOrt, without } from "./support/index.js";

interface ControlledRun {
  optimizer: Optimizer;
  schedule: Schedule | null;
  unfreezeAfter: number | null;
  losses: number[];
  rates: number[];
  validationLosses: number[];
}

describe.each(fixturesIn("controls/runs"))("%s", (name) => {
  const { info, group } = loadFixture<ControlledRun>(name);
  const start = (seed = 1) =>
    open(
      {
        model: fixtureModel("controls/net"),
        optimizer: info.optimizer,
        trainable: info.unfreezeAfter ? ["last"] : "all",
      },
      seed,
    );

  async function fit(session: Awaited<ReturnType<typeof start>>, more: FitOptions = {}, stopAfter = 0) {
    const steps: StepEvent[] = [];
    const history = await session.fit(group("data"), {
      epochs: 5,
      batchSize: 4,
      shuffle: false,
      validation: group("validation"),
      schedule: info.schedule ?? undefined,
      async onStep(event) {
        steps.push(event);
        if (event.step === info.unfreezeAfter) await session.setTrainable("all");
        if (event.step === stopAfter) event.stop();
      },
      ...more,
    });
    return { steps, history };
  }

  test("follows PyTorch, and predicts and exports with the average if there is one", async () => {
    const session = await start();
    const { steps, history } = await fit(session);
    expectClose(
      steps.map(({ loss }) => loss),
      info.losses,
    );
    expectClose(
      steps.map(({ learningRate }) => learningRate),
      info.rates,
      { relative: 1e-9 },
    );
    expectClose(
      history.map(({ validation }) => validation!.loss),
      info.validationLosses,
    );
    await expectAllClose((parameter) => session.getGradient(parameter), group("gradients"));
    await expectAllClose((parameter) => session.checkpointState.getParameter(parameter), group("weights"));
    expect(await session.getLearningRate()).toBe(info.optimizer.learningRate);

    const feeds = without(group("validation"), "labels");
    for (const [key, options] of [
      ["used", {}],
      ["current", { weights: "current" }],
    ] as const) {
      expectClose((await session.predict(feeds, options)).logits, group("logits")[key]);
      expectClose(
        (await runInOrt(await session.exportModelForInferencing(undefined, options), feeds)).logits,
        group("logits")[key],
      );
    }
  });

  test.each([3, 6, 14])("resumes to the same bits after step %i", async (step) => {
    const [whole, first, second] = [await start(), await start(), await start(2)];
    const { history } = await fit(whole);
    const checkpoint = temporary();
    expect((await fit(first, { checkpoint }, step)).steps).toHaveLength(step);
    const resumed = await fit(second, { checkpoint });
    expect([resumed.steps.length, resumed.history, await bitsOf(second)]).toEqual([
      20 - step,
      history,
      await bitsOf(whole),
    ]);
  });
});

test.each(fixturesIn("controls/metrics"))("%s are scikit-learn's, at any batch size", async (name) => {
  const { info, group } = loadFixture<{ loss: Loss; expected: Evaluation }>(name);
  const dims = ["batch", ...group("feeds").input!.dims.slice(1)];
  const model = buildModel({
    inputs: { input: dims },
    outputs: { y: dims },
    nodes: [node("Identity", ["input"], "y")],
  });
  const session = await open({ model, loss: info.loss });
  const metrics = Object.keys(info.expected) as Metric[];
  for (const batchSize of [3, 100]) {
    const actual = await session.evaluate(group("feeds"), { metrics, batchSize });
    for (const metric of metrics) {
      if (metric === "confusion") expect(actual.confusion).toEqual(info.expected.confusion);
      else expectClose(actual[metric], info.expected[metric], { relative: 1e-6, label: metric });
    }
  }
});

describe("sampling", () => {
  const { info, group } = loadFixture<{
    prompt: number[];
    penalty: number;
    tokens: number[];
    options: Partial<GenerateOptions>;
    chances: number[];
  }>("controls/sampling");
  const model = buildModel({
    inputs: { input_ids: { type: "int64", dims: ["batch", "length"] } },
    outputs: { logits: ["batch", "length", 12] },
    initializers: group("model"),
    nodes: [node("Gather", ["table", "input_ids"], "logits")],
  });

  test("penalises repetition as transformers does", async () => {
    const session = await open({ model, loss: undefined });
    expect(await session.generate(info.prompt, { maxNewTokens: 10 })).not.toEqual(info.tokens);
    expect(await session.generate(info.prompt, { maxNewTokens: 10, repetitionPenalty: info.penalty })).toEqual(
      info.tokens,
    );
  });

  test("draws from the nucleus that transformers keeps", async () => {
    const session = await open({ model, loss: undefined });
    const draw = () => session.generate(info.prompt, { ...info.options, maxNewTokens: 1 });
    const drawn = (await Promise.all(Array.from({ length: 1000 }, draw))).flat();
    const shares = info.chances.map((_, token) => drawn.filter((each) => each === token).length / drawn.length);
    expect(shares.map(Boolean)).toEqual(info.chances.map(Boolean));
    expectClose(shares, info.chances, { absolute: 0.05 });
  });
});
