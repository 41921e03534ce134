// The models are standard ONNX: onnxruntime-web computes the same. They share a file, since it is slow to start.
import * as nn from "ontrain/nn";
import { test } from "vitest";
import { expectAllClose, expectClose, runInOrt } from "../support/index.js";
import { layerCases, SAVED_MODELS, savedModel, withWeights } from "./support.js";
import { valueCases, valueFeeds, valueModel } from "./value-cases.js";

test.each([false, true])("every layer, with sizes that vary: %s", async (varying) => {
  for (const { title, define, inputs, weights, output } of layerCases.filter((each) => each.positional || !varying)) {
    const model = withWeights(nn.model({ output: define(varying) }), weights);
    expectClose((await runInOrt(model, inputs)).output, output, { label: title });
  }
});

test("every method of a value", async () => {
  const results = await runInOrt(valueModel, valueFeeds);
  for (const [label, [, data, dims = [2, 3]]] of Object.entries(valueCases)) {
    expectClose(results[label], { data, dims }, { label, relative: 1e-6 });
  }
});

test("dropout does nothing", async () => {
  const model = nn.sequential(
    [3],
    [nn.repeatVector({ n: 1 }), nn.dropout({ rate: 0.9 }), nn.spatialDropout1d({ rate: 0.9 }), nn.flatten()],
  );
  expectClose((await runInOrt(model, { input: valueFeeds.x })).output, valueFeeds.x);
});

test.each(SAVED_MODELS)("%s, from TensorFlow.js", async (name) => {
  const { model, inputs, outputs } = await savedModel(name);
  const predicted = await runInOrt(model, inputs);
  await expectAllClose((output) => predicted[output], outputs);
});
