import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

import base from "../../vitest.config.js";

// Each file starts a Flower server of its own. The mode "bench" times rounds instead.
export default defineConfig(({ mode }) => ({
  ...base,
  root: fileURLToPath(new URL("../..", import.meta.url)),
  test: {
    ...base.test,
    include:
      mode === "bench" ? ["tests/federated/*.measure.ts"] : ["tests/federated/*.test.ts", "tests/*/flower.test.ts"],
    fileParallelism: false,
    reporters: ["verbose"],
    testTimeout: 1_800_000,
  },
}));
