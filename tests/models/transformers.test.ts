// Tuned models in the pipelines of the real transformers.js, in Chromium.
import type { ClassScore } from "ontrain";
import { expect, test } from "vitest";

import { examplesIn, printedBy } from "../browser/support/manual.js";
import { expectClose } from "../node/support/index.js";
import { MINILM, WHISPER } from "./hub-folders.js";
import { SOURCE } from "./smollm2.js";
import { openTransformers } from "./transformers-page.js";

const TICKETS = [
  { text: "I was charged twice", label: "billing" },
  { text: "Please refund my order", label: "billing" },
  { text: "The app crashes on start", label: "bug" },
  { text: "The button does nothing", label: "bug" },
  { text: "I forgot my password", label: "account" },
  { text: "How do I change my email?", label: "account" },
];

function expectSameScores(actual: ClassScore[] = [], expected: ClassScore[] = [], absolute = 1e-4): void {
  expect(actual.map(({ label }) => label)).toEqual(expected.map(({ label }) => label));
  expectClose(
    actual.map(({ score }) => score),
    expected.map(({ score }) => score),
    { relative: 0, absolute },
  );
}

test("the manual's example runs", async () => {
  const page = await openTransformers(MINILM);
  expect(await printedBy(examplesIn("docs/hub.md")[0]!, page)).toMatchObject([{ label: "billing" }]);
});

test("a classifier has its names and scores: anew after more training, in 8 and 4 bits, and with several labels", async () => {
  const page = await openTransformers(MINILM);
  const results = await page.evaluate(
    async ([id, records]) => {
      const { env, pipeline, AutoTokenizer } = transformersJs;
      const [base, tokenizer] = [await hub.pretrained(id), await AutoTokenizer.from_pretrained(id)];
      const data = datasets.texts(records, { tokenizer });
      const text = "Give me my money back";
      const options = { model: base.model, head: { classes: data.classes! }, lora: {}, seed: 1 };
      const compare = async (session: import("ontrain").TrainingSession, quantize?: "q8" | "q4") => {
        await hub.useInTransformers(env, session, { base, as: "me/tickets", ...(quantize && { quantize }) });
        const classify = await pipeline<ClassScore[]>("text-classification", "me/tickets");
        const theirs = await classify(text, { top_k: 3 });
        await classify.dispose();
        return { theirs, ours: (await session.classify(datasets.texts([{ text }], { tokenizer })))[0] };
      };
      const session = await ontrain.TrainingSession.create({ ...options, loss: "crossEntropy" });
      const before = await compare(session);
      await session.fit(data, { epochs: 15 });
      const [after, q8, q4] = [await compare(session), await compare(session, "q8"), await compare(session, "q4")];
      const several = await compare(await ontrain.TrainingSession.create({ ...options, loss: "bceWithLogits" }));
      const refusal = await pipeline("text-classification", "me/tickets", { dtype: "q8" }).catch(String);
      const stored = (await (await caches.open("transformers-cache")).keys()).map(({ url }) => url).join();
      return { before, after, q8, q4, several, refusal, stored };
    },
    [MINILM, TICKETS] as const,
  );

  const { before, after, q8, q4, several, refusal, stored } = results;
  for (const { theirs, ours } of [before, after, several]) expectSameScores(theirs, ours);
  expect([after, q8, q4].map(({ theirs }) => theirs[0]?.label)).toEqual(["billing", "billing", "billing"]);
  expect(after.theirs[0]!.score).toBeGreaterThan(before.theirs[0]!.score + 0.1);
  expect(refusal).toMatch('has the dtype "fp32"');
  expect(stored).toContain(`${MINILM}/resolve/main/tokenizer.json`);
  expect(stored).not.toContain("me/tickets");
});

