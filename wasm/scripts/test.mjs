// Runs the tests, after setting up and building whatever they need.
// Usage: test.mjs [package | gpu | federated]
import { ensureBrowser } from "./browsers.mjs";
import { ensureFlower } from "./flower.mjs";
import { main, run, say } from "./host.mjs";
import { runTool } from "./packages.mjs";

/**
 * @param {string} name
 * @param {...string} args
 */
const script = (name, ...args) => run(process.execPath, [`wasm/scripts/${name}.mjs`, ...args]);

await main(async () => {
  await script("build");
  await ensureBrowser("chromium");
  if (process.argv.includes("package")) {
    for (const name of /** @type {const} */ (["firefox", "webkit", "xvfb"])) await ensureBrowser(name);
    await runTool("vitest", ["run", "--config", "tests/package/vitest.config.ts"]);
    return;
  }
  if (process.argv.includes("gpu")) {
    await ensureBrowser("firefox");
    await runTool("vitest", ["run", "--config", "tests/gpu/vitest.config.ts", "--mode", "full"]);
    return;
  }
  await ensureFlower();
  if (process.argv.includes("federated")) {
    await runTool("vitest", ["run", "--config", "tests/federated/vitest.config.ts"]);
    return;
  }
  say("testing the core natively, under AddressSanitizer and UndefinedBehaviorSanitizer");
  await script("cpp", "--sanitize");
  say("testing the kernels and the operators as WebAssembly");
  await script("cpp", "--wasm", "kernels", "lowering");
  say("testing the package in Node and in Chromium");
  await runTool("vitest", ["run"]);
  say("testing the WebGPU back end in Node");
  await runTool("vitest", ["run", "--config", "tests/gpu/vitest.config.ts"]);
});
