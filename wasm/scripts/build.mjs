// Builds the package into dist/, after setting up whatever is missing.
// Usage: build.mjs                    the release build
//        build.mjs --dev [BINARY...]  a quick one, without wasm-opt or types; by default of `threads` only
import { join } from "node:path";
import { build } from "./cmake.mjs";
import { main, say } from "./host.mjs";
import { writeLicenses } from "./licenses.mjs";
import { ensurePackages } from "./packages.mjs";
import { splitOffGpu } from "./split.mjs";

const args = process.argv.slice(2);
const dev = args.includes("--dev");
const named = args.filter((arg) => !arg.startsWith("--"));
const binaries = !dev ? ["relaxed", "threads", "single"] : named.length > 0 ? named : ["threads"];

/** @param {string} binary */
const target = (binary) => `engine-${binary}`;

await main(async () => {
  say("building the WebAssembly core (the first time takes several minutes)");
  const [folder] = await Promise.all([build("wasm", binaries.map(target)), ensurePackages()]);
  /** @type {Record<string, string>} */
  const modules = {};
  for (const binary of binaries) modules[binary] = await splitOffGpu(join(folder, target(binary)), { optimise: !dev });
  // A quick build stands in for the relaxed one, which browsers would ask for.
  if (modules.threads) modules.relaxed ??= modules.threads;

  // This needs the npm packages, so it is imported late.
  const { writeBundles, writeCompileCommand, writeTypes } = await import("./bundle.mjs");
  await writeBundles(modules, { minify: !dev });
  await writeCompileCommand();
  if (!dev) await Promise.all([writeTypes(), writeLicenses()]);
  say("built dist/");
});
