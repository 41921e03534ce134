import { type Browser, chromium } from "playwright-core";
import { ensureBrowser } from "../../../wasm/scripts/browsers.mjs";

export async function launchChromium(args: string[] = []): Promise<Browser> {
  return chromium.launch({
    executablePath: await ensureBrowser("chromium"),
    args: ["--disable-gpu", "--disable-quic", ...args],
  });
}
