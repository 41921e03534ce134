// HuggingFaceTB/SmolLM2-135M-Instruct (Apache-2.0), for the tests of LoRA.
import { createReadStream, existsSync, mkdirSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";

import { cache, run, say } from "../../wasm/scripts/host.mjs";
import type { Route } from "../browser/support/server.js";
import { preparedModel } from "./support.js";

export const SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct";
const TRANSFORMERS_JS = "@huggingface/transformers@4.3.2";

/** Serves all the files below a folder under `path`. */
export function routesOf(path: string, folder: string): Record<string, Route> {
  const routes = readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name): [string, Route] => {
    const file = join(folder, name);
    return [
      `${path}/${name}`,
      (_, response) => createReadStream(file).pipe(response.writeHead(200, { "Content-Length": statSync(file).size })),
    ];
  });
  return Object.fromEntries(routes);
}

export async function smollm2() {
  const folder = await preparedModel("smollm2");
  const json = (name: string) => JSON.parse(readFileSync(join(folder, name), "utf8")) as object;
  const tokenizer = new Tokenizer(json("tokenizer.json"), json("tokenizer_config.json"));
  return { folder, tokenizer, routes: routesOf("/models/smollm2", folder) };
}

/** transformers.js and its own onnxruntime-web. Only these tests need them, so they are kept in the cache. */
export async function transformersJsRoutes(): Promise<Record<string, Route>> {
  const folder = join(cache, "models", TRANSFORMERS_JS.replace(/\W/g, "-"));
  const packages = join(folder, "node_modules");
  if (!existsSync(join(packages, ".package-lock.json"))) {
    say(`installing ${TRANSFORMERS_JS}`);
    mkdirSync(folder, { recursive: true });
    await run("npm", ["install", "--prefix", folder, "--ignore-scripts", "--omit=optional", TRANSFORMERS_JS], {
      quiet: true,
    });
  }
  return {
    ...routesOf("/transformers", join(packages, "@huggingface/transformers/dist")),
    ...routesOf("/transformers-ort", join(packages, "onnxruntime-web/dist")),
  };
}
