import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

// What each layer of the core may include beside itself. `include` holds the public C header, which stands alone.
const BELOW: Record<string, string[]> = {
  include: [],
  base: [],
  formats: ["base"],
  onnx: ["base", "formats"],
  graph: ["base"],
  backend: ["base", "graph"],
  kernels: ["base", "graph"],
  cpu: ["base", "graph", "backend", "kernels"],
  webgpu: ["base", "graph", "backend"],
  lowering: ["base", "formats", "onnx", "graph"],
  compiler: ["base", "graph"],
  training: ["base", "formats", "onnx", "graph", "backend", "lowering", "compiler"],
};
const LAYERS = Object.keys(BELOW);

/** Each #include in a folder that names a layer, Emscripten or a parent folder, with that name. */
function includesIn(folder: string): { from: string; line: string }[] {
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => /\.(h|cpp)$/.test(name));
  expect(files).not.toEqual([]);
  return files.flatMap((file) =>
    [...readFileSync(join(folder, file), "utf8").matchAll(/^#include ["<](\.\.|\w+)[/.].*/gm)]
      .filter(([, from]) => [...LAYERS, "emscripten", ".."].includes(from!))
      .map(([line, from]) => ({ from: from!, line: `${file}: ${line}` })),
  );
}

test("every folder of the core is a layer", () => {
  const folders = readdirSync("cpp", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(folders.map(({ name }) => name).toSorted()).toEqual(LAYERS.toSorted());
});

test.each(LAYERS)("%s includes only the layers below it, and nothing of Emscripten", (layer) => {
  const allowed = [layer, "include", ...BELOW[layer]!];
  expect(includesIn(join("cpp", layer)).filter(({ from }) => !allowed.includes(from))).toEqual([]);
});

test("the bindings reach the CPU only as a back end", () => {
  expect(includesIn("wasm/bindings").filter(({ from }) => ["cpu", "kernels"].includes(from))).toEqual([]);
});

test("CMake links each layer to the layers below it, and to no others", () => {
  const cmake = readFileSync("CMakeLists.txt", "utf8");
  const links = new Map(
    [...cmake.matchAll(/^ontrain_layer\((.*)\)/gm)].map(([, names]) => [
      names!.split(" ")[0]!,
      names!.split(" ").slice(1),
    ]),
  );
  links.set("kernels", [/cpp\/kernels ontrain_(\w+) xnnpack/.exec(cmake)![1]!]);
  expect(cmake).not.toMatch(/target_link_libraries\(ontrain_.* ontrain_/);

  const reached = (layer: string): string[] => links.get(layer)!.flatMap((next) => [next, ...reached(next)]);
  for (const layer of LAYERS.filter((name) => name !== "include")) {
    // Each program links the kernels for its own instruction set.
    expect(new Set(reached(layer)), layer).toEqual(new Set(BELOW[layer]!.filter((name) => name !== "kernels")));
  }
});
