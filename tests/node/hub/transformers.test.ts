// What transformers.js is given when it asks. tests/models has the real one run it.
import { readFileSync } from "node:fs";
import type { SessionOptions } from "ontrain";
import { rows } from "ontrain/data";
import { pretrained, type TransformersEnv, useInTransformers } from "ontrain/hub";
import { dense, sequential } from "ontrain/nn";
import { expect, test, vi } from "vitest";

import { expectFailure, mlpData, open, temporary } from "../api/support.js";
import { fixtureModel, fixturePath } from "../support/index.js";
import { cut, standInHub } from "./stand-in.js";

const SETTINGS = "transformers.js_config";
const CONFIG = {
  model_type: "bert",
  id2label: { 0: "old" },
  [SETTINGS]: { use_external_data_format: true, kv_cache_dtype: "float32", device_config: { wasm: { dtype: "q8" } } },
};
const as = "me/tuned";

async function setUp(overrides: Partial<TransformersEnv> = {}) {
  const model = fixtureModel("basic/mlp");
  const files = { "config.json": JSON.stringify(CONFIG), "vocab.txt": "a", "merges.txt": cut(model) };
  const { host } = await standInHub({ "me/base": { ...files, "onnx/model.onnx": model, "onnx/model_q4.onnx": model } });
  const network = vi.fn<(url: string | URL) => Promise<Response>>(() => Promise.resolve(new Response("network")));
  const env = {
    remoteHost: `${host}/`,
    remotePathTemplate: "{model}/resolve/{revision}/",
    localModelPath: "/models/",
    useBrowserCache: false,
    useFSCache: false,
    cacheDir: null,
    useCustomCache: false,
    customCache: null,
    fetch: network,
    ...overrides,
  };
  const url = (path: string, name = as) => `${host}/${name}/resolve/main/${path}`;
  const cache = () => env.customCache as Cache;
  const get = async (path: string) => (await cache().match(url(path)))!;
  return { env, host, network, url, cache, get, base: await pretrained("me/base", { host }) };
}

test("the model is the session's at each call, in one file, and the other files are the base's", async () => {
  const { env, base, get, url, network } = await setUp();
  const session = await open({ lora: { rank: 2 } });
  for (const _ of [1, 2]) {
    await useInTransformers(env, session, { base, as });
    const expected = await session.exportModelForInferencing();
    await session.step(mlpData(4));
    expect(new Uint8Array(await (await get("onnx/model.onnx")).arrayBuffer())).toEqual(expected);
  }
  const pinned = { dtype: "fp32", use_external_data_format: false };
  expect(await (await get("config.json")).json()).toMatchObject({
    model_type: "bert",
    id2label: { 0: "old" },
    [SETTINGS]: { ...pinned, kv_cache_dtype: "float32", device_config: { wasm: pinned } },
  });
  expect(await (await get("vocab.txt")).text()).toBe("a");
  expect(await get("absent.json")).toBeUndefined();
  expect((await env.fetch(url("absent.json"))) as Response).toMatchObject({ status: 404 });
  await expectFailure(env.fetch(url("merges.txt")), "STORAGE", "cut short");
  await expectFailure(env.fetch(url("onnx/model_q4.onnx")), "NOT_FOUND", 'has the dtype "fp32"');
  expect(network).not.toHaveBeenCalled();
});

test.each<[Partial<SessionOptions>, string[], string]>([
  [{ head: { classes: ["b", "a"] } }, ["b", "a"], "single"],
  [{ head: { classes: ["b", "a"] }, loss: "bceWithLogits" }, ["b", "a"], "multi"],
  [{ head: { classes: 3 } }, ["0", "1", "2"], "single"],
])("%j gives the classes %j", async (options, names, kind) => {
  const { env, base, get } = await setUp();
  await useInTransformers(env, await open(options), { base, as });
  const { id2label, problem_type } = (await (await get("config.json")).json()) as Record<string, object>;
  expect([Object.values(id2label!), problem_type]).toEqual([names, `${kind}_label_classification`]);
});

test("class names come from the training data too", async () => {
  const { env, base, get } = await setUp();
  const session = await open({ head: { classes: 2 } });
  const records = ["no", "yes"].map((label, index) => ({ x: Array.from({ length: 20 }, () => index), label }));
  await session.fit(rows(records, { features: "x", label: "label" }));
  await useInTransformers(env, session, { base, as });
  expect(await (await get("config.json")).json()).toMatchObject({ id2label: { 0: "no", 1: "yes" } });
});

