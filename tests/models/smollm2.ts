// HuggingFaceTB/SmolLM2-135M-Instruct (Apache-2.0), for the tests of LoRA.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";

import { routesOf } from "../browser/support/server.js";
import { preparedModel } from "./support.js";

export const SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct";

export async function smollm2() {
  const folder = await preparedModel("smollm2");
  const json = (name: string) => JSON.parse(readFileSync(join(folder, name), "utf8")) as object;
  const tokenizer = new Tokenizer(json("tokenizer.json"), json("tokenizer_config.json"));
  return { folder, tokenizer, routes: routesOf("/models/smollm2", folder) };
}
