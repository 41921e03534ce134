// All of Fashion-MNIST (Zalando SE, MIT licence) in Chromium: Adam at 0.001, batches of 64, two epochs.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, test } from "vitest";

import { openPage } from "../browser/support/index.js";
import { buildModel, elementCount, node, type NodeSpec, randomFloats, type Tensors } from "../node/support/index.js";
import { FASHION_MNIST, percent, requireFashionMnist } from "./support.js";

/** An operator, and the shape of its weight if it has one. */
type Layer = [op: string, weight?: [number, ...number[]]];

const ATTRIBUTES: Record<string, NodeSpec["attributes"]> = {
  Conv: { pads: [1, 1, 1, 1] },
  MaxPool: { kernel_shape: [2, 2], strides: [2, 2] },
  Gemm: { transB: 1 },
};

/** Weights start as PyTorch's do: uniform within one over the root of the fan-in. */
function sequential(layers: Layer[]): Uint8Array {
  const initializers: Tensors = {};
  const nodes = layers.map(([op, dims], index) => {
    if (dims) {
      const bound = elementCount(dims.slice(1)) ** -0.5;
      initializers[`${index}.weight`] = randomFloats(dims, 2 * index + 1, bound);
      initializers[`${index}.bias`] = randomFloats([dims[0]], 2 * index + 2, bound);
    }
    const weights = dims ? [`${index}.weight`, `${index}.bias`] : [];
    return node(op, [`x${index}`, ...weights], `x${index + 1}`, ATTRIBUTES[op]);
  });
  const outputs = { [`x${layers.length}`]: ["batch", 10] };
  return buildModel({ inputs: { x0: ["batch", 1, 28, 28] }, outputs, initializers, nodes });
}

const block = (inputs: number, outputs: number): Layer[] => [["Conv", [outputs, inputs, 3, 3]], ["Relu"], ["MaxPool"]];
const classifier = (inputs: number, hidden: number): Layer[] => [
  ["Flatten"],
  ["Gemm", [hidden, inputs]],
  ["Relu"],
  ["Gemm", [10, hidden]],
];

function readIdx(name: string, headerBytes: number): Uint8Array {
  return gunzipSync(readFileSync(join(FASHION_MNIST, `${name}-ubyte.gz`))).subarray(headerBytes);
}

test.for([
  { name: "mlp", layers: classifier(784, 500), target: 0.85 },
  { name: "cnn", layers: [...block(1, 32), ...block(32, 64), ...classifier(64 * 7 * 7, 128)], target: 0.885 },
])("the $name reaches a test accuracy of $target", async ({ layers, target }, { annotate }) => {
  requireFashionMnist();
  const routes: Record<string, Uint8Array> = { "/model.onnx": sequential(layers) };
  for (const split of ["train", "t10k"]) {
    routes[`/${split}-images.bin`] = readIdx(`${split}-images-idx3`, 16);
    routes[`/${split}-labels.bin`] = readIdx(`${split}-labels-idx1`, 8);
  }
  const { page } = await openPage({ routes });
  const { accuracy } = await page.evaluate(async () => {
    const load = async (split: string) => {
      const bytes = async (part: string) => new Uint8Array(await (await fetch(`/${split}-${part}.bin`)).arrayBuffer());
      const labels = await bytes("labels");
      const pixels = new Float32Array(await bytes("images")).map((value) => value / 255);
      return { x0: ontrain.tensor(pixels, [labels.length, 1, 28, 28]), labels: ontrain.tensor(labels) };
    };
    ontrain.setSeed(0);
    const session = await ontrain.TrainingSession.create({
      model: "/model.onnx",
      loss: "crossEntropy",
      optimizer: "adam",
    });
    await session.fit(await load("train"), { epochs: 2, batchSize: 64 });
    return session.evaluate(await load("t10k"), { batchSize: 250 });
  });
  await annotate(`test accuracy ${percent(accuracy)}`);
  expect(accuracy).toBeGreaterThanOrEqual(target);
});
