import { type Browser, chromium } from "playwright-core";
import { ensureBrowser } from "../../../wasm/scripts/browsers.mjs";

/** Gives pages a software WebGPU adapter. Most of its time for a shader would go into zeroing workgroup memory. */
export const SWIFTSHADER = ["--enable-unsafe-webgpu", "--enable-dawn-features=disable_workgroup_init"];

export async function launchChromium(args: string[] = []): Promise<Browser> {
  return chromium.launch({
    executablePath: await ensureBrowser("chromium"),
    args: [...(args.includes("--enable-gpu") ? [] : ["--disable-gpu"]), "--disable-quic", ...args],
  });
}
