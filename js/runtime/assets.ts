// Finds and compiles the files of dist/assets.
import { platform } from "#platform";
import { messageOf, OntrainError } from "../errors.js";
import type { Binary } from "./probe.js";

/** The addresses of a binary's files. */
export interface Assets {
  script: string;
  wasm: string;
  /** The rest of the binary, which only the WebGPU back end needs. */
  gpu: () => string;
}

// Bundlers copy a file only if they see it in exactly this form, with a literal name.
const WASM: Record<Binary, () => URL> = {
  relaxed: () => new URL("../assets/engine-relaxed.wasm", import.meta.url),
  threads: () => new URL("../assets/engine-threads.wasm", import.meta.url),
  single: () => new URL("../assets/engine-single.wasm", import.meta.url),
};
const GPU_WASM: typeof WASM = {
  relaxed: () => new URL("../assets/engine-relaxed-gpu.wasm", import.meta.url),
  threads: () => new URL("../assets/engine-threads-gpu.wasm", import.meta.url),
  single: () => new URL("../assets/engine-single-gpu.wasm", import.meta.url),
};

export const ASSETS_ADVICE =
  "Serve the files of ontrain/dist/assets from this version of the package, and name their folder in " +
  "configure({ assetsUrl }).";

export function locate(binary: Binary, folder: string | URL | undefined): Assets {
  const find = (suffix: string, bundled: () => URL): string => {
    const name = `engine-${binary}${suffix}`;
    return (folder === undefined ? platform.findAsset(bundled().href, name) : new URL(name, folder)).href;
  };
  return {
    script: find(platform.scriptSuffix, platform.scripts[binary]),
    wasm: find(".wasm", WASM[binary]),
    gpu: () => find("-gpu.wasm", GPU_WASM[binary]),
  };
}

export async function compile(url: string, signal: AbortSignal): Promise<WebAssembly.Module> {
  let module;
  try {
    module = await platform.compile(url, signal);
  } catch (cause) {
    signal.throwIfAborted();
    const problem = messageOf(cause).replace(/\.?$/, ".");
    const advice = /\bCSP\b|Content.Security.Policy/i.test(problem)
      ? "Add 'wasm-unsafe-eval' to the policy's script-src."
      : ASSETS_ADVICE;
    throw new OntrainError("RUNTIME", `Could not load ${url}: ${problem} ${advice}`, { cause });
  }
  const [stamp] = WebAssembly.Module.customSections(module, "ontrain.build");
  checkBuild(url, stamp && new TextDecoder().decode(stamp));
  return module;
}

/** Files of different builds would fail to link, or worse, link and misbehave. */
export function checkBuild(url: string, build: unknown): void {
  if (build === BUILD_ID) return;
  throw new OntrainError("RUNTIME", `${url} belongs to another version of ontrain. ${ASSETS_ADVICE}`);
}
