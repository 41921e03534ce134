// Datasets with the losses and heads that they are made for.
import { tensor } from "ontrain";
import { chats, type ChatTemplate, pairs, rows, texts, type Tokenizer } from "ontrain/data";
import { expect, test } from "vitest";
import { bitsOf, expectFailure, open, openWarning, temporary } from "../api/support.js";
import { expectClose, fixturePath } from "../support/index.js";

const ENCODER = fixturePath("architectures/bert.torchscript.onnx");
const optimizer = { type: "adam", learningRate: 0.01 } as const;

/** A token for each letter or digit, since the small models have 37. A full stop is 0. */
const tokenizer: Tokenizer = {
  encode: (text) => Array.from(text, (letter) => (letter === "." ? 0 : parseInt(letter, 36) + 1)),
  decode: (ids) => ids.map((id) => (id === 0 ? "." : (id - 1).toString(36))).join(""),
};
const ids = (...words: string[]) =>
  tensor(
    words.map((word) => tokenizer.encode(word, { add_special_tokens: false }) as number[]),
    undefined,
    "int64",
  );

const TRIPLES = [
  { anchor: "cat", positive: "purr", negative: "bark" },
  { anchor: "hound", positive: "bark", negative: "moo" },
  { anchor: "ox", positive: "moo", negative: "hissing" },
  { anchor: "serpent", positive: "hissing", negative: "purr" },
];

test("pairs teach a model to find each anchor's positive, and resume to the same bits", async () => {
  const options = { model: ENCODER, embedding: {}, loss: "inBatchNegatives", optimizer } as const;
  const [whole, first, second] = [await open(options), await open(options), await open(options, 2)];
  const data = pairs(
    TRIPLES.map(({ anchor, positive }) => ({ anchor, positive })),
    { tokenizer },
  );
  const found = async () => {
    const [anchors, positives] = await Promise.all(
      (["anchor", "positive"] as const).map(async (part) => {
        const { embedding } = await whole.predict(
          texts(
            TRIPLES.map((each) => ({ text: each[part] })),
            { tokenizer },
          ),
          { batchSize: 3 },
        );
        const values = embedding!.data as Float32Array;
        return TRIPLES.map((_, row) => values.subarray(row * embedding!.dims[1]!, (row + 1) * embedding!.dims[1]!));
      }),
    );
    return anchors!.map((anchor) => {
      const scores = positives!.map((positive) => positive.reduce((sum, value, at) => sum + value * anchor[at]!, 0));
      return scores.indexOf(Math.max(...scores));
    });
  };
  expect(await found()).not.toEqual([0, 1, 2, 3]);
  const [epochs, checkpoint] = [20, temporary()];
  await whole.fit(data, { epochs });
  expect(await found()).toEqual([0, 1, 2, 3]);
  await first.fit(data, { epochs: 7, checkpoint });
  await second.fit(data, { epochs, checkpoint });
  expect(await bitsOf(second)).toBe(await bitsOf(whole));
});

test("padded triples have the loss of each triple alone", async () => {
  const session = await open({ model: ENCODER, embedding: {}, loss: "triplet" });
  let sum = 0;
  for (const triple of TRIPLES) {
    const parts = Object.entries(triple).map(([part, text]) => [part, { input_ids: ids(text) }] as const);
    sum += (await session.evalStep(Object.fromEntries(parts))).loss;
  }
  expectClose([(await session.evaluate(pairs(TRIPLES, { tokenizer }))).loss], [sum / 4]);
});

test("preferences count only their answers, and raise the margin", async () => {
  const template: ChatTemplate = (messages) => messages.map(({ content }) => `${content}.`).join("");
  const session = await open({ model: fixturePath("lora/llama-past.onnx"), lora: { rank: 4 }, loss: "dpo", optimizer });
  const history = [
    { role: "user", content: "a" },
    { role: "assistant", content: "b" },
    { role: "user", content: "c" },
  ];
  const records = [
    { prompt: history, chosen: "yes", rejected: [{ role: "assistant", content: "no" }] },
    { prompt: "hi", chosen: "hello", rejected: "go" },
  ];
  const data = chats(records, { tokenizer, template });
  await session.fit(data, { epochs: 5 });
  const { margin, accuracy } = await session.evaluate(data, { metrics: ["margin"] });
  expect([margin! > 0.1, accuracy]).toEqual([true, 1]);

  const part = (answer: string) => {
    const input_ids = ids(`a.b.c.${answer}.`);
    return { input_ids, labels: { ...input_ids, data: (input_ids.data as BigInt64Array).slice().fill(-100n, 0, 6) } };
  };
  const byHand = await session.evalStep({ chosen: part("yes"), rejected: part("no") });
  expect((await session.evaluate(chats(records.slice(0, 1), { tokenizer, template }))).loss).toBe(byHand.loss);
});

test("a head's names decide the numbers, whatever the data's order", async () => {
  const records = TRIPLES.map(({ positive, anchor }) => ({ text: positive, label: anchor }));
  const head = { classes: ["serpent", "unseen", "cat", "ox", "hound"] };
  const { session, warnings } = await openWarning({ model: ENCODER, head, optimizer });
  const [all, some] = [
    texts(records, { tokenizer }),
    texts(records.slice(2), { tokenizer, classes: ["ox", "serpent"] }),
  ];
  const history = await session.fit(all, { epochs: 20, validation: some });
  expect(history.at(-1)!.validation!.accuracy).toBe(1);
  const ranked = await session.classify(all, { batchSize: 3 });
  expect(ranked.map(([best]) => best!.label)).toEqual(records.map(({ label }) => label));
  expect(warnings).toEqual([]);

  const exported = await open({ model: await session.exportModelForInferencing(["logits"]) });
  expect((await exported.evaluate(some)).accuracy).toBe(1);
  const stranger = texts([{ text: "moo", label: "Ox" }], { tokenizer });
  await expectFailure(session.fit(stranger), "INVALID_ARGUMENT", /data has the classes \["Ox"\]/);
  await expectFailure(exported.evaluate(stranger), "INVALID_ARGUMENT", '["Ox"]');
});

test("classify names the classes of a model without a head as its data did", async () => {
  const records = ["e", "d", "c", "b", "a"].map((label, row) => ({
    label,
    x: Array.from({ length: 20 }, (_, at) => Number(at === row)),
  }));
  const session = await open({ optimizer: { type: "adam", learningRate: 0.05 } });
  await session.fit(rows(records, { features: "x", label: "label" }), { epochs: 40 });
  const reloaded = await open({
    checkpointState: await session.checkpointState.toBytes({ includeOptimizerState: true }),
  });
  const ranked = await reloaded.classify({ input: tensor(records.map(({ x }) => x)) }, { batchSize: 2 });
  expect(ranked.map(([best]) => best!.label)).toEqual(["e", "d", "c", "b", "a"]);
});

test("a single score gives both classes, also after an export", async () => {
  const session = await open({ model: ENCODER, head: { classes: 1 }, loss: "bceWithLogits", optimizer });
  const data = texts(
    [
      { text: "purr", label: "yes" },
      { text: "bark", label: "no" },
    ],
    { tokenizer },
  );
  await session.fit(data, { epochs: 10 });
  const exported = await open({ model: await session.exportModelForInferencing(), loss: undefined });
  for (const each of [session, exported]) {
    const ranked = await each.classify(data);
    expect(ranked.map((scores) => scores.map(({ label }) => label))).toEqual([
      ["yes", "no"],
      ["no", "yes"],
    ]);
    expectClose(ranked[0]![0]!.score + ranked[0]![1]!.score, 1);
  }
});
