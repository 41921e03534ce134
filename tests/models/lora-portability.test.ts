// An adapter for a real language model, in Python's peft and in transformers.js.
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { shutdown, TrainingSession } from "ontrain";
import { afterEach, expect, test } from "vitest";

import { root, run } from "../../wasm/scripts/host.mjs";
import { openPage } from "../browser/support/index.js";
import { temporary } from "../node/api/support.js";
import { expectClose, int64s, named, randomFloats } from "../node/support/index.js";
import { smollm2, SOURCE } from "./smollm2.js";
import { transformersJsRoutes } from "./transformers-js.js";
import { pythonWithTorch } from "./support.js";

/** As much of transformers.js as is used here. */
interface Transformers {
  env: { backends: { onnx: { wasm: object } } };
  Tensor: new (type: "int64", data: BigInt64Array, dims: number[]) => object;
  AutoModelForCausalLM: {
    from_pretrained(
      name: string,
      options: object,
    ): Promise<{ generate(options: object): Promise<{ data: BigInt64Array }> }>;
  };
}

const PROMPT = "Once upon a time, in a village by the sea,";

afterEach(shutdown);

/** B is random, so that the adapter changes what the model says. */
async function adaptedSession(folder: string): Promise<TrainingSession> {
  const lora = { targets: ["q_proj", "v_proj"], rank: 4, alpha: 6 };
  const session = await TrainingSession.create({ model: join(folder, "onnx/model.onnx"), lora });
  await session.fromBuffer(randomFloats([(await session.toBuffer()).length], 1, 0.1).data as Float32Array);
  return session;
}

test("peft loads our export, and gives our logits", async () => {
  const { folder, tokenizer } = await smollm2();
  await using session = await adaptedSession(folder);
  await using adapter = await session.exportAdapter();
  const { weights, config } = await adapter.toPeft();
  const saved = dirname(temporary());
  writeFileSync(join(saved, "adapter_model.safetensors"), weights);
  writeFileSync(join(saved, "adapter_config.json"), JSON.stringify(config));
  const { ids } = tokenizer.encode(PROMPT);
  await run(await pythonWithTorch(), [
    "-B",
    join(root, "tests/models/scripts/peft_logits.py"),
    SOURCE,
    saved,
    ...ids.map(String),
  ]);

  const expected = JSON.parse(readFileSync(join(saved, "logits.json"), "utf8")) as number[];
  const last = async (choice: { adapter?: null }) =>
    named(await session.predict({ input_ids: int64s(ids, [1, ids.length]) }, choice), "logits").data.slice(
      -expected.length,
    );
  expectClose(await last({}), expected);
  const base = await last({ adapter: null });
  expect(Math.max(...expected.map((logit, index) => Math.abs(logit - Number(base[index]))))).toBeGreaterThan(0.5);
});

test("the merged export generates our tokens in transformers.js", async ({ annotate }) => {
  const { folder, tokenizer, routes } = await smollm2();
  const session = await adaptedSession(folder);
  const { ids } = tokenizer.encode(PROMPT);
  const count = 32;
  const expected = await session.generate(ids, { maxNewTokens: count });
  expect(expected).not.toEqual(await session.generate(ids, { maxNewTokens: count, adapter: null }));
  const path = "/models/smollm2/onnx/model.onnx";
  const merged = await session.exportModelForInferencing();
  await shutdown();

  const script = 'import * as library from "/transformers/transformers.min.js"; globalThis.transformers = library;';
  const { page } = await openPage({ routes: { ...routes, ...(await transformersJsRoutes()), [path]: merged } });
  await page.addScriptTag({ type: "module", content: script });
  await page.waitForFunction(() => "transformers" in globalThis);
  const { theirs, ours, ratios, rates } = await page.evaluate(
    async ([model, prompt, maxNewTokens]) => {
      const { env, Tensor, AutoModelForCausalLM } = (globalThis as unknown as { transformers: Transformers })
        .transformers;
      const { threads } = await ontrain.runtimeInfo();
      Object.assign(env, {
        allowLocalModels: true,
        allowRemoteModels: false,
        localModelPath: "/models/",
        useBrowserCache: false,
      });
      Object.assign(env.backends.onnx.wasm, { wasmPaths: "/transformers-ort/", numThreads: threads });
      const peer = await AutoModelForCausalLM.from_pretrained("smollm2", { dtype: "fp32", device: "wasm" });
      const own = await ontrain.TrainingSession.create({ model });
      const row = (values: number[]) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
      const peerTokens = async () => {
        const inputs = { input_ids: row(prompt), attention_mask: row(prompt.map(() => 1)) };
        const { data } = await peer.generate({ ...inputs, max_new_tokens: maxNewTokens, do_sample: false });
        return Array.from(data, Number).slice(prompt.length);
      };
      const ownTokens = () => own.generate(prompt, { maxNewTokens });
      const rateOf = async (generate: () => Promise<number[]>) => {
        const start = performance.now();
        return (1000 * (await generate()).length) / (performance.now() - start);
      };
      const result = { theirs: await peerTokens(), ours: await ownTokens(), ratios: [] as number[], rates: "" };
      for (let round = 0; round < 3; round++) {
        const [peerRate, ownRate] = [await rateOf(peerTokens), await rateOf(ownTokens)];
        result.ratios.push(ownRate / peerRate);
        result.rates += ` ${ownRate.toFixed(1)}:${peerRate.toFixed(1)}`;
      }
      return result;
    },
    [path, ids, count] as const,
  );
  const median = Number(ratios.toSorted((a, b) => a - b)[1]);
  await annotate(`generate runs at ${median.toFixed(2)} times the rate of transformers.js; tokens a second:${rates}`);
  expect(theirs).toEqual(expected);
  expect(ours).toEqual(expected);
});
