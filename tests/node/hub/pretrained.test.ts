import { readdirSync, readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { type LoadProgress, TrainingSession } from "ontrain";
import { pretrained, type PretrainedOptions } from "ontrain/hub";
import { expect, onTestFinished, test, vi } from "vitest";

import { outlineOf } from "../../../js/hub/outline.js";
import { bitsOf, expectFailure } from "../api/support.js";
import { fixtureModel, fixturePath, readModel, writeModel } from "../support/index.js";
import { cut, type HubFile, standInHub, WEB_PAGE } from "./stand-in.js";

const MLP = fixtureModel("basic/mlp");
const DATA_NAME = "distilbert-external.onnx.data";
const DATA = readFileSync(fixturePath(`variants/${DATA_NAME}`));
const PLAIN = { "config.json": '{"model_type":"mlp"}', "onnx/model.onnx": MLP };
const EXTERNAL = {
  ...PLAIN,
  "onnx/model.onnx": fixtureModel("variants/distilbert-external"),
  [`onnx/${DATA_NAME}`]: DATA,
};

async function from(files: Record<string, HubFile>, options?: PretrainedOptions) {
  const { host } = await standInHub({ "me/model": files });
  return pretrained("me/model", { host, ...options });
}

test("a model and its external data make any number of sessions, with progress over all the files", async () => {
  const progress: LoadProgress[] = [];
  const { model, externalData, config } = await from(EXTERNAL, { onProgress: (each) => progress.push(each) });
  await using expected = await TrainingSession.create({ model: fixturePath("variants/distilbert-external.onnx") });
  for (const _ of [1, 2]) {
    await using session = await TrainingSession.create({ model, externalData });
    expect(await bitsOf(session)).toBe(await bitsOf(expected));
  }
  expect(config).toEqual({ model_type: "mlp" });
  const total = Object.values(EXTERNAL).reduce((sum, { length }) => sum + length, 0);
  expect(progress.at(-1)).toEqual({ loadedBytes: total, totalBytes: total });
});

test.each([
  ["fp16", "model_fp16"],
  ["q8", "model_quantized"],
  ["uint8", "model_uint8"],
  ["q4", "model_q4"],
  ["q4f16", "model_q4f16"],
  ["q8", "decoder_model_merged_quantized"],
] as const)("the dtype %s is found in %s.onnx", async (dtype, name) => {
  const other = fixtureModel("quantized/q4");
  expect((await from({ ...PLAIN, [`onnx/${name}.onnx`]: other }, { dtype })).model).toEqual(other);
});

test.each(["decoder_model_merged", "decoder_model"])("an encoder-decoder comes as a pair, with %s", async (name) => {
  const [encoder, decoder] = ["encoder_model", name].map((each) => fixtureModel(`objectives/t5/${each}`));
  const { model } = await from({
    "config.json": '{"is_encoder_decoder":true}',
    "onnx/encoder_model.onnx": encoder!,
    "onnx/decoder_model.onnx": MLP,
    [`onnx/${name}.onnx`]: decoder!,
  });
  await using session = await TrainingSession.create({ model });
  expect(session.inputNames(false)).toContain("decoder_input_ids");
});

test("a revision, with a slash, holds for the other files too", async () => {
  const { host } = await standInHub({ "me/model": {}, "me/model@refs/pr/1": { ...PLAIN, "a b/#.json": "[1]" } });
  const base = await pretrained("me/model", { host: new URL(host), revision: "refs/pr/1" });
  expect(await (await base.file("a b/#.json")).json()).toEqual([1]);
  await expectFailure(base.file("vocab.txt"), "NOT_FOUND", "me/model has no file vocab.txt");
  await expectFailure(base.file("../other"), "INVALID_ARGUMENT", "a path in the repository");
});

test("the host is huggingface.co by default", async () => {
  const { host } = await standInHub({ "me/model": PLAIN });
  const real = fetch;
  const spy = vi.spyOn(globalThis, "fetch").mockImplementation((url) => real(host + new URL(url as string).pathname));
  onTestFinished(() => spy.mockRestore());
  await pretrained("me/model");
  expect(spy.mock.lastCall?.[0]).toBe("https://huggingface.co/me/model/resolve/main/onnx/model.onnx");
});

test.each([
  ["me/typo", {}, "NOT_FOUND", "has no public model me/typo"],
  ["me/gated", {}, "STORAGE", "me/gated is gated"],
  ["me/model", { revision: "v2" }, "NOT_FOUND", 'has no revision "v2"'],
  ["me/model", { dtype: "q4" }, "NOT_FOUND", 'dtype "q4": there is no onnx/model_q4.onnx'],
  ["me/model", { dtype: "q3" }, "INVALID_ARGUMENT", "options.dtype must be one of"],
  ["me/model", { revision: ".." }, "INVALID_ARGUMENT", "options.revision"],
  ["me/model", { host: "models" }, "INVALID_ARGUMENT", "options.host"],
  ["me/model", { token: "x" }, "INVALID_ARGUMENT", "options.token is not an option"],
  ["me/../model", {}, "INVALID_ARGUMENT", "id must be a model's name"],
] as const)("%s with %j is refused", async (id, options, code, message) => {
  const { host } = await standInHub({ "me/model": PLAIN, "me/gated": "gated" });
  await expectFailure(pretrained(id, { host, ...options } as PretrainedOptions), code, message);
});

test.each<[string, string, HubFile, string]>([
  ["onnx/model.onnx", "hung up on", cut(MLP), "was cut short after"],
  ["onnx/model.onnx", "cut by a proxy", MLP.subarray(0, 500), "is cut short or damaged"],
  [
    "onnx/model.onnx",
    "a pointer of Git LFS",
    "version https://git-lfs.github.com/spec/v1\n",
    "is cut short or damaged",
  ],
  ["onnx/model.onnx", "a web page", WEB_PAGE, "is a web page"],
  ["onnx/model.onnx", "a server's failure", (response) => response.writeHead(503).end(), "answered 503"],
  [`onnx/${DATA_NAME}`, "a byte short", DATA.subarray(0, -1), "is cut short or damaged"],
  [`onnx/${DATA_NAME}`, "a web page", WEB_PAGE, "is a web page"],
  ["config.json", "cut by a proxy", '{"model_', "is cut short or damaged"],
])("%s is reported if it is %s", async (path, _, file, message) => {
  await expectFailure(from({ ...EXTERNAL, [path]: file }), "STORAGE", new RegExp(`${path}.*${message}`));
});

test("external data cannot lie outside the model's folder", async () => {
  const model = readModel(EXTERNAL["onnx/model.onnx"]);
  model.graph.initializer.flatMap(({ externalData }) => externalData).find(({ key }) => key === "location")!.value =
    "../config.json";
  await expectFailure(from({ ...EXTERNAL, "onnx/model.onnx": writeModel(model) }), "INVALID_MODEL", "leads out of");
});

test.each(["stalls", "is aborted"])("a download that %s is hung up on", async (fate) => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  let silent: ServerResponse | undefined;
  const stop = new AbortController();
  const files = {
    ...PLAIN,
    "onnx/model.onnx": (response: ServerResponse) => (silent = response).write(MLP.subarray(0, 99)),
  };
  const failure = from(files, { signal: stop.signal }).catch(String);
  await vi.waitUntil(() => silent, 30_000);
  if (fate === "stalls") await vi.advanceTimersByTimeAsync(120_000);
  else stop.abort("enough");
  expect(await failure).toMatch(fate === "stalls" ? /^OntrainError: .*model.onnx stalled/ : /^enough$/);
  await vi.waitUntil(() => silent?.closed, 30_000);
});

test("other tools' models prove whole, and no beginning of a model does", () => {
  const names = readdirSync(fixturePath("exporters")).filter((name) => /^(jax|sklearn|genai).*\.onnx$/.test(name));
  expect(names).not.toHaveLength(0);
  for (const name of names) {
    expect(outlineOf(readFileSync(fixturePath(`exporters/${name}`))), name).toBeDefined();
  }
  const whole = readFileSync(fixturePath("objectives/mlp.onnx"));
  for (let size = 0; size <= whole.length; size++) {
    expect(!!outlineOf(whole.subarray(0, size)), `${size} bytes`).toBe(size === whole.length);
  }
});
