import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import { entries } from "./wasm/scripts/entries.mjs";

const path = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

// Tests use the built package, loaded by Node itself, as a user's program would.
export default defineConfig({
  resolve: {
    alias: {
      // Aliases match by prefix, so "ontrain" comes last.
      ...Object.fromEntries(
        entries.toReversed().map(({ specifier, name }) => [specifier, path(`dist/node/${name}.js`)]),
      ),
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
