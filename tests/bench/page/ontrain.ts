import { configure, type Feeds, runtimeInfo, tensor, TrainingSession } from "ontrain";
import { type Batch, makeBatch } from "../workloads.js";
import { type Create, stepping } from "./contestant.js";

function hideRelaxedSimd(): void {
  const validate = WebAssembly.validate;
  const relaxedMultiplyAdd = [0xfd, 0x85, 0x02].join();
  WebAssembly.validate = (bytes) => !(bytes as Uint8Array).join().includes(relaxedMultiplyAdd) && validate(bytes);
}

export const create: Create = async ({ workload, threads, simd128, fit, webgpu }, batches) => {
  if (simd128) hideRelaxedSimd();
  configure({ threads });
  const idle = await runtimeInfo();
  if (!webgpu && (idle.threads !== threads || idle.simd !== (simd128 ? "simd128" : "relaxed"))) {
    throw new Error(`got ${idle.simd} on ${idle.threads} threads. ${idle.fallbackReason ?? ""}`);
  }
  const url = `/models/${workload}/model.onnx`;
  const common = webgpu ? { model: await fetch(url), backend: "webgpu" as const } : { model: url };
  const session = await TrainingSession.create(
    workload === "lora"
      ? { ...common, loss: "causalLm", lora: { targets: ["q_proj", "v_proj"], rank: 8 } }
      : { ...common, loss: "crossEntropy" },
  );

  function feedsOf({ dims, input, labels }: Batch): Feeds {
    const values = tensor(input, dims);
    if (input instanceof Float32Array) return { input: values, labels: tensor(labels) };
    return { input_ids: values, labels: workload === "lora" ? values : tensor(labels) };
  }
  const feeds = batches.map(feedsOf);

  const data = new Map<number, Feeds>();
  async function runFit(count: number): Promise<undefined> {
    if (!data.has(count)) data.set(count, feedsOf(makeBatch(workload, 0, count)));
    await session.fit(data.get(count)!, { batchSize: batches[0]!.dims[0] });
  }

  return {
    run: fit ? runFit : stepping(feeds, async (batch) => (await session.step(batch)).loss),
    profile: () => session.profile(feeds[0]!),
    async memory() {
      // The heap never shrinks, so once it has grown its size is the most that was ever needed.
      const { heapBytes, usedBytes } = await runtimeInfo();
      const peakBytes = (heapBytes > idle.heapBytes ? heapBytes : usedBytes) - idle.usedBytes;
      const shapes = Object.entries(feeds[0]!).map(([name, { dims }]) => [name, [...dims]]);
      return { peakBytes, ...(await session.estimateMemory(Object.fromEntries(shapes))) };
    },
  };
};
