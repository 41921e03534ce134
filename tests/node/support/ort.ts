import * as ort from "onnxruntime-web";

import { named, type Tensors, type TestTensor } from "./tensors.js";

ort.env.wasm.numThreads = 1;
ort.env.logLevel = "error";

/** Runs a model once in onnxruntime-web. Feeds that the model does not take, such as labels, are left out. */
export async function runInOrt(
  model: Uint8Array,
  feeds: Tensors,
  options: { session?: ort.InferenceSession.SessionOptions; run?: ort.InferenceSession.RunOptions } = {},
): Promise<Tensors> {
  const session = await ort.InferenceSession.create(model, { logSeverityLevel: 3, ...options.session });
  try {
    const inputs = session.inputNames.map((name): [string, ort.Tensor] => {
      const { type, data, dims } = named(feeds, name);
      return [name, new ort.Tensor(type, data, dims)];
    });
    const outputs = Object.entries(await session.run(Object.fromEntries(inputs), options.run));
    return Object.fromEntries(
      outputs.map(([name, { type, data, dims }]) => [name, { type, data, dims } as TestTensor]),
    );
  } finally {
    await session.release();
  }
}
