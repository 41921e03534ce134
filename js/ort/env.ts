import { preferOptions } from "../runtime/index.js";

/** The WebAssembly settings of onnxruntime-web. Only `numThreads` has an effect: `configure` has the others. */
export interface WebAssemblyFlags {
  /** The number of threads, if it is set before the first session is created. 0 is the default. */
  numThreads?: number;
  /** Ignored: SIMD is always used. */
  simd?: boolean;
  /** Ignored. */
  trace?: boolean;
  /** Ignored. */
  initTimeout?: number;
  /** Ignored: `configure`'s `assetsUrl` says where ontrain's files are. */
  wasmPaths?: string | Record<string, string | URL | undefined>;
  /** Ignored. */
  wasmBinary?: ArrayBufferLike | Uint8Array;
  /** Ignored: on a page, the core runs in a worker by default. */
  proxy?: boolean;
}

/** The settings of onnxruntime-web. */
export interface Env {
  /** Ignored: nothing is logged. */
  logLevel?: "verbose" | "info" | "warning" | "error" | "fatal";
  /** Ignored. */
  debug?: boolean;
  /** Ignored. */
  trace?: boolean;
  /** The release whose API this is. */
  readonly versions: { readonly common: string; readonly web?: string };
  /** The WebAssembly settings. */
  readonly wasm: WebAssemblyFlags;
  /** Ignored. */
  readonly webgl: Record<string, unknown>;
  /** Ignored. */
  readonly webgpu: Record<string, unknown>;
  /** Any other setting is ignored. */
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
