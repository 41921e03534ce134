// Two files as one model, and Optimum's merged decoders.
import { inspect, type SessionOptions, type Source, type TrainingSession } from "ontrain";
import { describe, expect, test } from "vitest";

import { expectFailure, open, openWarning } from "../api/support.js";
import { buildModel, expectClose, fixturePath, int64s, node, randomFloats, runInOrt } from "../support/index.js";
import { toNumbers } from "../support/index.js";
import { T5, tokens } from "./support.js";

const DECODERS = ["decoder_model", "decoder_model_merged"];
const halves = (model: string, decoder: string) => ({
  encoder: fixturePath(`objectives/${model}/encoder_model.onnx`),
  decoder: fixturePath(`objectives/${model}/${decoder}.onnx`),
});
const feeds = { ...tokens(1, 6), attention_mask: int64s([1, 1, 1, 1, 1, 0], [1, 6]) };

test("the files are inspected as one model, whose modules are PEFT's", async () => {
  const { inputs, loraTargets, unsupported } = await inspect(T5);
  expect(inputs.slice(0, 3).map(({ name }) => name)).toEqual(["input_ids", "attention_mask", "decoder_input_ids"]);
  expect(loraTargets).toContain("encoder.block.0.layer.0.SelfAttention.q");
  expect(loraTargets).toContain("decoder.block.0.layer.1.EncDecAttention.k");
  expect(unsupported).toEqual([]);
});

test.each([...DECODERS, "decoder_model_merged_quantized"])(
  "%s learns with LoRA, and says it after an export",
  async (name) => {
    const model = halves("t5", name);
    const loss = { type: "seq2seq", decoderStartToken: 0 } as const;
    const { session, warnings } = await openWarning({
      model,
      loss,
      lora: {},
      optimizer: { type: "adam", learningRate: 0.03 },
    });
    expect(warnings).toEqual([]);
    expect(session.inputNames()).toEqual(["input_ids", "attention_mask", "labels"]);
    const answer = [9, 4, 7, 7];
    const say = (who = session, more = {}) => who.generate([0], { maxNewTokens: 4, feeds, ...more });
    const before = await say();
    await session.fit({ ...feeds, labels: int64s(answer, [1, 4]) }, { epochs: 80 });
    expect(before).not.toEqual(answer);
    expect(await say()).toEqual(answer);
    expect(await say(session, { adapter: null })).toEqual(before);

    const exported = await session.exportModelForInferencing(undefined, {
      lora: name.endsWith("quantized") ? "keep" : "merge",
    });
    expect(await say(await open({ model: exported, loss: undefined }))).toEqual(answer);
    if (name !== "decoder_model") return;
    const whole = { ...feeds, decoder_input_ids: int64s([0, 9, 4], [1, 3]) };
    expectClose((await runInOrt(exported, whole)).logits, (await session.predict(whole)).logits);
  },
);

test.each(DECODERS)(
  "with %s, weights and layers have the names of transformers, and LoRA spares the output layer",
  async (name) => {
    const session = await open({ model: halves("whisper", name), loss: "seq2seq", lora: {} });
    const names = session.parameters.map((each) => each.name);
    for (const half of ["encoder", "decoder"]) {
      expect(names).toContain(`model.${half}.layers.0.fc1.bias`);
      expect(names).toContain(`model.${half}.layers.0.self_attn.q_proj.lora_A.weight`);
    }
    expect(names.filter((each) => each.includes("proj_out"))).toEqual([]);
  },
);

test.each(DECODERS)(
  "with %s, the halves of an export have Optimum's inputs, and compute the tuned model",
  async (name) => {
    const loss = { type: "seq2seq", decoderStartToken: 0 } as const;
    const session = await open({
      model: halves("t5", name),
      loss,
      lora: {},
      optimizer: { type: "adam", learningRate: 0.03 },
    });
    await session.fit({ ...feeds, labels: int64s([9, 4], [1, 2]) }, { epochs: 3 });
    const encoder = await session.exportModelForInferencing(undefined, { half: "encoder" });
    const decoder = await session.exportModelForInferencing(undefined, { half: "decoder" });
    const namesOf = async (model: Source) => {
      const { inputs, outputs } = await inspect(model);
      return [...inputs, ...outputs].map((value) => value.name).sort();
    };
    expect(await namesOf(encoder)).toEqual(await namesOf(halves("t5", name).encoder));
    expect(await namesOf(decoder)).toEqual(await namesOf(halves("t5", name).decoder));

    const input_ids = int64s([0, 9, 4], [1, 3]);
    const { logits } = await session.predict({ ...feeds, decoder_input_ids: input_ids });
    const empty = ["decoder.key", "decoder.value", "encoder.key", "encoder.value"].map(
      (part) => [`past_key_values.0.${part}`, randomFloats([1, 2, 0, 6])] as const,
    );
    const cache = {
      ...Object.fromEntries(empty),
      use_cache_branch: { type: "bool", data: Uint8Array.of(0), dims: [1] },
    } as const;
    const inOrt = await runInOrt(decoder, {
      input_ids,
      encoder_attention_mask: feeds.attention_mask,
      encoder_hidden_states: (await runInOrt(encoder, feeds)).last_hidden_state!,
      ...(name.endsWith("merged") && cache),
    });
    expectClose(inOrt.logits, logits);
    const again = await open({ model: { encoder, decoder }, loss, lora: {} });
    expect(again.parameters.map((each) => each.module)).toEqual(session.parameters.map((each) => each.module));
    expectClose((await again.predict({ ...feeds, decoder_input_ids: input_ids })).logits, logits);
  },
);

