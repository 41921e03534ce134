// Folders in the layout of huggingface.co, for a server that stands in for it.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect } from "vitest";

import { cache } from "../../wasm/scripts/host.mjs";
import { preparedModel } from "./support.js";

export const MINILM = "Xenova/all-MiniLM-L6-v2";
export const RESNET = "Xenova/resnet-18";
export const WHISPER = "Xenova/whisper-tiny";

async function folderOf(model: string, files: string[], get: (file: string) => Promise<Uint8Array>): Promise<string> {
  const folder = join(cache, "models/hub", model);
  for (const file of files.filter((name) => !existsSync(join(folder, name)))) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), await get(file));
  }
  return folder;
}

export const minilmFolder = () =>
  folderOf(MINILM, ["config.json", "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"], async (file) => {
    const response = await fetch(`https://huggingface.co/${MINILM}/resolve/main/${file}`);
    expect(response.status).toBe(200);
    return new Uint8Array(await response.arrayBuffer());
  });

/** It holds our own export of microsoft/resnet-18 by Optimum, which leaves all the input's axes free. */
export const resnetFolder = () =>
  folderOf(RESNET, ["config.json", "onnx/model.onnx"], async (file) =>
    readFileSync(join(await preparedModel("backbone"), basename(file))),
  );

/** It holds our own export by Optimum. */
export const whisperFolder = () =>
  folderOf(
    WHISPER,
    [
      ...["config", "generation_config", "preprocessor_config", "tokenizer", "tokenizer_config"].map(
        (name) => `${name}.json`,
      ),
      ...["encoder_model", "decoder_model_merged"].map((name) => `onnx/${name}.onnx`),
    ],
    async (file) => readFileSync(join(await preparedModel("whisper"), basename(file))),
  );