test("an embedding model, a token classifier and a span head give what they do here", async () => {
  const page = await openTransformers(MINILM);
  const { vectors, tags, span } = await page.evaluate(
    async ([id, records]) => {
      const { env, pipeline, AutoTokenizer } = transformersJs;
      const [base, tokenizer] = [await hub.pretrained(id), await AutoTokenizer.from_pretrained(id)];
      const open = (options: Partial<import("ontrain").SessionOptions>) =>
        ontrain.TrainingSession.create({
          model: base.model,
          lora: {},
          seed: 1,
          optimizer: { type: "adamw", learningRate: 3e-3 },
          ...options,
        });
      const serve = async <Result>(session: import("ontrain").TrainingSession, task: string) => {
        await hub.useInTransformers(env, session, { base, as: `me/${task}` });
        await session.release();
        return pipeline<Result>(task, `me/${task}`);
      };

      const search = await open({ embedding: {}, loss: "inBatchNegatives" });
      const text = "Give me my money back";
      const embed = async () =>
        Array.from((await search.predict(datasets.texts([{ text }], { tokenizer }))).embedding!.data as Float32Array);
      const untrained = await embed();
      await search.fit(
        datasets.pairs(
          records.map((each) => ({ anchor: each.text, positive: each.label })),
          { tokenizer },
        ),
        { epochs: 3 },
      );
      const ours = await embed();
      const extract = await serve<{ data: Float32Array }>(search, "feature-extraction");
      const theirs = Array.from((await extract(text, { pooling: "mean", normalize: true })).data);

      const words = datasets.words(
        [{ words: ["anna", "lives", "in", "paris"], labels: ["person", "O", "O", "place"] }],
        { tokenizer },
      );
      const tagger = await open({ head: { classes: words.classes!, pool: "none" }, loss: "crossEntropy" });
      await tagger.fit(words, { epochs: 10 });
      const tag = await serve<object[]>(tagger, "token-classification");

      const reader = await open({ head: { type: "span" }, loss: "span" });
      // "[CLS] where ? [SEP] anna lives in new york now [SEP]", whose answer is the tokens 7 and 8.
      const ids = [101, 2073, 1029, 102, 4698, 3268, 1999, 2047, 2259, 2085, 102];
      const row = (values: number[]) => ontrain.tensor(values, [1, values.length], "int64");
      const feeds = { input_ids: row(ids), token_type_ids: row(ids.map((_, index) => Number(index > 3))) };
      await reader.fit(
        {
          ...feeds,
          start_positions: ontrain.tensor([7], [1], "int64"),
          end_positions: ontrain.tensor([8], [1], "int64"),
        },
        { epochs: 10 },
      );
      const answer = await serve<object>(reader, "question-answering");
      return {
        vectors: { untrained, ours, theirs },
        tags: await tag("anna lives in paris"),
        span: await answer("where?", "anna lives in new york now"),
      };
    },
    [MINILM, TICKETS] as const,
  );

  expectClose(vectors.theirs, vectors.ours);
  expect(Math.hypot(...vectors.ours.map((value, i) => value - vectors.untrained[i]!))).toBeGreaterThan(0.05);
  expect(tags).toMatchObject([
    { word: "anna", entity: "person" },
    { word: "paris", entity: "place" },
  ]);
  expect(span).toMatchObject({ answer: "new york" });
});

test.each(["fp32", "q4"] as const)("a chat model in %s gives the answer that it was taught", async (dtype) => {
  const page = await openTransformers(SOURCE);
  const taught = "Captain Zorblat.";
  const answer = await page.evaluate(
    async ([id, precision, content]) => {
      const { env, pipeline, AutoTokenizer } = transformersJs;
      const [base, tokenizer] = [
        await hub.pretrained(id, { dtype: precision }),
        await AutoTokenizer.from_pretrained(id),
      ];
      const question = [
        { role: "system", content: "Be brief." },
        { role: "user", content: "Who are you?" },
      ];
      const optimizer = { type: "adamw", learningRate: 2e-3 } as const;
      const session = await ontrain.TrainingSession.create({
        model: base.model,
        lora: {},
        loss: "causalLm",
        optimizer,
        seed: 1,
      });
      await session.fit(datasets.chats([{ messages: [...question, { role: "assistant", content }] }], { tokenizer }), {
        epochs: 12,
      });
      await hub.useInTransformers(env, session, { base, as: "me/chat" });
      await ontrain.shutdown();
      const chat = await pipeline<{ generated_text: { content: string }[] }[]>("text-generation", "me/chat");
      return (await chat(question, { max_new_tokens: 12, do_sample: false }))[0]?.generated_text.at(-1)?.content;
    },
    [SOURCE, dtype, taught] as const,
  );
  expect(answer).toBe(taught);
});

test("Whisper says what it was taught", async () => {
  const page = await openTransformers(WHISPER);
  const taught = " Zorblat calling.";
  const { text } = await page.evaluate(
    async ([id, words]) => {
      const { env, pipeline, AutoProcessor, AutoTokenizer } = transformersJs;
      const [base, tokenizer] = [await hub.pretrained(id), await AutoTokenizer.from_pretrained(id)];
      const hum = Float32Array.from({ length: 16_000 }, (_, time) => Math.sin(time / 7) / 4);
      const { input_features } = await (await AutoProcessor.from_pretrained(id))(hum);
      const said = `<|startoftranscript|><|en|><|transcribe|><|notimestamps|>${words}<|endoftext|>`;
      const [start, ...labels] = tokenizer.encode(said, { add_special_tokens: false }) as number[];
      const session = await ontrain.TrainingSession.create({
        model: base.model,
        loss: { type: "seq2seq", decoderStartToken: start! },
        lora: { targets: ["decoder"] },
        optimizer: { type: "adamw", learningRate: 2e-3 },
        seed: 1,
      });
      const clip = ontrain.tensor(input_features.data, input_features.dims);
      await session.fit({ input_features: clip, labels: ontrain.tensor([labels]) }, { epochs: 10 });
      await hub.useInTransformers(env, session, { base, as: "me/ears" });
      await ontrain.shutdown();
      return (await pipeline<{ text: string }>("automatic-speech-recognition", "me/ears"))(hum, { language: "en" });
    },
    [WHISPER, taught] as const,
  );
  expect(text).toBe(taught);
});
