import { cpSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { build, createLogger, createServer, type Logger } from "vite";
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import webpack from "webpack";
import { ISOLATION_HEADERS, serve } from "../browser/support/server.js";
import { engines, freePort, type Tab } from "./support/engines.js";
import { expectPageToResume } from "./support/visits.js";

const project = inject("project");
let tab: Tab;
beforeAll(async () => {
  tab = await engines.chromium();
});
afterAll(() => tab.close());

/** The page works with the library's worker, and inside a worker of its own. */
async function expectToWork(url: string, threads: number): Promise<void> {
  await expectPageToResume(tab, url, { worker: true, threads });
  await expectPageToResume(tab, `${url}?own-worker`, { worker: false, threads });
  await tab.goto("about:blank");
}

async function expectBuildToWork(folder: string): Promise<void> {
  for (const isolated of [true, false]) {
    const server = await serve(folder, { headers: isolated ? ISOLATION_HEADERS : {} });
    onTestFinished(() => server.close());
    await expectToWork(`${server.url}/`, isolated ? 2 : 1);
  }
}

test.each([true, false])("Vite's dev server, isolated: %s", async (isolated) => {
  const warnings: string[] = [];
  const vite = await createServer({
    root: project,
    configFile: false,
    customLogger: recording(warnings),
    // On a port used before, the browser would keep the earlier headers with its cached page.
    server: { host: "127.0.0.1", port: await freePort(), headers: isolated ? ISOLATION_HEADERS : {} },
  });
  onTestFinished(() => vite.close());
  await vite.listen();
  await expectToWork(vite.resolvedUrls?.local[0] ?? "", isolated ? 2 : 1);
  expect(warnings).toEqual([]);
});

test("Vite's build", async () => {
  const warnings: string[] = [];
  await build({ root: project, configFile: false, customLogger: recording(warnings) });
  expect(warnings).toEqual([]);
  await expectBuildToWork(join(project, "dist"));
});

test("webpack", async () => {
  const path = join(project, "webpack");
  // Its hints are about the size of any WebAssembly file.
  const compiler = webpack({
    context: project,
    mode: "production",
    entry: "./main.js",
    output: { path },
    performance: false,
  });
  const stats = await promisify(compiler.run.bind(compiler))();
  expect(stats?.toString("errors-warnings")).toBe("webpack compiled successfully");
  for (const file of ["index.html", "public/mlp.onnx"]) cpSync(join(project, file), join(path, basename(file)));
  await expectBuildToWork(path);
});

function recording(warnings: string[]): Logger {
  const record = (message: string) => void warnings.push(message);
  return { ...createLogger("silent"), warn: record, warnOnce: record, error: record };
}
