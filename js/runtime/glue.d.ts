// `#glue` is what Emscripten generates for one binary: see wasm/scripts/bundle.mjs.
import type { ThreadWorker } from "./platform.js";

/** What wasm/bindings/runtime.cpp and Emscripten's glue export for the runtime. */
export interface RuntimeModule {
  setThreadCount(threads: number): void;
  threadCount(): number;
  setMemoryLimit(bytes: number): void;
  heapBytes(): number;
  usedBytes(): number;
  /** Absent from the binary without shared memory. */
  PThread: {
    unusedWorkers: ThreadWorker[];
    /** The workers that run a thread. */
    pthreads: Record<number, ThreadWorker>;
    loadWasmModuleToWorker(worker: ThreadWorker): Promise<unknown>;
    terminateAllThreads(): void;
  };
}

export default function createModule(options: {
  wasmMemory: WebAssembly.Memory;
  instantiateWasm(
    imports: WebAssembly.Imports,
    receive: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
  ): void;
}): Promise<RuntimeModule>;

declare global {
  /** The same in every file of one build. */
  const BUILD_ID: string;
}
