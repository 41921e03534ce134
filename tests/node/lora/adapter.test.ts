import { inspect, LoraAdapter, runtimeInfo, setSeed, type Tensor, TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { writeSafetensors } from "../../../js/lora/safetensors.js";
import { temporary, trainableNames } from "../api/support.js";
import { buildModel, expectClose, int64s, named, node, randomFloats, readWeights, runInOrt } from "../support/index.js";
import { loraFixture, losses, modelPath, peftAdapter } from "./support.js";

const { feeds, unpadded, expected } = loraFixture("llama");
const llama = { model: modelPath("llama"), loss: "causalLm" } as const;

test("a fresh adapter changes no output, and covers all linear layers but the output projection", async () => {
  await using session = await TrainingSession.create({ ...llama, lora: {} });
  expectClose(unpadded(await session.predict(feeds)), expected("base"));
  const { loraTargets } = await inspect(llama.model);
  expect(loraTargets).toContain("lm_head");
  const adapted = loraTargets.filter((module) => module !== "lm_head");
  expect(trainableNames(session)).toEqual(
    adapted.flatMap((module) => ["A", "B"].map((x) => `${module}.lora_${x}.weight`)),
  );

  const a = await session.checkpointState.getParameter("model.layers.0.self_attn.q_proj.lora_A.weight");
  const largest = Math.max(...Array.from(a.data as Float32Array, Math.abs)) * Math.sqrt(Number(a.dims[1]));
  expect(a.dims[0]).toBe(8);
  expect(largest).toBeGreaterThan(0.9);
  expect(largest).toBeLessThanOrEqual(1);
});

test("only the adapters have gradients and moments, and the base stays as it was", async () => {
  await using session = await TrainingSession.create({ ...llama, lora: { targets: ["q_proj", /v_proj$/], rank: 2 } });
  const { optimizerBytes } = await session.estimateMemory({ input_ids: [1, 8] });
  expect(optimizerBytes).toBe(3 * (await session.toBuffer()).byteLength);
  await losses(session, feeds, 3);
  expectClose(unpadded(await session.predict(feeds, { adapter: null })), expected("base"));
  await using adapter = await session.exportAdapter();
  expect((await adapter.toPeft()).config.target_modules).toEqual(["q_proj", "v_proj"]);
});

test("a saved adapter trains on alike, with its alpha, dropout and head", async () => {
  const path = temporary("adapter");
  const batch = {
    ...feeds,
    labels: int64s(Array.from({ length: Number(named(feeds, "labels").dims[0]) }, (_, i) => i % 3)),
  };
  const options = { model: llama.model, loss: "crossEntropy", optimizer: { type: "sgd", learningRate: 0.1 } } as const;
  const added = { lora: { rank: 3, alpha: 7, dropout: 0.25 }, head: { classes: 3, pool: "last" } } as const;
  await using first = await TrainingSession.create({ ...options, ...added });
  await losses(first, batch, 3);
  await using adapter = await first.exportAdapter();
  await adapter.save(path);
  await using loaded = await LoraAdapter.create(path);
  // PyTorch's Llama has no module that pools and classifies with a bias.
  await expect(adapter.toPeft()).rejects.toThrow(/PEFT could not load.*head/);
  // 0.1.0 wrote such a head all the same, with its settings in the header.
  const state = first.checkpointState;
  const tensors = await Promise.all(
    trainableNames(first).map(
      async (name) => [`base_model.model.${name}`, await state.getParameter(name)] as [string, Tensor],
    ),
  );
  const metadata = {
    "ontrain.head.classes": "3",
    "ontrain.head.from": "/model/norm/Mul_1_output_0",
    "ontrain.head.pool": "last",
  };
  await using viaPeft = await LoraAdapter.fromPeft({
    weights: writeSafetensors({ tensors, metadata }),
    config: { peft_type: "LORA", r: 3, lora_alpha: 7, lora_dropout: 0.25, modules_to_save: ["head"] },
  });

  setSeed(5);
  await using reference = await TrainingSession.create({ ...options, ...added });
  await reference.fromBuffer(await first.toBuffer());
  const wanted = await losses(reference, batch, 3);
  await using base = await TrainingSession.create({ model: llama.model });
  for (const lora of [loaded, viaPeft]) {
    await using resumed = await TrainingSession.create({ ...options, lora });
    expect(await losses(resumed, batch, 3)).toEqual(wanted);
    expectClose((await base.predict(feeds, { adapter: lora })).logits, (await first.predict(feeds)).logits);
  }
  expectClose(
    (await runInOrt(await first.exportModelForInferencing(), feeds)).logits,
    (await first.predict(feeds)).logits,
  );
});

test("a checkpoint without the base restores its LoRA settings, and knows its quantized base", async () => {
  const options = { model: modelPath("llama-q4"), loss: "causalLm" } as const;
  await using first = await TrainingSession.create({ ...options, lora: { targets: ["v_proj"], rank: 2, alpha: 5 } });
  await losses(first, feeds, 2);
  const checkpointState = await first.checkpointState.toBytes({ includeOptimizerState: true, includeFrozen: false });
  await using second = await TrainingSession.create({ ...options, checkpointState });
  expect(await losses(second, feeds, 2)).toEqual(await losses(first, feeds, 2));
  await expect(TrainingSession.create({ ...llama, checkpointState })).rejects.toMatchObject({
    code: "INVALID_CHECKPOINT",
  });
});

test("merging into a tied output projection leaves the embedding alone", async () => {
  const lora = { targets: ["lm_head"] };
  await using session = await TrainingSession.create({ model: modelPath("gpt2-past"), loss: "causalLm", lora });
  await losses(session, feeds, 5);
  const merged = await session.exportModelForInferencing();
  await using reloaded = await TrainingSession.create({ model: merged });
  expectClose((await reloaded.predict(feeds)).logits, (await session.predict(feeds)).logits);
  const embedding = "transformer.wte.weight";
  expectClose(readWeights(merged)[embedding], await session.checkpointState.getParameter(embedding), { relative: 0 });
});

test("mistakes are refused by name", async () => {
  await expect(TrainingSession.create({ ...llama, lora: { targets: ["q_porj"] } })).rejects.toThrow(/q_porj.*q_proj/);
  await using other = await peftAdapter("gpt2-trained");
  await expect(TrainingSession.create({ ...llama, lora: other })).rejects.toThrow(/transformer\.h\.0.*another model/);
  await using session = await TrainingSession.create(llama);
  await expect(session.predict(feeds, { adapter: other })).rejects.toThrow(/another model/);
  await expect(session.exportAdapter()).rejects.toMatchObject({ code: "INVALID_ARGUMENT" });
  await expect(LoraAdapter.create(llama.model)).rejects.toMatchObject({ code: "INVALID_CHECKPOINT" });
});

test("a release waits for the earlier calls that use the adapter, and frees it", async () => {
  await using session = await TrainingSession.create(llama);
  const round = async () => {
    const adapter = await peftAdapter("llama-trained");
    const earlier = [session.predict(feeds), session.predict(feeds, { adapter })] as const;
    await Promise.all([adapter.release(), adapter.release()]);
    expectClose(unpadded(await earlier[1]), expected("trained"));
    await expect(session.predict(feeds, { adapter })).rejects.toMatchObject({ code: "RELEASED" });
    await expect(adapter.toBytes()).rejects.toMatchObject({ code: "RELEASED" });
    return (await runtimeInfo()).usedBytes;
  };
  const [, settled, , later] = [await round(), await round(), await round(), await round()];
  expect(later - settled).toBeLessThan(1024);
});

test.each([4, 3])("a tied decoder behind %i features stays as it is, also in the merged export", async (features) => {
  const model = buildModel({
    inputs: { x: ["n", 4] },
    outputs: { y: ["n", 4] },
    initializers: { W: randomFloats([4, features]) },
    nodes: [node("Gemm", ["x", "W"], "a"), node("Tanh", ["a"], "h"), node("Gemm", ["h", "W"], "y", { transB: 1 })],
  });
  const optimizer = { type: "adam", learningRate: 0.1 } as const;
  await using session = await TrainingSession.create({ model, loss: "mse", lora: { targets: ["W"] }, optimizer });
  const data = { x: randomFloats([3, 4], 2), labels: randomFloats([3, 4], 3) };
  await session.fit(data, { epochs: 3 });
  const exported = await session.exportModelForInferencing();
  expectClose(named(await session.predict(data), "y"), named(await runInOrt(exported, data), "y"));
});
