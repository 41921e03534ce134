// The demo site, built and served as static files, in a real Chromium with a made-up camera.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { runTool } from "../../../wasm/scripts/packages.mjs";
import { launchChromium, SWIFTSHADER } from "./chromium.js";
import { expectToFit, PATIENCE, press, textOf } from "./driving.js";
import { ISOLATION_HEADERS, serve, type Server } from "./server.js";

export { expectToFit, press, textOf };

const site = mkdtempSync(join(tmpdir(), "ontrain-demos-"));
let browser: Browser;
let server: Server;

beforeAll(async () => {
  await runTool("vite", ["build", "demos", "--outDir", site, "--logLevel", "error"]);
  server = await serve(site, { headers: ISOLATION_HEADERS });
  browser = await launchChromium([
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
    ...SWIFTSHADER,
  ]);
}, 300_000);

afterAll(async () => {
  await browser.close();
  await server.close();
  rmSync(site, { recursive: true });
});

/** `hub` names a local folder for each model of huggingface.co. The page may reach nothing else. */
export async function openDemo(name: string, hub: Record<string, string> = {}): Promise<Page> {
  const context = await browser.newContext({ viewport: { width: 1180, height: 760 } });
  const servers = [server];
  const strays: string[] = [];
  await context.route(
    (url) => !servers.some((local) => url.origin === local.url),
    (route) => (strays.push(route.request().url()), route.abort()),
  );
  for (const [model, folder] of Object.entries(hub)) {
    const headers = { "Access-Control-Allow-Origin": "*" };
    const files = await serve(folder, { headers });
    servers.push(files);
    const prefix = `https://huggingface.co/${model}/resolve/main`;
    await context.route(`${prefix}/**`, (route) =>
      route.fulfill({
        status: 302,
        headers: { ...headers, Location: route.request().url().replace(prefix, files.url) },
      }),
    );
  }
  const page = await context.newPage();
  const crashes: Error[] = [];
  page.on("pageerror", (error) => crashes.push(error));
  onTestFinished(async () => {
    await context.close();
    await Promise.all(servers.slice(1).map((files) => files.close()));
    expect({ strays, crashes }).toEqual({ strays: [], crashes: [] });
  });
  await page.goto(`${server.url}/${name}`);
  return page;
}

/** Trains a little, stops, reloads, and resumes to the end. */
export async function trainAcrossReload(page: Page): Promise<void> {
  await press(page, "Train");
  await textOf(page, "#progress", /^Step \d+ of \d+ .* left$/);
  await press(page, "Stop");
  await textOf(page, "#status", /The run is saved/);
  await page.reload();
  await press(page, "Resume");
  await textOf(page, "#status", /resumed at step [1-9]/);
  await textOf(page, "#status", /^Done/);
}

export async function download(page: Page, fileName: string): Promise<Uint8Array> {
  const [file] = await Promise.all([
    page.waitForEvent("download", { timeout: PATIENCE }),
    press(page, `Download ${fileName}`),
  ]);
  return readFileSync(await file.path());
}
