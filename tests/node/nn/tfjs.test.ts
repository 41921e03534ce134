import { readdirSync, readFileSync } from "node:fs";
import { type ErrorCode, inspect } from "ontrain";
import { fromTfjs, type TfjsOptions } from "ontrain/nn";
import { expect, onTestFinished, test } from "vitest";
import { serve } from "../../browser/support/server.js";
import { expectFailure } from "../api/support.js";
import { expectAllClose, expectClose, fixturePath, int64s } from "../support/index.js";
import { open, SAVED_MODELS, savedModel } from "./support.js";

const pathOf = (name: string, file = "model.json") => fixturePath(`nn/tfjs-${name}/${file}`);
const bytesOf = (name: string, file?: string) => new Uint8Array(readFileSync(pathOf(name, file)));
const SHARDS = readdirSync(pathOf("teachable", "")).filter((file) => file.endsWith(".bin"));

test.each(SAVED_MODELS)("%s predicts what TensorFlow.js does, and trains on as there", async (name) => {
  const { model, inputs, outputs, labels, losses } = await savedModel(name);
  const session = await open(model, { loss: "crossEntropy", optimizer: { type: "sgd", learningRate: 0.05 } });
  const predicted = await session.predict(inputs);
  await expectAllClose((output) => predicted[output], outputs);
  for (const loss of losses) expectClose((await session.step({ ...inputs, labels: int64s(labels) })).loss, loss);
});

test("the weights come from beside a URL, or from the caller", async () => {
  const expected = await fromTfjs(pathOf("teachable"));
  const server = await serve(pathOf("teachable", ""));
  onTestFinished(() => server.close());
  expect(await fromTfjs(`${server.url}/model.json`)).toEqual(expected);
  expect(await fromTfjs(await fetch(`${server.url}/model.json`))).toEqual(expected);
  const shards = SHARDS.map((file) => bytesOf("teachable", file));
  const files = SHARDS.map((file, at) => new File([shards[at]!], file)).toReversed();
  const byPath = Object.fromEntries(files.map((file) => [file.name, new Blob([file])]));
  for (const weights of [shards, new Blob(shards), files, byPath]) {
    expect(await fromTfjs(bytesOf("teachable"), { weights })).toEqual(expected);
  }
});

test("a file that is missing, cut or a web page is reported", async () => {
  const [first = "", second = ""] = SHARDS;
  const failing = async (route: Parameters<typeof serve>[1] & object) => {
    const server = await serve(pathOf("teachable", ""), route);
    onTestFinished(() => server.close());
    return fromTfjs(`${server.url}/model.json`);
  };
  const instead = (path: string, route: NonNullable<Parameters<typeof failing>[0]["routes"]>[string]) =>
    failing({ routes: { [`/${path}`]: route } });
  await expectFailure(
    instead(second, (_, response) => response.writeHead(404).end()),
    "NOT_FOUND",
    /shard2of3/,
  );
  await expectFailure(instead(second, "<!doctype html><p>Hello"), "INVALID_MODEL", /shard2of3.*HTML/);
  await expectFailure(
    instead(first, new Uint8Array(1000)),
    "INVALID_MODEL",
    /hold 2403 bytes, but the model lists 2404/,
  );
  await expectFailure(
    instead("model.json", "<!doctype html>"),
    "INVALID_MODEL",
    /not the model\.json of TensorFlow\.js/,
  );
  await expectFailure(fromTfjs(bytesOf("text")), "INVALID_ARGUMENT", /model\.weights\.bin.*Give that file in weights/);
  await expectFailure(
    fromTfjs(pathOf("text"), { weights: { other: new Blob() } }),
    "INVALID_ARGUMENT",
    /no file "other"/,
  );
  await expect(fromTfjs(pathOf("text"), { signal: AbortSignal.abort("stop") })).rejects.toBe("stop");
});

/** Loads a fixture after `change` has edited its model.json. */
function edited(name: string, change: (json: any, layers: any[]) => unknown, options?: TfjsOptions) {
  const json = JSON.parse(readFileSync(pathOf(name), "utf8"));
  change(json, json.modelTopology.config.layers);
  return fromTfjs(new Blob([JSON.stringify(json)]), { weights: bytesOf(name, "model.weights.bin"), ...options });
}

test("the forms of Keras and of earlier versions mean the same", async () => {
  const changed = await edited("text", (json, layers) => {
    Object.assign(layers[1].config.layer.config, { time_major: false, zero_output_for_mask: true, implementation: 2 });
    json.modelTopology = { keras_version: "2.1.6", model_config: { class_name: "Sequential", config: layers } };
    for (const weight of json.weightsManifest[0].weights)
      weight.name = weight.name.replace(/ward_[^/]+/, "$&/lstm_cell_1");
  });
  expect(changed).toEqual(await fromTfjs(pathOf("text")));
});

test.each([
  ["regularizers", { kernel_regularizer: { class_name: "L1L2", config: { l1: 0, l2: 0.01 } } }],
  ["constraints", { bias_constraint: { class_name: "NonNeg", config: {} } }],
  ["recurrentDropout", { recurrent_dropout: 0.2 }],
] as const)("%s are refused, unless the caller waives them", async (kind, setting) => {
  const change = (_: unknown, layers: any[]) => Object.assign(layers[1].config.layer.config, setting);
  const advice = new RegExp(`LSTM.*${Object.keys(setting)[0]}.*ignore: \\["${kind}"\\]`);
  await expectFailure(edited("text", change), "UNSUPPORTED", advice);
  expect(await edited("text", change, { ignore: [kind] })).toEqual(await fromTfjs(pathOf("text")));
});

