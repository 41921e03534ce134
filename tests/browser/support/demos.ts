// The demo site, built and served as static files, in a real Chromium with a made-up camera.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Browser, BrowserContext, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { runTool } from "../../../wasm/scripts/packages.mjs";
import { type Repositories, standInHub } from "../../node/hub/stand-in.js";
import { launchChromium, SWIFTSHADER } from "./chromium.js";
import { expectToFit, PATIENCE, press, textOf } from "./driving.js";
import { openPage } from "./index.js";
import { asModule } from "./manual.js";
import { ISOLATION_HEADERS, serve, type Server } from "./server.js";

export { expectToFit, press, textOf };

export const MARKUP = "<img src=x onerror=alert(1)>";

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

/** Sends huggingface.co to a stand-in. Gives the addresses of all other hosts that are asked, which get no answer. */
async function useHub(context: BrowserContext, repositories: Repositories): Promise<string[]> {
  const [{ host }, strays] = [await standInHub(repositories), [] as string[]];
  await context.route(
    ({ protocol, hostname }) => protocol !== "blob:" && hostname !== "127.0.0.1",
    (route) => {
      const { origin, pathname, href } = new URL(route.request().url());
      if (origin !== "https://huggingface.co") return (strays.push(href), route.abort());
      return route.fulfill({ status: 302, headers: { "Access-Control-Allow-Origin": "*", Location: host + pathname } });
    },
  );
  return strays;
}

/** In a browser with empty storage, that says yes to every question. */
export async function openDemo(name: string, hub: Repositories = {}): Promise<Page> {
  const context = await browser.newContext({ viewport: { width: 1180, height: 760 } });
  const [strays, crashes] = [await useHub(context, hub), [] as Error[]];
  context.on("weberror", (crash) => crashes.push(crash.error()));
  context.on("dialog", (dialog) => void dialog.accept().catch(() => undefined));
  onTestFinished(async () => {
    await context.close();
    expect({ strays, crashes }).toEqual({ strays: [], crashes: [] });
  });
  const page = await context.newPage();
  await page.goto(`${server.url}/${name}`);
  return page;
}

export async function secondTab(page: Page): Promise<Page> {
  const tab = await page.context().newPage();
  await tab.goto(page.url());
  return tab;
}

export function upload(page: Page, selector: string, name: string, contents: Uint8Array | string): Promise<void> {
  return page.setInputFiles(selector, { name, mimeType: "application/octet-stream", buffer: Buffer.from(contents) });
}

export async function train(page: Page, button = "Train"): Promise<void> {
  await press(page, button);
  await textOf(page, "#training .status", /^Done/);
}

/** Trains a little, stops, reloads, and resumes to the end. */
export async function trainAcrossReload(page: Page): Promise<void> {
  await press(page, "Train");
  await textOf(page, "#training .detail", /^Step \d+ of \d+ .* left$/);
  await press(page, "Stop");
  await textOf(page, "#training .status", /can be resumed/);
  await page.reload();
  await press(page, "Resume");
  await textOf(page, "#training .status", /resumed at step [1-9]/);
  await textOf(page, "#training .status", /^Done/);
}

/** Each file that the page offers, by its path beside the code that comes with it: "/usage-0.js" and so on. */
export async function downloadAll(page: Page): Promise<Record<string, string | Uint8Array>> {
  const files: Record<string, string | Uint8Array> = {};
  await textOf(page, "#downloads", /Download/);
  for (const button of await page.locator("#downloads button").all()) {
    const [file] = await Promise.all([page.waitForEvent("download", { timeout: PATIENCE }), button.press("Enter")]);
    files[`/${file.suggestedFilename()}`] = readFileSync(await file.path());
  }
  const codes = await page.locator("#downloads pre").allTextContents();
  return { ...files, ...Object.fromEntries(codes.map((code, index) => [`/usage-${index}.js`, asModule(code)])) };
}

/** Downloads the page's file, and evaluates `call` on the code that comes with it, `usage`, in another site. */
export async function useDownload(page: Page, call: string, hub: Repositories = {}, routes = {}): Promise<unknown> {
  const { page: site } = await openPage({ routes: { ...(await downloadAll(page)), ...routes } });
  await useHub(site.context(), hub);
  return site.evaluate(`import("/usage-0.js").then(async (usage) => ${call})`);
}
