import type { Batch } from "../workloads.js";
import { type Create, stepping } from "./contestant.js";

/** Imported by address, so that the library finds its own WebAssembly beside it. */
async function load(url: string, threads: number): Promise<any> {
  const ort = await import(url);
  ort.env.wasm.numThreads = threads;
  ort.env.logLevel = "error";
  return ort;
}

function inputsOf(ort: any, { dims, input }: Batch): Record<string, unknown> {
  if (input instanceof Float32Array) return { input: new ort.Tensor("float32", input, dims) };
  const input_ids = new ort.Tensor("int64", BigInt64Array.from(input, BigInt), dims);
  if (dims.length === 1) return { input_ids };
  return { input_ids, attention_mask: new ort.Tensor("int64", new BigInt64Array(input.length).fill(1n), dims) };
}

/** The last release that trains. */
export const createTraining: Create = async ({ workload, threads }, batches) => {
  const ort = await load("/node_modules/onnxruntime-web-training/dist/ort.training.wasm.min.mjs", threads);
  const folder = `/artifacts/${workload}`;
  const session = await ort.TrainingSession.create({
    checkpointState: `${folder}/checkpoint`,
    trainModel: `${folder}/training_model.onnx`,
    optimizerModel: `${folder}/optimizer_model.onnx`,
  });
  const feeds = batches.map((batch) => ({
    ...inputsOf(ort, batch),
    labels: new ort.Tensor("int64", BigInt64Array.from(batch.labels, BigInt)),
  }));
  return {
    run: stepping(feeds, async (batch) => {
      const outputs = await session.runTrainStep(batch);
      await session.runOptimizerStep();
      await session.lazyResetGrad();
      return outputs[session.trainingOutputNames[0]].data[0];
    }),
  };
};

/** The newest release, which only runs the forward pass. */
export const createForward: Create = async ({ workload, threads }, batches) => {
  const ort = await load("/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs", threads);
  const session = await ort.InferenceSession.create(`/models/${workload}/model.onnx`);
  const feeds = batches.map((batch) => inputsOf(ort, batch));
  return { run: stepping(feeds, (batch) => session.run(batch).then(() => undefined)) };
};
