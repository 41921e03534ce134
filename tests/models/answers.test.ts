// A span head on all-MiniLM-L6-v2 learns who a quotation is by, and its export answers in transformers.js, in Chromium.
import { join } from "node:path";
import { TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { openPage } from "../browser/support/index.js";
import { named, type Tensors, toNumbers, without } from "../node/support/index.js";
import { routesOf } from "../browser/support/server.js";
import { transformersJsRoutes } from "./transformers-js.js";
import { preparedModel, preparedReference } from "./support.js";

interface Reference {
  question: string;
  contexts: string[];
  batches: number;
}

/** As much of transformers.js as is used here. */
interface Transformers {
  env: { backends: { onnx: { wasm: object } } };
  pipeline: (task: string, name: string, options: object) => Promise<Pipeline>;
}
interface Pipeline {
  (question: string, context: string): Promise<{ answer: string }>;
  tokenizer: { decode(ids: number[]): string };
}

const TARGETS = ["start_positions", "end_positions"];

/** The tokens of the likeliest span in the context, and whether it is the true one. */
async function answer(session: TrainingSession, example: Tensors) {
  const outputs = await session.predict(without(example, ...TARGETS));
  const [starts, ends] = [toNumbers(named(outputs, "start_logits")), toNumbers(named(outputs, "end_logits"))];
  // The second text, but for the separator that ends it.
  const context = toNumbers(named(example, "token_type_ids"))
    .flatMap((type, place) => (type === 1 ? [place] : []))
    .slice(0, -1);
  const { start, end } = context
    .flatMap((start) => context.filter((end) => end >= start).map((end) => ({ start, end })))
    .map((span) => ({ ...span, score: Number(starts[span.start]) + Number(ends[span.end]) }))
    .reduce((best, span) => (span.score > best.score ? span : best));
  return {
    ids: toNumbers(named(example, "input_ids")).slice(start, end + 1),
    right: [start, end].join() === TARGETS.map((key) => named(example, key).data[0]).join(),
  };
}

test("a span head's export gives our answers in the question-answering pipeline", async ({ annotate }) => {
  const { folder, info, batches } = await preparedReference<Reference>("answers");
  await using session = await TrainingSession.create({
    model: join(await preparedModel("minilm"), "model.onnx"),
    head: { type: "span" },
    loss: "span",
    optimizer: { type: "adamw", learningRate: 2e-4 },
    seed: 1,
  });
  await session.fit(batches("train", info.batches));
  const answers = [];
  for (const example of batches("heldOut", info.contexts.length)()) answers.push(await answer(session, example));

  const routes = {
    ...routesOf("/models/answers", folder),
    ...(await transformersJsRoutes()),
    "/models/answers/onnx/model.onnx": await session.exportModelForInferencing(),
  };
  const { page } = await openPage({ routes });
  const script = 'import * as library from "/transformers/transformers.min.js"; globalThis.transformers = library;';
  await page.addScriptTag({ type: "module", content: script });
  await page.waitForFunction(() => "transformers" in globalThis);
  const { theirs, ours } = await page.evaluate(
    async ([{ question, contexts }, spans]) => {
      const { env, pipeline } = (globalThis as unknown as { transformers: Transformers }).transformers;
      const local = { allowLocalModels: true, allowRemoteModels: false, localModelPath: "/models/" };
      Object.assign(env, local, { useBrowserCache: false });
      Object.assign(env.backends.onnx.wasm, { wasmPaths: "/transformers-ort/" });
      const ask = await pipeline("question-answering", "answers", { dtype: "fp32", device: "wasm" });
      const replies = [];
      for (const context of contexts) replies.push((await ask(question, context)).answer);
      return { theirs: replies, ours: spans.map((ids) => ask.tokenizer.decode(ids)) };
    },
    [info, answers.map(({ ids }) => ids)] as const,
  );
  const right = answers.filter((each) => each.right).length;
  await annotate(`${right} of ${answers.length} held-out answers right: ${theirs.join(", ")}`);
  expect(theirs).toEqual(ours);
  expect(right).toBeGreaterThanOrEqual(0.8 * answers.length);
});
