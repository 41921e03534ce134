// Quantized exports of a tuned MiniLM, in onnxruntime-web and before ONNX's checker.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as ort from "onnxruntime-web";
import { TrainingSession } from "ontrain";
import { expect, test } from "vitest";

import { run } from "../../wasm/scripts/host.mjs";
import { temporary } from "../node/api/support.js";
import { named, type Tensors, toNumbers } from "../node/support/index.js";
import { megabytes, percent, preparedReference, pythonWithTorch } from "./support.js";

const CHECK = "import onnx, sys; onnx.checker.check_model(sys.argv[1], full_check=True)";

async function accuracyInOrt(model: Uint8Array, batches: Tensors[]): Promise<number> {
  const session = await ort.InferenceSession.create(model);
  const hits: boolean[] = [];
  for (const batch of batches) {
    const int64s = ({ data, dims }: Tensors[string]) => new ort.Tensor("int64", data as BigInt64Array, dims);
    const [input_ids, attention_mask] = [int64s(named(batch, "input_ids")), int64s(named(batch, "attention_mask"))];
    const token_type_ids = new ort.Tensor("int64", new BigInt64Array(input_ids.size), input_ids.dims);
    const { data, dims } = named(await session.run({ input_ids, attention_mask, token_type_ids }), "logits");
    toNumbers(named(batch, "labels")).forEach((label, row) => {
      const scores = (data as Float32Array).subarray(row * dims[1]!, (row + 1) * dims[1]!);
      hits.push(scores.indexOf(Math.max(...scores)) === label);
    });
  }
  await session.release();
  return hits.filter(Boolean).length / hits.length;
}

test("the 8-bit MiniLM classifier is within 2 points of the float one", async ({ annotate }) => {
  const { folder, info, batches } = await preparedReference<{ classes: number; heldOutBatches: number }>("minilm");
  await using session = await TrainingSession.create({
    model: join(folder, "model.onnx"),
    head: { classes: info.classes },
    loss: "crossEntropy",
    optimizer: { type: "adamw", learningRate: 1e-4 },
    seed: 1,
  });
  await session.fit(batches("train", 40));
  const heldOut = batches("heldOut", info.heldOutBatches)();
  const { accuracy = NaN } = await session.evaluate(() => heldOut);

  const measure = async (quantize: "q8" | "q4") => {
    const { "model.onnx": file } = await session.exportModelFiles(undefined, { quantize });
    const [bytes, path] = [new Uint8Array(await file.arrayBuffer()), temporary("model.onnx")];
    writeFileSync(path, bytes);
    await run(await pythonWithTorch(), ["-c", CHECK, path]);
    const reached = await accuracyInOrt(bytes, heldOut);
    await annotate(`${quantize}: ${megabytes(file.size)}, ${percent(reached)}; in floats ${percent(accuracy)}`);
    return reached;
  };
  expect(accuracy).toBeGreaterThan(0.5);
  expect(Math.abs((await measure("q8")) - accuracy)).toBeLessThanOrEqual(0.02);
  expect(await measure("q4")).toBeGreaterThan(0.5);
});
