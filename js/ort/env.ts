import { preferOptions } from "../runtime/index.js";

/** The WebAssembly settings of onnxruntime-web. Only `numThreads` has an effect: `configure` has the others. */
export interface WebAssemblyFlags {
  /** The number of threads, if it is set before the first session is created. 0 is the default. */
  numThreads?: number;
  simd?: boolean;
  trace?: boolean;
  initTimeout?: number;
  wasmPaths?: string | Record<string, string | URL | undefined>;
  wasmBinary?: ArrayBufferLike | Uint8Array;
  proxy?: boolean;
}

/** The settings of onnxruntime-web. */
export interface Env {
  logLevel?: "verbose" | "info" | "warning" | "error" | "fatal";
  debug?: boolean;
  trace?: boolean;
  /** The release whose API this is. */
  readonly versions: { readonly common: string; readonly web?: string };
  readonly wasm: WebAssemblyFlags;
  readonly webgl: Record<string, unknown>;
  readonly webgpu: Record<string, unknown>;
  [name: string]: unknown;
}

/** Takes every setting that onnxruntime-web did. Only `wasm.numThreads` has an effect. */
export const env: Env = {
  logLevel: "warning",
  versions: { common: "1.19.2", web: "1.19.2" },
  wasm: {},
  webgl: {},
  webgpu: {},
};

const MAX_THREADS = 64;

export function applyEnv(): void {
  const threads = env.wasm.numThreads ?? 0;
  if (Number.isInteger(threads) && threads > 0) preferOptions({ threads: Math.min(threads, MAX_THREADS) });
}
