import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    dir: "tests/package",
    globalSetup: "tests/package/support/setup.ts",
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
