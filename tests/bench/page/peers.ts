// jax-js and TensorFlow.js, on the networks of demos/benchmark with the weights that PyTorch exported.
import { DATA } from "../../../demos/benchmark/batches.js";
import type { Network, Weight } from "../../../demos/benchmark/networks.js";
import type { WorkloadName } from "../workloads.js";
import { type Create, fetchBytes, stepping } from "./contestant.js";

async function load(workload: WorkloadName): Promise<[Network, Map<string, Weight>]> {
  if (!(workload in DATA)) throw new Error("it has no gradient for a lookup");
  const trainable: string[] = await (await fetch(`/models/${workload}/trainable.json`)).json();
  const { buffer } = await fetchBytes(`/models/${workload}/weights.safetensors`);
  const start = 8 + new DataView(buffer).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(8, start)));
  const weights = Object.entries<any>(header).map(([name, { shape, data_offsets: span }]) => {
    const values = new Float32Array(buffer, start + span[0], (span[1] - span[0]) / 4);
    return [name, { shape, values, trainable: trainable.includes(name) }] as const;
  });
  return [workload as Network, new Map(weights)];
}

export const createJax: Create = async ({ workload, threads, webgpu }, batches) => {
  // It has no setting for this, and starts a thread for each core.
  Object.defineProperty(navigator, "hardwareConcurrency", { value: threads });
  const { prepare } = await import("../../../demos/benchmark/jax.js");
  return { run: stepping(batches, await prepare(...(await load(workload)), webgpu ? "webgpu" : "wasm")) };
};

export const createTfjs: Create = async ({ workload, threads, webgpu }, batches) => {
  const { setThreadsCount, setWasmPaths } = await import("@tensorflow/tfjs-backend-wasm");
  setWasmPaths("/node_modules/@tensorflow/tfjs-backend-wasm/dist/");
  setThreadsCount(threads);
  const { prepare } = await import("../../../demos/benchmark/tfjs.js");
  return { run: stepping(batches, await prepare(...(await load(workload)), webgpu ? "webgpu" : "wasm")) };
};
