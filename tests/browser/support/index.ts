// Pages in a real Chromium, with the built package loaded as the global `ontrain`.
import { fileURLToPath } from "node:url";
import type { Browser, Page } from "playwright-core";
import { afterAll, onTestFinished } from "vitest";
import { launchChromium } from "./chromium.js";
import { ISOLATION_HEADERS, serve, type Server, type ServerOptions } from "./server.js";

declare global {
  const ontrain: typeof import("ontrain");
}

const repository = fileURLToPath(new URL("../../..", import.meta.url));

const PAGE = '<!doctype html><link rel="icon" href="data:,"><script type="module" src="/page.js"></script>';
const SCRIPT = 'import * as ontrain from "/dist/web/index.js"; globalThis.ontrain = ontrain;';

let browser: Promise<Browser> | undefined;
afterAll(async () => (await browser)?.close());

export interface Site {
  page: Page;
  /** Serves the repository, so that "/tests/fixtures/..." can be fetched. */
  server: Server;
  /** Opens another tab, which shares storage and locks with the first. */
  newTab: () => Promise<Page>;
}

/** Opens a page with empty storage, cross-origin isolated unless told otherwise. It closes when the test ends. */
export async function openPage(options: ServerOptions & { isolated?: boolean } = {}): Promise<Site> {
  const server = await serve(repository, {
    headers: { ...(options.isolated === false ? {} : ISOLATION_HEADERS), ...options.headers },
    routes: { "/": PAGE, "/page.js": SCRIPT, ...options.routes },
  });
  const context = await (await (browser ??= launchChromium())).newContext();
  onTestFinished(async () => {
    await context.close();
    await server.close();
  });
  const newTab = async (): Promise<Page> => {
    const page = await context.newPage();
    await page.goto(server.url);
    return page;
  };
  return { page: await newTab(), server, newTab };
}
