import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

// `include` holds the public C header, which stands alone.
const LAYERS = ["include", "base", "formats", "graph", "kernels", "cpu", "lowering", "compiler", "training"];
// Layers that come earlier, but which a layer must do without.
const KEPT_APART: Record<string, string[]> = {
  graph: ["formats"],
  kernels: ["formats"],
  cpu: ["formats"],
  lowering: ["kernels", "cpu"],
  compiler: ["formats", "kernels", "lowering"],
};

test("every folder of the core has its place in the order", () => {
  const folders = readdirSync("cpp", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(folders.map(({ name }) => name).toSorted()).toEqual(LAYERS.toSorted());
});

test.each(LAYERS)("%s includes only the layers before it, and nothing of Emscripten", (layer) => {
  const forbidden = [...LAYERS.slice(LAYERS.indexOf(layer) + 1), ...(KEPT_APART[layer] ?? []), "emscripten", ".."];
  const files = readdirSync(join("cpp", layer), { recursive: true, encoding: "utf8" }).filter((name) =>
    /\.(h|cpp)$/.test(name),
  );
  const offences = files.flatMap((file) =>
    [...readFileSync(join("cpp", layer, file), "utf8").matchAll(/^#include ["<](\.\.|\w+)[/.].*/gm)]
      .filter(([, folder]) => forbidden.includes(folder!))
      .map(([line]) => `${file}: ${line}`),
  );
  expect(files).not.toEqual([]);
  expect(offences).toEqual([]);
});
