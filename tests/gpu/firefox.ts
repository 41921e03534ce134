// Has a second compiler of WGSL read every shader that a test file has made.
import { tmpdir } from "node:os";

import puppeteer from "puppeteer-core";
import { afterAll, expect } from "vitest";

import { ensureBrowser } from "../../wasm/scripts/browsers.mjs";
import { serve } from "../browser/support/server.js";
import { shaders } from "./watched-gpu.js";

async function errorsOf(sources: string[]): Promise<string[]> {
  const adapter = await navigator.gpu.requestAdapter();
  if (!adapter) return ["Firefox offers no adapter."];
  const device = await adapter.requestDevice();
  const reports = await Promise.all(sources.map((code) => device.createShaderModule({ code }).getCompilationInfo()));
  return reports.flatMap(({ messages }) =>
    messages.filter(({ type }) => type === "error").map(({ message }) => message),
  );
}

afterAll(async () => {
  if (shaders.size === 0) return;
  const server = await serve(tmpdir(), { routes: { "/": "<!doctype html>" } });
  const browser = await puppeteer.launch({
    browser: "firefox",
    executablePath: await ensureBrowser("firefox"),
    extraPrefsFirefox: { "dom.webgpu.enabled": true, "gfx.webgpu.ignore-blocklist": true },
  });
  try {
    const page = await browser.newPage();
    await page.goto(server.url);
    expect(await page.evaluate(errorsOf, [...shaders])).toEqual([]);
  } finally {
    await browser.close();
    await server.close();
  }
}, 180_000);
