// A page with the real transformers.js, where a stand-in has the place of huggingface.co.
import type { TransformersEnv } from "ontrain/hub";

import { openPage } from "../browser/support/index.js";
import { MODULES } from "../browser/support/manual.js";
import { filesIn, standInHub } from "../node/hub/stand-in.js";
import { MINILM, minilmFolder, RESNET, resnetFolder, WHISPER, whisperFolder } from "./hub-folders.js";
import { SOURCE } from "./smollm2.js";
import { transformersJsRoutes } from "./transformers-js.js";
import { preparedModel } from "./support.js";

declare global {
  const hub: typeof import("ontrain/hub");
  const datasets: typeof import("ontrain/data");
  /** As much of it as is used here. */
  const transformersJs: {
    env: TransformersEnv;
    AutoTokenizer: { from_pretrained(name: string): Promise<import("ontrain/data").Tokenizer> };
    AutoProcessor: {
      from_pretrained(
        name: string,
      ): Promise<(audio: Float32Array) => Promise<{ input_features: { data: Float32Array; dims: number[] } }>>;
    };
    pipeline<Result>(
      this: void,
      task: string,
      name: string,
      options?: object,
    ): Promise<((...inputs: unknown[]) => Promise<Result>) & { dispose(): Promise<void> }>;
  };
}

const FOLDERS = {
  [WHISPER]: whisperFolder,
  [MINILM]: minilmFolder,
  [RESNET]: resnetFolder,
  [SOURCE]: () => preparedModel("smollm2"),
};

export async function openTransformers(model: keyof typeof FOLDERS, routes: Record<string, string | Uint8Array> = {}) {
  const { host } = await standInHub({ [model]: filesIn(await FOLDERS[model]()) });
  const { page } = await openPage({ routes: { ...(await transformersJsRoutes()), ...routes } });
  await page.evaluate(`(async () => {
    const real = fetch;
    globalThis.fetch = (url, init) => real(String(url).replace(/^https:\\/\\/[^/]+/, "${host}"), init);
    globalThis.hub = await import("${MODULES["ontrain/hub"]}");
    globalThis.datasets = await import("${MODULES["ontrain/data"]}");
    globalThis.transformersJs = await import("${MODULES["@huggingface/transformers"]}");
    Object.assign(transformersJs.env.backends.onnx.wasm, { wasmPaths: "/transformers-ort/", numThreads: 1 });
  })()`);
  return page;
}
