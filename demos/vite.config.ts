import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

// Threads need these. public/_headers asks static hosts for the same.
const headers = { "Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp" };
const pages = [".", "fashion", "images", "text", "language", "check", "benchmark"];

export default defineConfig({
  appType: "mpa",
  base: "./",
  server: { headers },
  preview: { headers },
  worker: { format: "es" },
  build: {
    rolldownOptions: { input: pages.map((page) => fileURLToPath(new URL(`${page}/index.html`, import.meta.url))) },
  },
});
