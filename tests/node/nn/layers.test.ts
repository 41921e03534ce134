// Each layer against TensorFlow.js or Keras: as it is defined here, and as it is read from TensorFlow.js's own file.
import * as nn from "ontrain/nn";
import { expect, test } from "vitest";
import { expectAllClose, expectClose } from "../support/index.js";
import { bytesOf, layerCases, open, predict, withWeights } from "./support.js";

test.each(layerCases.map((each) => [each.title, each] as const))("%s", async (_, each) => {
  const { define, inputs, weights, gradients, output, direction } = each;
  expect(define().shape).toEqual([null, ...output.dims.slice(1)]);
  const model = withWeights(nn.model({ output: define() }), weights);

  const session = await open(model);
  expectClose((await session.predict(inputs)).output, output, { label: "output" });
  const trained = session.description.tensors.filter(({ trainable }) => trainable).map(({ name }) => name);
  expect(new Set(trained)).toEqual(new Set(Object.keys(gradients).filter((name) => name in weights)));
  await session.forward(inputs);
  const ofInputs = await session.backward(
    { output: direction },
    { inputs: Object.keys(inputs).filter((name) => name in gradients) },
  );
  // The gradient of a key's bias is zero but for rounding.
  await expectAllClose((name) => ofInputs[name] ?? session.getGradient(name), gradients, { ofLargest: 1e-6 });
});

test("the layers over positions compute the same where their number varies", async () => {
  for (const { title, define, inputs, weights, output } of layerCases.filter((each) => each.positional)) {
    const model = withWeights(nn.model({ output: define(true) }), weights);
    expectClose(await predict(model, inputs), output, { label: title });
  }
});

test("fromTfjs reads every layer as TensorFlow.js saves it", async () => {
  for (const { title, topology, inputs, weights, output } of layerCases.filter((each) => each.topology)) {
    const listed = Object.entries(weights).map(([name, { dims }]) => ({ name, shape: dims, dtype: "float32" }));
    const json = JSON.stringify({
      modelTopology: topology,
      weightsManifest: [{ paths: ["weights.bin"], weights: listed }],
    });
    const model = await nn.fromTfjs(new Blob([json]), { weights: new Blob(Object.values(weights).map(bytesOf)) });
    expectClose(await predict(model, inputs.x1 ? inputs : { input: inputs.x0! }), output, { label: title });
  }
});
