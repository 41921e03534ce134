// LoRA on a real language model, in Chromium.
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

import { openPage } from "../browser/support/index.js";
import { expectClose, loadFixture, named } from "../node/support/index.js";
import { smollm2 } from "./smollm2.js";
import { megabytes } from "./support.js";

const MODEL = "/models/smollm2/onnx/model.onnx";
const END = 2;

const LANDS =
  `Zorbia Quelland Vintara Moxuria Drevonia Plimsk Hathoria Junvale Krestan Oblivar Tessomy Wendrica Yarrowen
  Fyrland Gallimor Nexovia Ulmaria Sarnoth Brizzia Cavendor Elphinia Ithrane Lorquay Rumbolt Xandria Ashkeld Pembrix
  Thornova Mizzoria Ondaline`.split(/\s+/);
const CURRENCIES =
  `apple button candle drum eagle feather glove hammer island jacket kettle lemon mirror needle onion pencil
  rabbit saddle tiger umbrella violin whale basket carpet dragon engine forest garden honey ladder`.split(/\s+/);

test("the base model gives PyTorch's loss and tokens", async () => {
  const { folder, routes } = await smollm2();
  const { info, group } = loadFixture<{ loss: number; tokens: number[] }>(join(folder, "reference"));
  const { page } = await openPage({ routes });
  const result = await page.evaluate(
    async ([model, prompt, stop]) => {
      const session = await ontrain.TrainingSession.create({ model, loss: "causalLm", lora: {} });
      const ids = ontrain.tensor(prompt, [1, prompt.length], "int64");
      const { loss } = await session.trainStep({ input_ids: ids, labels: ids });
      return { loss, tokens: await session.generate(prompt, { maxNewTokens: 16, stopTokens: [stop] }) };
    },
    [MODEL, Array.from(named(group("feeds"), "input_ids").data as BigInt64Array, Number), END] as const,
  );
  expectClose(result.loss, info.loss);
  expect(result.tokens).toEqual(info.tokens);
});

test("learns 30 made-up facts, across a reload", async ({ annotate }) => {
  const { tokenizer, routes } = await smollm2();
  const facts = LANDS.map((land, index) => ({
    question: tokenizer.encode(`The currency of ${land} is the`).ids,
    answer: [...tokenizer.encode(` ${String(CURRENCIES[index])}`).ids, END],
  }));
  const epochs = 16;
  const { page } = await openPage({ routes });
  const train = (stopAt: number) =>
    page.evaluate(
      async ([model, rows, end, run]) => {
        const length = Math.max(...rows.map(({ question, answer }) => question.length + answer.length));
        const padded = (fill: number, row: (fact: (typeof rows)[number]) => number[]) => {
          const values = rows.map(row).flatMap((ids) => Array.from({ length }, (_, i) => ids[i] ?? fill));
          return ontrain.tensor(values, [rows.length, length], "int64");
        };
        const data = {
          input_ids: padded(end, ({ question, answer }) => [...question, ...answer]),
          labels: padded(-100, ({ question, answer }) => [...question.map(() => -100), ...answer]),
        };
        ontrain.setSeed(1);
        const session = await ontrain.TrainingSession.create({
          model,
          loss: "causalLm",
          lora: { targets: ["down_proj"], rank: 4, alpha: 16 },
          optimizer: { type: "adamw", maxGradNorm: 1 },
        });
        await session.registerLinearLRScheduler(0, 5 * run.epochs + 20, 3e-3);
        const controller = new AbortController();
        const steps: number[] = [];
        const onStep = ({ step }: { step: number }) => {
          if (steps.push(step) === run.stopAt) controller.abort();
        };
        const options = { epochs: run.epochs, batchSize: 6, checkpoint: "indexeddb://facts", onStep };
        await session.fit(data, { ...options, signal: controller.signal }).catch((error: unknown) => {
          if (error !== controller.signal.reason) throw error;
        });
        const answers = [];
        for (const { question } of controller.signal.aborted ? [] : rows) {
          answers.push(await session.generate(question, { maxNewTokens: 4, stopTokens: [end] }));
        }
        return { steps, answers, bytes: Number((await ontrain.CheckpointState.list())[0]?.bytes) };
      },
      [MODEL, facts, END, { epochs, stopAt }] as const,
    );

  const before = await train(12);
  await page.reload();
  const { steps, answers, bytes } = await train(Infinity);
  const right = facts.filter(({ answer }, index) => answer.join() === answers[index]?.join()).length;
  await annotate(`${String(right)} of 30 answers right, from a checkpoint of ${megabytes(bytes)}`);
  expect(steps[0]).toBe(Number(before.steps.at(-1)) + 1);
  expect(before.steps.length + steps.length).toBe(5 * epochs);
  expect(bytes).toBeLessThan(5e6);
  expect(right).toBeGreaterThanOrEqual(27);
});

