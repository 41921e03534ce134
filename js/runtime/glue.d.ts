// `#glue` is what Emscripten generates for one binary: see wasm/scripts/bundle.mjs.
import type { RuntimeModule } from "./module.js";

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