test.each<[string, (json: any, layers: any[]) => unknown, ErrorCode, RegExp]>([
  ["text", (json) => (json.format = "graph-model"), "UNSUPPORTED", /graph model/],
  ["text", (_, layers) => (layers[2].class_name = "Lambda"), "UNSUPPORTED", /"dense_\w+" \(Lambda\)/],
  ["text", (_, layers) => (layers[0].config.mask_zero = true), "UNSUPPORTED", /Embedding.*maskZero/],
  ["text", (_, layers) => (layers[1].config.layer.config.stateful = true), "UNSUPPORTED", /LSTM.*stateful/],
  ["text", (_, layers) => (layers[1].config.merge_mode = null), "UNSUPPORTED", /Bidirectional.*mergeMode/],
  ["text", (_, layers) => (layers[2].config.data_format = "channels_first"), "UNSUPPORTED", /dataFormat/],
  [
    "text",
    (_, layers) => (layers[2].config.units = 4),
    "INVALID_MODEL",
    /saved as \[6, 3\], but its layer needs \[6, 4\]/,
  ],
  ["text", (_, layers) => (layers[2].config.use_bias = false), "INVALID_MODEL", /bias" belongs to no layer/],
  ["text", (_, layers) => (layers[2].config.name = "other"), "INVALID_MODEL", /"other\/kernel" is not among/],
  ["text", (_, layers) => delete layers[0].config.batch_input_shape, "INVALID_MODEL", /no batch_input_shape/],
  ["text", (json) => delete json.weightsManifest, "INVALID_MODEL", /weightsManifest must be an array/],
  ["text", (json) => (json.weightsManifest[0].weights[0].dtype = "string"), "UNSUPPORTED", /of type string/],
  [
    "siamese",
    (_, layers) => (layers.at(-1).inbound_nodes[0][0][0] = "absent"),
    "INVALID_MODEL",
    /inputs of the layer "likeness"/,
  ],
  [
    "siamese",
    (_, layers) => (layers.at(-1).inbound_nodes[0][0][3] = { training: true }),
    "UNSUPPORTED",
    /argument training/,
  ],
  ["siamese", (_, layers) => (layers.at(-1).inbound_nodes = [{ args: [] }]), "UNSUPPORTED", /Keras 3/],
])("%s after %s is refused", (name, change, code, message) => expectFailure(edited(name, change), code, message));

test("a shard outside the model's folder is not read", async () => {
  const json = JSON.parse(readFileSync(pathOf("text"), "utf8"));
  json.weightsManifest[0].paths = ["../tfjs-text/model.weights.bin"];
  const server = await serve(fixturePath("nn"), { routes: { "/other/model.json": JSON.stringify(json) } });
  onTestFinished(() => server.close());
  await expectFailure(fromTfjs(`${server.url}/other/model.json`), "INVALID_MODEL", /leads out .* pass it in weights/);
  expect(server.requests).toEqual(["/other/model.json"]);
});

/** One layer on pictures [5, 5, 1], whose weights are all 1. */
function single(class_name: string, config: object, weights: Record<string, number[]>, keras_version: string) {
  const layer = { class_name, config: { name: "only", batch_input_shape: [null, 5, 5, 1], ...config } };
  const entries = Object.entries(weights).map(([name, shape]) => ({ name: `only/${name}`, shape, dtype: "float32" }));
  const json = {
    modelTopology: { class_name: "Sequential", config: { layers: [layer] }, keras_version },
    weightsManifest: [{ paths: ["weights.bin"], weights: entries }],
  };
  const count = entries.reduce((sum, { shape }) => sum + shape.reduce((a, b) => a * b), 0);
  return fromTfjs(new Blob([JSON.stringify(json)]), { weights: new Blob([new Float32Array(count).fill(1)]) });
}

test("a depthwise convolution is dilated if Keras saved it, and not if TensorFlow.js did, which ignores that", async () => {
  const sideAfter = async (version: string) => {
    const config = { kernel_size: 3, dilation_rate: 2, use_bias: false };
    const model = await single("DepthwiseConv2D", config, { depthwise_kernel: [3, 3, 1, 1] }, version);
    return (await inspect(model)).outputs[0]!.dims[1];
  };
  expect([await sideAfter("2.15.0"), await sideAfter("tfjs-layers 4.22.0")]).toEqual([1, 3]);
});

test("TensorFlow.js's BatchNorm is refused on any axis but the last", async () => {
  const on = (axis: number, size: number) => {
    const weights = { gamma: [size], beta: [size], moving_mean: [size], moving_variance: [size] };
    return single("BatchNormalization", { axis }, weights, "tfjs-layers 4.22.0");
  };
  expect(await on(3, 1)).toEqual(await on(-1, 1));
  await expectFailure(on(1, 5), "UNSUPPORTED", /"only" \(BatchNormalization\) is not on the last axis/);
});