test.for(["model", "model_q4"])(
  "%s trains on 128 tokens in little more than its own size",
  async (name, { annotate }) => {
    const { folder, routes } = await smollm2();
    const { page } = await openPage({ routes });
    const { heapBytes, losses } = await page.evaluate(async (model) => {
      const session = await ontrain.TrainingSession.create({
        model,
        loss: "causalLm",
        lora: { targets: ["q_proj", "v_proj"] },
      });
      const ids = ontrain.tensor(
        Array.from({ length: 128 }, (_, i) => 100 + 37 * i),
        [1, 128],
        "int64",
      );
      const step = async () => (await session.step({ input_ids: ids, labels: ids })).loss;
      return { losses: [await step(), await step()], ...(await ontrain.runtimeInfo()) };
    }, `/models/smollm2/onnx/${name}.onnx`);
    const fileBytes = statSync(join(folder, `onnx/${name}.onnx`)).size;
    await annotate(`heap ${megabytes(heapBytes)}, file ${megabytes(fileBytes)}`);
    expect(losses[1]).toBeLessThan(Number(losses[0]));
    expect(heapBytes).toBeLessThan(name === "model" ? 1.6 * fileBytes : 450e6);
  },
);

test("recompute halves the activations at 512 tokens, with the same gradients", async ({ annotate }) => {
  const { page } = await openPage({ routes: (await smollm2()).routes });
  const [plain, recomputed] = await page.evaluate(async (model) => {
    const ids = ontrain.tensor(
      Array.from({ length: 512 }, (_, i) => 100 + 37 * i),
      [1, 512],
      "int64",
    );
    const measure = async (recompute: boolean) => {
      ontrain.setSeed(1);
      const lora = { targets: ["q_proj", "v_proj"] };
      const session = await ontrain.TrainingSession.create({ model, loss: "causalLm", lora, recompute });
      // After one step, B is not zero.
      await session.step({ input_ids: ids, labels: ids });
      // The best of three, since a shared machine only ever adds time.
      let seconds = Infinity;
      for (let turn = 0; turn < 3; turn++) {
        await session.lazyResetGrad();
        const start = performance.now();
        await session.trainStep({ input_ids: ids, labels: ids });
        seconds = Math.min(seconds, (performance.now() - start) / 1000);
      }
      const { data } = await session.getGradient("model.layers.0.self_attn.q_proj.lora_A.weight");
      const { activationBytes } = await session.estimateMemory({ input_ids: [1, 512] });
      await session.release();
      return { seconds, activationBytes, gradient: [...(data as Float32Array)] };
    };
    return [await measure(false), await measure(true)] as const;
  }, MODEL);
  const time = (recomputed.seconds / plain.seconds).toFixed(2);
  await annotate(
    `${megabytes(plain.activationBytes)} become ${megabytes(recomputed.activationBytes)}, in ${time} times the time`,
  );
  expectClose(recomputed.gradient, plain.gradient, { relative: 1e-5 });
  expect(recomputed.activationBytes).toBeLessThanOrEqual(plain.activationBytes / 2);
});
