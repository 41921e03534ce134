// Instantiates the WebAssembly module, with its memory and its threads.
import createModule, { type RuntimeModule } from "#glue";
import { enginePlatform } from "#worker";
import { messageOf, OntrainError } from "../errors.js";
import { withDeadline } from "../util/deadline.js";
import type { ThreadWorker } from "./platform.js";

const MIB = 2 ** 20;
const PAGE_BYTES = 2 ** 16;
/** As linked: see wasm/cmake/modules.cmake. */
const INITIAL_BYTES = 16 * MIB;
/** Shared memory reserves its maximum at once, and phones refuse a large one. Below these, one thread serves better. */
const SMALLER_MAXIMA = [2048 * MIB, 1024 * MIB];
/** The heap holds more than tensors: code's data, stacks and graphs. Running out there is harder to recover from. */
const RESERVED_BYTES = 6 * MIB;
const THREAD_START_SECONDS = 5;
const WATCH_MILLISECONDS = 100;

/** The largest memory, up to `wantedBytes`, that the host grants. */
export function createMemory(wantedBytes: number, shared: boolean): { memory: WebAssembly.Memory; maxBytes: number } {
  const wanted = Math.max(wantedBytes, INITIAL_BYTES);
  let refusal;
  for (const maxBytes of [wanted, ...SMALLER_MAXIMA.filter((bytes) => bytes < wanted)]) {
    try {
      const maximum = Math.floor(maxBytes / PAGE_BYTES);
      return { memory: new WebAssembly.Memory({ initial: INITIAL_BYTES / PAGE_BYTES, maximum, shared }), maxBytes };
    } catch (error) {
      refusal = error;
    }
  }
  const advice = "Close other tabs, or set a smaller `maxMemoryBytes`.";
  throw new OntrainError(
    "OUT_OF_MEMORY",
    `${shared ? "Shared memory" : "Memory"} was refused (${messageOf(refusal)}). ${advice}`,
  );
}

/** How many bytes of tensors a heap of this size may hold. */
export function tensorBudget(heapBytes: number): number {
  return heapBytes - RESERVED_BYTES;
}

/**
 * The core reads the clock now and then while it waits for a thread (see wasm/futex.cpp). That is the
 * only chance to end a wait for one that has died.
 */
function watchThreads({ env }: WebAssembly.Imports, threads: () => ThreadWorker[]): void {
  const readClock = env?.emscripten_get_now as (() => number) | undefined;
  if (!env || !readClock) return;
  let checkedAt = 0;
  env.emscripten_get_now = () => {
    const now = readClock();
    if (now - checkedAt < WATCH_MILLISECONDS) return now;
    checkedAt = now;
    if (threads().some((thread) => thread.hasDied?.())) throw new WebAssembly.RuntimeError("a thread was stopped");
    return now;
  };
}

export interface Instantiated {
  module: RuntimeModule;
  exports: WebAssembly.Exports;
}

export function instantiate(module: WebAssembly.Module, memory: WebAssembly.Memory): Promise<Instantiated> {
  let exports: WebAssembly.Exports;
  let pool: RuntimeModule["PThread"] | undefined;
  return new Promise((resolve, reject) => {
    createModule({
      wasmMemory: memory,
      // The glue has no way to hear of a failure here, and would wait for ever.
      instantiateWasm(imports, receive) {
        watchThreads(imports, () => Object.values(pool?.pthreads ?? {}));
        WebAssembly.instantiate(module, imports)
          .then((instance) => {
            exports = instance.exports;
            receive(instance, module);
          })
          .catch(reject);
      },
    }).then((created) => {
      pool = created.PThread;
      resolve({ module: created, exports });
    }, reject);
  });
}

/**
 * Brings the pool to `threads`, the caller included. Ending a thread blocks until it has run, so every worker must be
 * known to be ready first. If one is not, this rejects and the module stays usable, on one thread.
 */
export async function startThreads(module: RuntimeModule, script: string, threads: number): Promise<void> {
  const { PThread } = module;
  const startOne = (): Promise<void> =>
    new Promise((resolve, reject) => {
      const worker = enginePlatform.startThread(script, reject);
      PThread.unusedWorkers.push(worker);
      PThread.loadWasmModuleToWorker(worker).then(() => {
        worker.unref?.();
        resolve();
      }, reject);
      // The glue's handler would throw the error again, although the core can go on without threads.
      Object.assign(worker, { onerror: () => undefined });
    });
  try {
    await withDeadline(
      Promise.all(Array.from({ length: threads - 1 }, startOne)),
      THREAD_START_SECONDS,
      "Starting them",
    );
    module.setThreadCount(threads);
  } catch (error) {
    PThread.terminateAllThreads();
    throw error;
  }
}