test("a model's own single score is named after the second of two classes", async () => {
  const { env, base, get } = await setUp();
  const session = await open({ model: sequential([20], [dense({ units: 1 })]), loss: "bceWithLogits" });
  const records = ["no", "yes"].map((label, index) => ({ x: Array.from({ length: 20 }, () => index), label }));
  await session.fit(rows(records, { features: "x", label: "label" }));
  await useInTransformers(env, session, { base, as });
  const { id2label, problem_type } = (await (await get("config.json")).json()) as Record<string, object>;
  expect([id2label, problem_type]).toEqual([{ 0: "yes" }, "multi_label_classification"]);
});

test("a quantized base keeps its LoRA as a branch, and quantize names the dtype", async () => {
  const { env, host, base, get } = await setUp();
  const session = await open({ model: fixturePath("lora/llama-q4.onnx"), loss: "causalLm", lora: { rank: 2 } });
  await useInTransformers(env, session, { base: await pretrained("me/base", { host, dtype: "q4" }), as });
  const served = async (path: string) => new Uint8Array(await (await get(path)).arrayBuffer());
  expect(await served("onnx/model_q4.onnx")).toEqual(
    await session.exportModelForInferencing(undefined, { lora: "keep" }),
  );

  const float = await open();
  await useInTransformers(env, float, { base, as, quantize: "q8" });
  const { "model.onnx": expected } = await float.exportModelFiles(undefined, { quantize: "q8" });
  expect(await served("onnx/model_quantized.onnx")).toEqual(new Uint8Array(await expected.arrayBuffer()));
  expect(await (await get("config.json")).json()).toMatchObject({ [SETTINGS]: { dtype: "q8" } });
});

test("other models keep the caller's cache and fetch, which cannot shadow the tuned one", async () => {
  const own = { match: vi.fn(() => Promise.resolve(new Response("stale"))), put: vi.fn() };
  const { env, base, url, cache } = await setUp({ useCustomCache: true, customCache: own });
  await useInTransformers(env, await open(), { base, as });
  const texts = [url("vocab.txt"), `/models/${as}/vocab.txt`, url("vocab.txt", `${as}-2`)].map(async (key) =>
    (await cache().match(key))!.text(),
  );
  expect(await Promise.all(texts)).toEqual(["a", "a", "stale"]);
  expect(await ((await env.fetch(url("vocab.txt", "me/other"))) as Response).text()).toBe("network");
});

test("other models stay in the folder that transformers.js has in Node", async () => {
  const cacheDir = temporary("cache");
  const { env, base, url, cache } = await setUp({ useFSCache: true, cacheDir });
  await useInTransformers(env, await open(), { base, as });
  const key = url("onnx/model.onnx", "me/other");
  expect(await cache().match(key)).toBeUndefined();
  await cache().put(key, new Response("kept"));
  expect(readFileSync(`${cacheDir}/me/other/onnx/model.onnx`, "utf8")).toBe("kept");
  expect(await (await cache().match(key))!.text()).toBe("kept");
});

test("what it cannot serve is refused by name, and leaves env alone", async () => {
  const { env, base } = await setUp();
  const [encoder, decoder] = ["encoder", "decoder"].map((half) => fixtureModel(`objectives/t5/${half}_model`));
  const pair = await open({
    model: { encoder: encoder!, decoder: decoder! },
    loss: { type: "seq2seq", decoderStartToken: 0 },
  });
  await expectFailure(useInTransformers(env, pair, { base, as }), "UNSUPPORTED", "a decoder without a cache");
  const inner = await open({ embedding: {}, loss: "triplet" });
  await expectFailure(useInTransformers(env, inner, { base, as }), "UNSUPPORTED", "an embedding of");
  const session = await open();
  await expectFailure(useInTransformers({ env } as never, session, { base, as }), "INVALID_ARGUMENT", "env must be");
  await expectFailure(useInTransformers(env, session, { base, as: "my model" }), "INVALID_ARGUMENT", "options.as");
  await expectFailure(
    useInTransformers(env, session, { base: "me/base" as never, as }),
    "INVALID_ARGUMENT",
    "options.base",
  );
  expect(env.useCustomCache).toBe(false);
});
