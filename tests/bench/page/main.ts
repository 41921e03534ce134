// Each contestant has a page of its own, which the runner drives through `bench`.
import { makeBatch, workloadOf } from "../workloads.js";
import type { Contestant, Create, Setup } from "./contestant.js";

const LIBRARIES: Record<Setup["library"], () => Promise<Create>> = {
  peak: async () => (await import("./peak.js")).create,
  ontrain: async () => (await import("./ontrain.js")).create,
  "ort-training": async () => (await import("./ort.js")).createTraining,
  "ort-forward": async () => (await import("./ort.js")).createForward,
  "jax-js": async () => (await import("./peers.js")).createJax,
  tfjs: async () => (await import("./peers.js")).createTfjs,
  "transformers-js": async () => (await import("./transformers.js")).create,
};

let contestant: Contestant;

export const bench = {
  async create(setup: Setup): Promise<void> {
    // Enough batches that a small model does not learn them by heart, which would leave it no gradient.
    const length = workloadOf(setup.workload).small && !setup.scale ? 128 : 4;
    const batches = Array.from({ length }, (_, seed) => makeBatch(setup.workload, seed, setup.scale, setup.changes));
    contestant = await (await LIBRARIES[setup.library]())(setup, batches);
  },
  async time(steps: number): Promise<{ milliseconds: number; loss?: number }> {
    const start = performance.now();
    const loss = await contestant.run(steps);
    return { milliseconds: (performance.now() - start) / steps, loss };
  },
  memory: async () => contestant.memory?.(),
  profile: async () => contestant.profile?.(),
};

export type Bench = typeof bench;
Object.assign(globalThis, { bench });
