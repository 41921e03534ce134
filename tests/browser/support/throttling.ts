import puppeteer, { type Browser } from "puppeteer-core";
import { onTestFinished } from "vitest";
import { ensureBrowser } from "../../../wasm/scripts/browsers.mjs";

/**
 * A Chromium that slows its hidden tabs, and closes when the test ends. Playwright keeps every tab visible, and both
 * drivers switch throttling off unless told otherwise.
 */
export async function launchThrottling(args: string[] = []): Promise<Browser> {
  const browser = await puppeteer.launch({
    executablePath: await ensureBrowser("chromium"),
    args: [...args, ...(process.getuid?.() === 0 ? ["--no-sandbox"] : [])],
    ignoreDefaultArgs: [
      "--disable-background-timer-throttling",
      "--disable-backgrounding-occluded-windows",
      "--disable-renderer-backgrounding",
    ],
  });
  onTestFinished(() => browser.close());
  return browser;
}
