import { defineConfig } from "vitest/config";

// Measurements, not tests: they print their figures, and fail only if a measurement is void.
export default defineConfig({
  test: { dir: "tests/bench/in-page", include: ["*.measure.ts"], reporters: ["verbose"], testTimeout: 1_800_000 },
});
