import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const path = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

// Tests use the built package, loaded by Node itself, as a user's program would.
export default defineConfig({
  resolve: {
    alias: {
      "ontrain/ort": path("dist/node/ort.js"),
      ontrain: path("dist/node/index.js"),
      "#files": path("js/storage/files.node.ts"),
    },
  },
  test: {
    include: ["tests/{node,browser}/**/*.test.ts"],
    server: { deps: { external: [/\/dist\/(node|assets)\//] } },
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
