import { defineConfig } from "vitest/config";

import base from "../../vitest.config.js";
import { ensureVulkan } from "../../wasm/scripts/vulkan.mjs";

// Tests of the CPU that must pass unchanged when every session is on the GPU. `--mode full` adds the slow ones.
const QUICK = ["parity-{edges,formulas,padding,training}", "controls", "tables", "halves", "api/non-finite"];
const SLOW = ["parity-architectures", "exporters", "{lora,objectives,operators,ort}/*"];

const ofTheCpu = (names: string[]) => names.map((name) => `tests/node/${name}.test.ts`);

export default defineConfig(async ({ mode }) => {
  Object.assign(process.env, await ensureVulkan());
  const include = ["tests/gpu/*.test.ts", ...ofTheCpu(QUICK)];
  const setupFiles = ["tests/gpu/setup.ts"];
  if (mode === "full") {
    include.push("tests/gpu/*.slow.ts", ...ofTheCpu(SLOW));
    setupFiles.push("tests/gpu/firefox.ts");
  }
  return { ...base, test: { ...base.test, include, setupFiles, testTimeout: 180_000 } };
});
