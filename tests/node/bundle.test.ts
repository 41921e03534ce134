import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { makeBundles } from "../../wasm/scripts/bundle.mjs";

/** The lines of Emscripten's glue that the build patches. */
const PATCHED = [
  'global.Worker = require("worker_threads").Worker;',
  "globalThis.script = import.meta.url;",
  "globalThis.data = (await import('worker_threads')).workerData;",
  "var ptr = destructors.pop();\nvar del = destructors.pop();",
];
const EMPTY_MODULE = Buffer.from("\0asm\x01\0\0\0");

const folder = mkdtempSync(join(tmpdir(), "ontrain-bundle-"));
afterAll(() => rmSync(folder, { recursive: true }));

function bundles(lines: string[], binary = EMPTY_MODULE): Promise<Map<string, Buffer>> {
  const stem = join(folder, "engine-threads");
  writeFileSync(`${stem}.mjs`, [...lines, "export default () => {};"].join("\n"));
  writeFileSync(`${stem}.wasm`, binary);
  writeFileSync(`${stem}-gpu.wasm`, EMPTY_MODULE);
  return makeBundles({ threads: stem }, { minify: true });
}

function buildId(files: Map<string, Buffer>): string {
  const module = new WebAssembly.Module(new Uint8Array(files.get("assets/engine-threads.wasm")!));
  return new TextDecoder().decode(WebAssembly.Module.customSections(module, "ontrain.build")[0]);
}

test.each(PATCHED)("the build fails on a glue without %j", async (line) => {
  await expect(bundles(PATCHED.filter((other) => other !== line))).rejects.toThrow(/The patch .* matches nothing/);
});

test("the API, the engine scripts and the binary carry one build id", async () => {
  const files = await bundles(PATCHED);
  const id = buildId(files);
  expect(id).toMatch(/^[\da-f]{16}$/);
  const carriers = [...files].filter(([path, bytes]) => !path.endsWith(".wasm") && bytes.includes(id));
  expect(carriers.map(([path]) => path.replace(/shared-\w+/, "shared"))).toEqual([
    "web/shared.js",
    "assets/engine-threads.js",
    "node/shared.js",
    "assets/engine-threads.node.mjs",
  ]);
});

test("the build id changes with a script or a binary, and only then", async () => {
  const id = buildId(await bundles(PATCHED));
  const withEmptySection = Buffer.concat([EMPTY_MODULE, Buffer.of(0, 1, 0)]);
  expect(buildId(await bundles(PATCHED))).toBe(id);
  expect(buildId(await bundles([...PATCHED, "globalThis.changed = true;"]))).not.toBe(id);
  expect(buildId(await bundles(PATCHED, withEmptySection))).not.toBe(id);
});

test("the minified API keeps the names of classes, and what users' bundlers look for", async () => {
  const api = [...(await bundles(PATCHED))].flatMap(([path, bytes]) => (path.startsWith("web/") ? bytes : [])).join("");
  expect(api).toMatch(/\bOntrainError=class\b/);
  expect(api).toMatch(/new Worker\(\w+,\/\* @vite-ignore \*\//);
  expect(api).toContain('new URL("../assets/engine-threads.wasm",import.meta.url)');
  expect(new Set(api.match(/\bimport\(.{0,25}/g))).toEqual(new Set(["import(/* webpackIgnore: true */"]));
});
