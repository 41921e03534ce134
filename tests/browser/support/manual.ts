// The manual's examples, as modules that a page can import.
import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { entries } from "../../../wasm/scripts/entries.mjs";

export const MODULES: Record<string, string> = {
  ...Object.fromEntries(entries.map(({ specifier, name }) => [specifier, `/dist/web/${name}.js`])),
  "onnxruntime-web": "/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs",
  "@huggingface/tokenizers": "/node_modules/@huggingface/tokenizers/dist/tokenizers.mjs",
  "@huggingface/transformers": "/transformers/transformers.min.js",
};

export const examplesIn = (file: string): string[] =>
  Array.from(readFileSync(file, "utf8").matchAll(/^```js\n(.*?)^```/gms), ([, code]) => code!);

export const asModule = (code: string): string =>
  code.replaceAll(/from "([^"]+)"/g, (_, module: string) => `from "${MODULES[module]}"`);

/** Runs an example that prints one thing, and gives that. */
export async function printedBy(code: string, page: Page): Promise<unknown> {
  const body = asModule(code).replace("console.log", "export default ");
  await page.route("**/example.js", (route) => route.fulfill({ body, contentType: "text/javascript" }));
  return page.evaluate('import("/example.js").then((example) => example.default)');
}
