import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";

import { cache, run, say } from "../../wasm/scripts/host.mjs";
import { type Route, routesOf } from "../browser/support/server.js";

const TRANSFORMERS_JS = "@huggingface/transformers@4.3.2";

/** transformers.js and its own onnxruntime-web. Only these tests and the benchmark need them, so they are kept in the cache. */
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
