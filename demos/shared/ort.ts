// Runs an exported model in onnxruntime-web, as an application would. It is loaded only when it is needed.
import type { Tensor as OrtTensor } from "onnxruntime-web";
import wasm from "onnxruntime-web/ort-wasm-simd-threaded.wasm?url";
import type { Feeds, Tensor } from "ontrain";

export interface ExportedModel {
  /** Gives the first output. Inputs that are left out, such as an empty past, are zeros. */
  run(feeds: Feeds): Promise<Tensor>;
  release(): Promise<void>;
}

export async function openInOrt(model: Uint8Array): Promise<ExportedModel> {
  const ort = await import("onnxruntime-web/wasm");
  ort.env.wasm.wasmPaths = { wasm };
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(model);
  const [output = ""] = session.outputNames;

  async function run(feeds: Feeds): Promise<Tensor> {
    const [rows = 1, length = 1] = Object.values(feeds)[0]?.dims ?? [];
    const inputs = session.inputMetadata
      .filter((input) => input.isTensor)
      .map(({ name, type, shape }) => {
        const given = feeds[name];
        if (given) return [name, new ort.Tensor(type, given.data as OrtTensor.DataType, given.dims)] as const;
        const dims = shape.map((dim, axis) => (typeof dim === "number" ? dim : ([rows, length][axis] ?? 0)));
        const zeros = Array.from({ length: dims.reduce((a, b) => a * b, 1) }, () => 0);
        return [name, new ort.Tensor(type, zeros, dims)] as const;
      });
    return (await session.run(Object.fromEntries(inputs), [output]))[output] as Tensor;
  }
  return { run, release: () => session.release() };
}
