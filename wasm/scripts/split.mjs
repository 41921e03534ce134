// Moves the WebGPU back end out of a linked binary into a second one, which only those who ask for it download.
import { copyFileSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { BuildError, output, run } from "./host.mjs";
import { ensureToolchain } from "./toolchain.mjs";

// Not every Emscripten lists them in the binary. Reference types are for the table's holes, where the moved ones were.
const FEATURES = [
  "simd relaxed-simd threads exception-handling bulk-memory",
  "mutable-globals sign-ext nontrapping-float-to-int reference-types",
].flatMap((line) => line.split(" ").map((feature) => `--enable-${feature}`));
const PASSES = [
  "-Oz",
  "--low-memory-unused",
  "--zero-filled-memory",
  // Small functions that resemble one another compress better than the large ones that they would be inlined into.
  "--one-caller-inline-max-function-size=24",
];

/**
 * Writes STEM.wasm, STEM-gpu.wasm and the glue STEM.mjs, unless they are up to date.
 * @param {string} linked The linker's output, without extension. Its functions must have their names, and none may
 *   have been merged with another.
 * @param {{ optimise: boolean }} options
 * @returns {Promise<string>} The stem.
 */
export async function splitOffGpu(linked, { optimise }) {
  const stem = join(dirname(linked), optimise ? "release" : "dev", basename(linked));
  const madeAt = existsSync(`${stem}.mjs`) ? statSync(`${stem}.mjs`).mtimeMs : 0;
  if ([`${linked}.wasm`, new URL(import.meta.url)].every((source) => statSync(source).mtimeMs < madeAt)) return stem;

  const { binaryen } = await ensureToolchain();
  const [optimiser, splitter] = [join(binaryen, "bin/wasm-opt"), join(binaryen, "bin/wasm-split")];
  const map = output(optimiser, [`${linked}.wasm`, ...FEATURES, "--quiet", "--print-function-map"]);
  const names = map?.match(/(?<=^\d+:).*ontrain::webgpu::.*/gm);
  if (!names) throw new BuildError(`${optimiser} found no function of the WebGPU back end in ${linked}.wasm.`);
  mkdirSync(dirname(stem), { recursive: true });
  writeFileSync(`${stem}.txt`, names.join("\n"));
  const [main, gpu] = [`${stem}.wasm`, `${stem}-gpu.wasm`];
  // In the order of their names, similar functions lie together and compress better.
  await run(optimiser, [`${linked}.wasm`, ...FEATURES, "-g", "--reorder-functions-by-name", "-o", main]);
  const outputs = ["--no-placeholders", "--export-prefix=%", ...(optimise ? [] : ["-g"]), "-o1", main, "-o2", gpu];
  await run(splitter, [main, ...FEATURES, `--split-funcs=@${stem}.txt`, ...outputs], { quiet: true });
  for (const file of optimise ? [main, gpu] : []) await run(optimiser, [file, ...FEATURES, ...PASSES, "-o", file]);
  copyFileSync(`${linked}.mjs`, `${stem}.mjs`);
  return stem;
}
