// The three browser engines, each behind the driver that Debian's build of it works with.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import puppeteer from "puppeteer-core";
import { vi } from "vitest";
import { ensureBrowser } from "../../../wasm/scripts/browsers.mjs";
import { launchChromium } from "../../browser/support/chromium.js";
import { serve } from "../../browser/support/server.js";

/** One tab of a browser. */
export interface Tab {
  goto(url: string): Promise<unknown>;
  evaluate(expression: string): Promise<unknown>;
  /** Ends the browser. */
  close(): Promise<void>;
}

async function chromium(): Promise<Tab> {
  const browser = await launchChromium();
  const page = await browser.newPage();
  page.on("pageerror", console.error);
  return { goto: (url) => page.goto(url), evaluate: (code) => page.evaluate(code), close: () => browser.close() };
}

async function firefox(): Promise<Tab> {
  const browser = await puppeteer.launch({ browser: "firefox", executablePath: await ensureBrowser("firefox") });
  const page = await browser.newPage();
  return { goto: (url) => page.goto(url), evaluate: (code) => page.evaluate(code), close: () => browser.close() };
}

export async function freePort(): Promise<number> {
  const server = await serve(tmpdir());
  await server.close();
  return Number(new URL(server.url).port);
}

async function stop(child: ChildProcess): Promise<void> {
  if (child.kill()) await once(child, "exit");
}

async function webkit(settings: Record<string, string> = {}): Promise<Tab> {
  const screen = spawn(await ensureBrowser("xvfb"), ["-displayfd", "1"], { stdio: ["ignore", "pipe", "ignore"] });
  const [display] = await once(screen.stdout, "data");
  const port = await freePort();
  const home = mkdtempSync(join(tmpdir(), "ontrain-webkit-"));
  const env = { ...process.env, ...settings, HOME: home, DISPLAY: `:${String(display).trim()}` };
  const driver = spawn(await ensureBrowser("webkit"), [`--port=${port}`], { env, stdio: "ignore" });

  async function command(method: string, path: string, body?: object): Promise<any> {
    const response = await fetch(`http://127.0.0.1:${port}${path}`, { method, body: JSON.stringify(body) });
    const { value } = await response.json();
    if (!response.ok) throw new Error(`WebKit: ${value.error}: ${value.message}`);
    return value;
  }
  async function end(): Promise<void> {
    await stop(driver);
    await stop(screen);
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  }

  try {
    await vi.waitFor(() => command("GET", "/status"), { timeout: 20_000, interval: 200 });
    const session = `/session/${(await command("POST", "/session", { capabilities: {} })).sessionId}`;
    return {
      goto: (url) => command("POST", `${session}/url`, { url }),
      evaluate: (code) => command("POST", `${session}/execute/sync`, { script: `return ${code}`, args: [] }),
      close: () => command("DELETE", session).finally(end),
    };
  } catch (error) {
    await end();
    throw error;
  }
}

export const engines = {
  chromium,
  firefox,
  webkit: () => webkit(),
  // Unlike Safari, WebKitGTK hides SharedArrayBuffer even from an isolated page, unless told otherwise.
  "webkit with shared memory": () => webkit({ JSC_useSharedArrayBuffer: "1" }),
};
