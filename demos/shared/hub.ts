// Downloads from huggingface.co, with messages for a visitor.
import { Tokenizer } from "@huggingface/tokenizers";
import { inspect } from "ontrain";
import { type Pretrained, pretrained, type PretrainedOptions } from "ontrain/hub";
import { codeOf, Problem } from "./problem.js";
import type { Progress } from "./progress.js";

export type TokenizerFiles = [vocabulary: object, config: { chat_template?: string }];

export interface Loading {
  progress: Progress;
  signal: AbortSignal;
}

async function download<T>(what: string, { progress, signal }: Loading, get: (options: object) => Promise<T>) {
  try {
    const downloaded = await get({ onProgress: progress.downloading(what), signal });
    progress.say("Getting ready…");
    return downloaded;
  } catch (cause) {
    signal.throwIfAborted();
    // The library keeps every file that arrives whole. One that then proves useless must not stay for good.
    if (codeOf(cause) === undefined || codeOf(cause) === "INVALID_MODEL") await caches.delete("ontrain-hub");
    throw new Problem(`Could not download ${what} from huggingface.co. Check your connection, and try again.`, {
      cause,
    });
  }
}

export function loadModel(id: string, loading: Loading, dtype?: PretrainedOptions["dtype"]): Promise<Pretrained> {
  return download(id, loading, async (options) => {
    const base = await pretrained(id, { dtype, ...options });
    await inspect(base.model, { signal: loading.signal });
    return base;
  });
}

export function loadTokenizer({ file }: Pretrained, loading: Loading): Promise<[Tokenizer, TokenizerFiles]> {
  return download("the tokenizer", loading, async (options) => {
    const read = async (name: string): Promise<object> => (await file(name, options)).json() as Promise<object>;
    const files: TokenizerFiles = [await read("tokenizer.json"), await read("tokenizer_config.json")];
    return [new Tokenizer(...files), files];
  });
}
