import { setSeed, tensor, TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { fixturePath, int64s, named } from "../support/index.js";
import { loraFixture, modelPath } from "./support.js";

const { prompt, tokens } = loraFixture("llama").info;

async function lastLogits(session: TrainingSession, ids: number[]): Promise<number[]> {
  const { data, dims } = named(await session.predict({ input_ids: int64s(ids, [1, ids.length]) }), "logits");
  return (data as Float32Array).slice(-Number(dims.at(-1)));
}

test.for([
  ["lora/llama", 70],
  ["lora/llama-past", 70],
  ["lora/gpt2-past", 29],
  ["variants/llama-past.dynamo", 20],
  ["variants/llama-fused", 20],
  ["variants/gpt2-merged", 20],
] as const)("%s gives the tokens of repeated predict", async ([model, maxNewTokens]) => {
  await using session = await TrainingSession.create({ model: fixturePath(`${model}.onnx`) });
  const ids = [...prompt];
  for (let count = 0; count < maxNewTokens; count++) {
    const logits = await lastLogits(session, ids);
    ids.push(logits.indexOf(Math.max(...logits)));
  }
  expect(await session.generate(prompt, { maxNewTokens })).toEqual(ids.slice(prompt.length));
});

test("reports each token, and ends at a stop token or an abort", async () => {
  await using session = await TrainingSession.create({ model: modelPath("llama-past") });
  const stop = Number(tokens.base[3]);
  const seen: number[] = [];
  const options = { maxNewTokens: 12, stopTokens: [stop], onToken: (token: number) => seen.push(token) };
  expect(await session.generate(tensor(prompt, [1, 3], "int64"), options)).toEqual(seen);
  expect(seen).toEqual(tokens.base.slice(0, tokens.base.indexOf(stop) + 1));

  const controller = new AbortController();
  const onToken = () => {
    controller.abort(new Error("enough"));
  };
  await expect(session.generate(prompt, { maxNewTokens: 12, onToken, signal: controller.signal })).rejects.toThrow(
    "enough",
  );
  expect(await session.generate(prompt, { maxNewTokens: 0 })).toEqual([]);
});

test("samples from the tempered top k, repeatably", async () => {
  const [topK, temperature, draws] = [3, 0.5, 600];
  const sample = async () => {
    setSeed(3);
    await using session = await TrainingSession.create({ model: modelPath("llama-past") });
    const calls = Array.from({ length: draws }, () => session.generate(prompt, { maxNewTokens: 1, topK, temperature }));
    return { drawn: (await Promise.all(calls)).flat(), logits: await lastLogits(session, prompt) };
  };
  const { drawn, logits } = await sample();
  expect((await sample()).drawn).toEqual(drawn);
  const top = [...logits.entries()].sort(([, a], [, b]) => b - a).slice(0, topK);
  const total = top.reduce((sum, [, logit]) => sum + Math.exp(logit / temperature), 0);
  expect(drawn.filter((token) => !top.some(([id]) => id === token))).toEqual([]);
  for (const [id, logit] of top) {
    const share = drawn.filter((token) => token === id).length / draws;
    expect(Math.abs(share - Math.exp(logit / temperature) / total)).toBeLessThan(0.07);
  }
});

test("refuses what it cannot continue, and stays usable", async () => {
  await using session = await TrainingSession.create({ model: modelPath("gpt2-past") });
  const refused = { code: "INVALID_ARGUMENT" };
  for (const ids of [[], [1000], [-1], [1.5], tensor([1, 2], [2, 1], "int64")]) {
    await expect(session.generate(ids, { maxNewTokens: 1 })).rejects.toMatchObject(refused);
  }
  // Past the end of its table of positions.
  await expect(session.generate(prompt, { maxNewTokens: 40 })).rejects.toMatchObject(refused);
  expect(await session.generate(prompt, { maxNewTokens: 2 })).toHaveLength(2);
  await using classifier = await TrainingSession.create({ model: fixturePath("basic/mlp.onnx") });
  await expect(classifier.generate([1], { maxNewTokens: 1 })).rejects.toThrow(/language model/);
});
