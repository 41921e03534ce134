// Every objective against sentence-transformers, TRL, transformers or PyTorch: see tests/fixtures/scripts/objectives_*.py.
import type { Metric, NestedFeeds, Optimizer, SessionOptions, TrainingSession } from "ontrain";
import * as nn from "ontrain/nn";
import { describe, expect, onTestFinished, test } from "vitest";

import { open, trainableNames } from "../api/support.js";
import { peftAdapter } from "../lora/support.js";
import { expectAllClose, expectClose, fixtureModel, fixturesIn, loadFixture, type Tensors } from "../support/index.js";

interface Run {
  model: string | { encoder: string; decoder: string };
  adapter?: string;
  options: Partial<SessionOptions>;
  optimizer: Optimizer;
  batches: number;
  losses: number[];
  evaluation: { loss: number; accuracy?: number; margin?: number };
  generation?: { prompt: number[]; tokens: number[] };
}

const TOLERANCE = { relative: 1e-3 };

/** The losses of the runs whose options have none. */
const EXPRESSIONS: Record<string, nn.Expression> = {
  "objectives/focal": nn.loss<"input" | "labels", "logits">(({ input, labels }, model) => {
    const logChance = model({ input }).logits.logSoftmax(-1).takeAlong(labels.unsqueeze(1), 1);
    return logChance.exp().neg().add(1).pow(2).mul(logChance).mean().neg();
  }),
  "objectives/dice": nn.loss<"input" | "masks", "logits">(({ input, masks }, model) => {
    const chances = model({ input }).logits.sigmoid();
    const [overlap, total] = [chances.mul(masks).sum([1, 2, 3]), chances.add(masks).sum([1, 2, 3])];
    return overlap.mul(2).add(1).div(total.add(1)).mean().neg().add(1);
  }),
  "objectives/vae": nn.loss<"input" | "noise", "logits" | "mean" | "logVariance">(({ input, noise }, model) => {
    const { logits, mean, logVariance } = model({ input, noise });
    const reconstruction = logits.softplus().sub(logits.mul(input)).sum(1);
    const divergence = mean.square().add(logVariance.exp()).sub(logVariance).sub(1).sum(1).div(2);
    return reconstruction.add(divergence).mean();
  }),
};

/** A fixture's "anchor.input_ids" becomes `{ anchor: { input_ids } }`. */
function nested(flat: Tensors): NestedFeeds {
  const parts: Record<string, Tensors> = {};
  const plain: Tensors = {};
  for (const [key, value] of Object.entries(flat)) {
    const [part = "", name] = key.split(".");
    if (name === undefined) plain[key] = value;
    else (parts[part] ??= {})[name] = value;
  }
  return { ...plain, ...parts };
}

describe.each(fixturesIn("objectives"))("%s", (name) => {
  const { info, group } = loadFixture<Run>(name);
  const { model, adapter, generation } = info;

  async function start(): Promise<TrainingSession> {
    const lora = adapter === undefined ? undefined : await peftAdapter(adapter, ".");
    onTestFinished(() => lora?.release());
    const session = await open({
      ...info.options,
      model:
        typeof model === "string"
          ? fixtureModel(model)
          : { encoder: fixtureModel(model.encoder), decoder: fixtureModel(model.decoder) },
      loss: info.options.loss ?? EXPRESSIONS[name],
      optimizer: info.optimizer,
      lora,
    });
    for (const [parameter, value] of Object.entries(group("initial"))) {
      await session.checkpointState.updateParameter(parameter, value);
    }
    return session;
  }

  test("trains and evaluates as the reference does", async () => {
    const session = await start();
    const trained = trainableNames(session);
    expect(trained.sort()).toEqual(Object.keys(group("gradients")).sort());

    const losses: number[] = [];
    const batches = () => info.losses.map((_, step) => nested(group(`batch${step % info.batches}`)));
    await session.fit(batches, { onStep: ({ loss }) => losses.push(loss) });
    expect(losses).toHaveLength(info.losses.length);
    for (const [step, loss] of info.losses.entries()) {
      expectClose(losses[step], loss, { ...TOLERANCE, label: `loss ${step}` });
    }
    // A bias that a softmax cancels has a gradient of zero, but for float32's rounding.
    await expectAllClose((key) => session.getGradient(key), group("gradients"), { ...TOLERANCE, ofLargest: 1e-5 });

    const metrics: Metric[] | undefined = "margin" in info.evaluation ? ["accuracy", "margin"] : undefined;
    // Under the flat names, which mean the same.
    const evaluation = await session.evaluate(() => [group("heldOut")], { metrics });
    for (const key of Object.keys(info.evaluation) as (keyof Run["evaluation"])[]) {
      expectClose(evaluation[key], info.evaluation[key], { ...TOLERANCE, label: `held-out ${key}` });
    }
  });

  if (generation) {
    test("generates the tokens of transformers", async () => {
      const { prompt, tokens } = generation;
      const session = await start();
      expect(await session.generate(prompt, { maxNewTokens: tokens.length, feeds: group("source") })).toEqual(tokens);
    });
  }
});
