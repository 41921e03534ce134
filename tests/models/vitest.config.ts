import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

import base from "../../vitest.config.js";

// Runs on real models and data. The first may download a model and train it in PyTorch; each has all the cores.
export default defineConfig({
  ...base,
  root: fileURLToPath(new URL("../..", import.meta.url)),
  test: {
    ...base.test,
    include: ["tests/models/**/*.test.ts"],
    fileParallelism: false,
    reporters: ["verbose"],
    testTimeout: 3_600_000,
  },
});
