import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

// Threads need these. public/_headers asks static hosts for the same.
const headers = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
const pages = [".", "gestures", "images", "text", "search", "language", "fashion", "check", "benchmark", "manual"];

export default defineConfig({
  appType: "mpa",
  base: "./",
  server: { headers },
  preview: { headers },
  // Not every browser has `await using`.
  oxc: { target: "es2022" },
  worker: { format: "es" },
  build: {
    rolldownOptions: { input: pages.map((page) => fileURLToPath(new URL(`${page}/index.html`, import.meta.url))) },
  },
});
