// The package without a bundler, in every engine.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { ISOLATION_HEADERS, serve, type ServerOptions } from "../browser/support/server.js";
import { engines, type Tab } from "./support/engines.js";
import { expectPageToResume } from "./support/visits.js";

const project = inject("project");

async function serveForTest(folder: string, options: ServerOptions): Promise<string> {
  const server = await serve(folder, options);
  onTestFinished(() => server.close());
  return server.url;
}

/** Serves a page that imports the package from under the address `from`. */
function servePage(from: string, headers: Record<string, string>): Promise<string> {
  const main = readFileSync(join(project, "main.js"), "utf8").replace('"ontrain"', `"${from}/dist/web/index.js"`);
  const routes = { "/main.js": main, "/mlp.onnx": readFileSync(join(project, "public/mlp.onnx")) };
  return serveForTest(project, { headers, routes });
}

const oneThread = (reason: RegExp) => ({ threads: 1, simd: "simd128", fallbackReason: expect.stringMatching(reason) });

describe.each([
  ["chromium", { threads: 2, simd: "relaxed" }],
  ["firefox", { threads: 2 }],
  ["webkit", oneThread(/no shared memory/)],
  ["webkit with shared memory", { threads: 2 }],
] as const)("%s", (engine, whenIsolated) => {
  let tab: Tab;
  beforeAll(async () => {
    tab = await engines[engine]();
  });
  afterAll(() => tab.close());

  describe.each([true, false])("isolated: %s", (isolated) => {
    const headers = isolated ? ISOLATION_HEADERS : {};
    const runtime = { worker: true, ...(isolated ? whenIsolated : oneThread(/not cross-origin isolated/)) };

    test("from a second origin, as from a CDN", async () => {
      const folder = join(project, "node_modules/ontrain");
      const cdn = await serveForTest(folder, { headers: { "Access-Control-Allow-Origin": "*" } });
      await expectPageToResume(tab, await servePage(cdn, headers), runtime);
    });

    test("under script-src 'self' 'wasm-unsafe-eval'", async () => {
      const policy = { "Content-Security-Policy": "script-src 'self' 'wasm-unsafe-eval'" };
      await expectPageToResume(tab, await servePage("/node_modules/ontrain", { ...headers, ...policy }), runtime);
    });
  });
});