test("only a model of two files has halves", async () => {
  const half = (session: TrainingSession, outputs?: string[]) =>
    session.exportModelForInferencing(outputs, { half: "encoder" });
  await expectFailure(half(await open()), "INVALID_ARGUMENT", /given as \{ encoder, decoder \}/);
  await expectFailure(
    half(await open({ model: T5, loss: undefined }), ["logits"]),
    "INVALID_ARGUMENT",
    /takes no names/,
  );
});

describe("the encoder's mask does not hide the decoder's positions", () => {
  const decoded = (length: number) => ({ ...feeds, decoder_input_ids: tokens(1, length, 2).input_ids });

  test.each(DECODERS)("from a head on %s", async (name) => {
    const options = { model: halves("t5", name), loss: undefined };
    const session = await open({ ...options, embedding: { normalize: false }, head: { classes: 3 } });
    expect(session.description.head).toMatchObject({ features: 16, pool: "mean" });
    for (const length of [6, 4]) {
      const { from } = session.description.embedding!;
      const outputs = await session.predict(decoded(length), { outputs: [from, "embedding"] });
      const states = toNumbers(outputs[from]!);
      const mean = (feature: number) => states.reduce((sum, x, i) => sum + (i % 16 === feature ? x / length : 0), 0);
      expectClose(
        toNumbers(outputs.embedding!),
        Array.from({ length: 16 }, (_, feature) => mean(feature)),
      );
    }
  });

  test("from distillation, which follows the labels beside seq2seq", async () => {
    const teacher = randomFloats([1, 6, 37]);
    const session = await open({ model: T5, loss: { type: "distillation", temperature: 1 } });
    const { logits } = await session.predict(decoded(6));
    const logSoftmax = (values: number[], position: number) => {
      const row = values.slice(position * 37, (position + 1) * 37);
      return row.map((x) => x - Math.log(row.reduce((sum, y) => sum + Math.exp(y), 0)));
    };
    const divergences = Array.from({ length: 6 }, (_, position) => {
      const student = logSoftmax(toNumbers(logits!), position);
      return logSoftmax(toNumbers(teacher), position).reduce((sum, t, i) => sum + Math.exp(t) * (t - student[i]!), 0);
    });
    const meanOfFirst = (count: number) => divergences.slice(0, count).reduce((sum, x) => sum + x / count, 0);
    expectClose((await session.evalStep({ ...decoded(6), teacher })).loss, meanOfFirst(6));
    const decoder_attention_mask = int64s([1, 1, 0, 0, 0, 0], [1, 6]);
    expectClose((await session.evalStep({ ...decoded(6), teacher, decoder_attention_mask })).loss, meanOfFirst(2));

    const labelled = { ...decoded(6), labels: int64s([4, 5, 6, -100, -100, -100], [1, 6]) };
    const lossWith = async (loss: SessionOptions["loss"], more = {}) =>
      (await (await open({ model: T5, loss })).evalStep({ ...labelled, ...more })).loss;
    const both = await lossWith(["seq2seq", { type: "distillation", temperature: 1 }], { teacher });
    expectClose(both - (await lossWith("seq2seq")), meanOfFirst(3));
  });
});

test("causalLm points to seq2seq", async () => {
  const session = await open({ model: T5, loss: "causalLm" });
  await expectFailure(
    session.step({ ...feeds, labels: feeds.input_ids }),
    "INVALID_ARGUMENT",
    /The loss seq2seq makes/,
  );
});

test("a merged decoder by itself has a head on its features, and LoRA on all but its output layer", async () => {
  const session = await open({ model: fixturePath("variants/gpt2-merged.onnx"), head: { classes: 2 }, lora: {} });
  expect(session.description.head).toMatchObject({ from: "last_hidden_state" });
  expect(session.parameters.filter(({ name }) => name.includes("lm_head.lora"))).toEqual([]);
  const given = tokens(2, 5);
  const { logits } = await session.predict(given);
  const exported = await open({ model: await session.exportModelForInferencing(), loss: undefined });
  expectClose((await exported.predict(given)).logits, logits);
});

test("BART's final_logits_bias stays as it is", async () => {
  const { tensors } = await inspect(
    buildModel({
      inputs: { x: ["n", 4] },
      outputs: { logits: ["n", 5] },
      initializers: { "lm_head.weight": randomFloats([4, 5]), final_logits_bias: randomFloats([1, 5], 2) },
      nodes: [node("MatMul", ["x", "lm_head.weight"], "y"), node("Add", ["y", "final_logits_bias"], "logits")],
    }),
  );
  expect(tensors.map(({ role }) => role)).toEqual(["weight", "constant"]);
});
