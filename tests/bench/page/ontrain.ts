import { configure, type Feeds, runtimeInfo, type SessionOptions, tensor, TrainingSession } from "ontrain";
import { type Batch, makeBatch, LONGER_TOKENS, NEW_TOKENS, workloadOf } from "../workloads.js";
import { checksumOf, type Create, type Setup, stepping } from "./contestant.js";

function hideRelaxedSimd(): void {
  const validate = WebAssembly.validate;
  const relaxedMultiplyAdd = [0xfd, 0x85, 0x02].join();
  WebAssembly.validate = (bytes) => !(bytes as Uint8Array).join().includes(relaxedMultiplyAdd) && validate(bytes);
}

const VARIANTS: Record<NonNullable<Setup["variant"]>, Partial<SessionOptions>> = {
  groups: {
    optimizer: {
      type: "adamw",
      groups: [
        { match: "biasesAndNorms", weightDecay: 0 },
        { match: [/[02468]/], rateScale: 0.5 },
      ],
    },
  },
  search: { loss: "inBatchNegatives", embedding: {} },
  sgd: { optimizer: { type: "sgd" } },
};

/** A new session must take up the saved run of this one, with its weights. It releases `session`. */
async function saveAndResume(session: TrainingSession, options: SessionOptions): Promise<void> {
  const tokens = tensor(new Int32Array(8).fill(1), [1, 8]);
  const [data, checkpoint] = [{ input_ids: tokens, labels: tokens }, "indexeddb://bench"];
  await session.fit(data, { checkpoint });
  const saved = await session.toBuffer();
  await session.release();
  await using resumed = await TrainingSession.create(options);
  let restored: Float32Array | undefined;
  await resumed.fit(data, { checkpoint, epochs: 2, onResume: async () => (restored = await resumed.toBuffer()) });
  if (!restored?.every((weight, index) => weight === saved[index])) throw new Error("the run did not resume");
}

export const create: Create = async ({ workload, threads, simd128, fit, variant, changes, webgpu }, batches) => {
  const { language, generates, heapBytes: maxMemoryBytes } = workloadOf(workload);
  if (simd128) hideRelaxedSimd();
  configure({ threads, maxMemoryBytes });
  const idle = await runtimeInfo();
  if (!webgpu && (idle.threads !== threads || idle.simd !== (simd128 ? "simd128" : "relaxed"))) {
    throw new Error(`got ${idle.simd} on ${idle.threads} threads. ${idle.fallbackReason ?? ""}`);
  }
  const url = `/models/${workload}/${changes?.vocabulary ? "small" : "model"}.onnx`;
  const options: SessionOptions = {
    ...(webgpu ? { model: await fetch(url), backend: "webgpu" } : { model: url }),
    ...(language ? { loss: "causalLm", lora: { targets: ["q_proj", "v_proj"], rank: 8 } } : { loss: "crossEntropy" }),
    ...(workload === "table" && { optimizer: { type: "adamw", sparse: true } }),
    ...(variant && VARIANTS[variant]),
  };
  const session = await TrainingSession.create(
    generates ? { ...options, lora: undefined, trainable: "none" } : options,
  );
  if (generates) {
    const generate = ({ input }: Batch) => session.generate([...input], { maxNewTokens: NEW_TOKENS }).then(checksumOf);
    return { run: stepping(batches, generate) };
  }

  function feedsOf({ dims, input, labels }: Batch): Feeds {
    if (variant === "search") {
      const half = (index: number) =>
        tensor(input.slice((index * input.length) / 2, ((index + 1) * input.length) / 2), dims.with(0, dims[0]! / 2));
      return { "anchor.input_ids": half(0), "positive.input_ids": half(1) };
    }
    const values = tensor(input, dims);
    if (input instanceof Float32Array) return { input: values, labels: tensor(labels) };
    return { input_ids: values, labels: language ? values : tensor(labels) };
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
      const shapes = Object.entries(feeds[0]!).map(([name, { dims }]) => [name, [...dims]]);
      const estimate = await session.estimateMemory(Object.fromEntries(shapes));
      if (maxMemoryBytes) await saveAndResume(session, options);
      // The heap never shrinks, so once it has grown its size is the most that was ever needed.
      const { heapBytes, usedBytes } = await runtimeInfo();
      const peakBytes = (heapBytes > idle.heapBytes ? heapBytes : usedBytes) - idle.usedBytes;
      if (workload !== "long") return { peakBytes, ...estimate };
      await using recomputing = await TrainingSession.create({ ...options, recompute: true });
      const longer = await recomputing.estimateMemory({ input_ids: [1, LONGER_TOKENS] });
      return { peakBytes, ...estimate, recomputedBytes: longer.activationBytes };
    },
  };
};
