// Writes dist/: the API for the web and for Node, its types, and each binary with its engine scripts.
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { builtinModules } from "node:module";
import { basename, dirname, join, relative } from "node:path";
import { build } from "esbuild";
import { entries } from "./entries.mjs";
import { BuildError, root } from "./host.mjs";
import { readManifest, runTool } from "./packages.mjs";
import { EMSCRIPTEN } from "./toolchain.mjs";

/** @typedef {"web" | "node"} Host */

const dist = join(root, "dist");
/** Stands in the scripts until their hash is known. */
const PENDING_ID = "ONTRAIN_PENDING_BUILD_ID";
/** Minifying drops these comments, which tell users' bundlers to leave an `import()` alone. */
const HINTED_IMPORT = "await import(/* webpackIgnore: true */ /* @vite-ignore */ ";

/**
 * Replaces every match. Without one, the generated code has changed, and what the patch mends could be back.
 * @param {string} code
 * @param {RegExp} pattern
 * @param {string} replacement
 */
function patch(code, pattern, replacement) {
  if (code.search(pattern) >= 0) return code.replaceAll(pattern, replacement);
  throw new BuildError(
    `The patch ${String(pattern)} in wasm/scripts/bundle.mjs matches nothing. ` +
      `Adapt it to this Emscripten, or build with Emscripten ${EMSCRIPTEN}.`,
  );
}

/**
 * Emscripten writes one glue for all hosts.
 * @param {string} glue
 * @param {Host} host
 * @param {boolean} threaded
 */
function adaptGlue(glue, host, threaded) {
  // Node needs no global `Worker`.
  if (threaded) glue = patch(glue, /global(This)?\.Worker = /g, "var Worker = ");
  if (host === "node") return glue;

  // Users' bundlers copy the engine scripts, but some also read and minify them.
  glue = patch(glue, /import\.meta\.url/g, "self.location.href");
  // This top-level await never runs on the web, but webpack's minifier cannot parse it.
  if (threaded) glue = patch(glue, /await import\(["'](node:)?worker_threads["']\)/g, "{}");
  // That minifier also inlines these two variables into `del(ptr)`, which swaps the pops.
  const pops = /var ptr = destructors\.pop\(\);\s*var del = destructors\.pop\(\);/g;
  return patch(glue, pops, "var [del, ptr] = destructors.splice(-2);");
}

/**
 * Supplies `#glue`. On the web it gets empty modules for Node's, on which bundlers would choke.
 * @param {string} glue
 * @param {Host} host
 * @returns {import("esbuild").Plugin}
 */
function gluePlugin(glue, host) {
  return {
    name: "glue",
    setup(bundler) {
      bundler.onResolve({ filter: /^#glue$/ }, ({ path }) => ({ path, namespace: "glue" }));
      bundler.onLoad({ filter: /^/, namespace: "glue" }, () => ({ contents: glue }));
      if (host === "node") return;
      const builtin = new RegExp(`^(node:)?(${builtinModules.join("|")})$`);
      bundler.onResolve({ filter: builtin, namespace: "glue" }, ({ path }) => ({ path, namespace: "absent" }));
      bundler.onLoad({ filter: /^/, namespace: "absent" }, () => ({ contents: "" }));
    },
  };
}

/**
 * @param {Host} host
 * @param {import("esbuild").BuildOptions} options
 */
async function bundle(host, options) {
  const { outputFiles } = await build({
    absWorkingDir: root,
    bundle: true,
    format: "esm",
    target: "es2022",
    platform: host === "web" ? "browser" : "node",
    logLevel: "warning",
    ...options,
    write: false,
    define: { BUILD_ID: JSON.stringify(PENDING_ID), ...options.define },
    alias: {
      "#files": `./js/storage/files.${host}.ts`,
      "#platform": `./js/runtime/platform.${host}.ts`,
      "#worker": `./js/runtime/worker.${host}.ts`,
    },
  });
  return outputFiles.map(({ path, text }) => ({ path: relative(dist, path), text }));
}

/**
 * The script that goes with one binary on one host.
 * @param {string} name
 * @param {string} stem
 * @param {Host} host
 * @param {boolean} minify
 */
async function bundleEngine(name, stem, host, minify) {
  const glue = adaptGlue(readFileSync(`${stem}.mjs`, "utf8"), host, name !== "single");
  const scripts = await bundle(host, {
    entryPoints: ["js/runtime/engine.ts"],
    outfile: `dist/assets/engine-${name}${host === "web" ? ".js" : ".node.mjs"}`,
    define: host === "web" ? { process: "undefined", "globalThis.process": "undefined" } : {},
    plugins: [gluePlugin(glue, host)],
    minify,
  });
  if (host === "node" || !minify) return scripts;
  return scripts.map(({ path, text }) => ({ path, text: patch(text, /await import\(/g, HINTED_IMPORT) }));
}

/**
 * Each entry, and the chunks that entries share, so that none loads another's code and all have one `OntrainError`.
 * @param {Host} host
 * @param {boolean} minify
 */
async function bundleApi(host, minify) {
  const scripts = await bundle(host, {
    entryPoints: entries.map(({ name, source }) => ({ in: `js/${source}.ts`, out: name })),
    outdir: `dist/${host}`,
    splitting: true,
    chunkNames: "shared-[hash]",
  });
  if (host === "node" || !minify) return scripts;
  // Unlike esbuild, this minifier keeps the names of classes without adding code for every function.
  const { minifySync } = await import("rolldown/utils");
  const keepNames = { class: true, function: false };
  const options = { module: true, compress: { target: "es2022", keepNames }, mangle: { keepNames } };
  return scripts.map(({ path, text: source }) => {
    const { code, errors } = minifySync(path, source, options);
    if (errors[0]) throw new BuildError(`Could not minify ${path}: ${errors[0].message}`);
    const hinted = code
      .replaceAll(/await import\(/g, HINTED_IMPORT)
      .replaceAll(/new Worker\(\w+,/g, "$&/* @vite-ignore */");
    // Users' bundlers look for the addresses of assets as strings, not as templates.
    const literal = hinted.replaceAll(/new URL\(`([^`$]+)`,import\.meta/g, 'new URL("$1",import.meta');
    // Printable ASCII, as esbuild wrote it, reads the same whatever charset a page assumes.
    const text = literal.replaceAll(/[^\t\n -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
    return { path, text };
  });
}

/**
 * A WebAssembly custom section that names the build.
 * @param {string} buildId
 */
function stamp(buildId) {
  const name = "ontrain.build";
  const content = Buffer.concat([Buffer.of(name.length), Buffer.from(name + buildId)]);
  return Buffer.concat([Buffer.of(0, content.length), content]);
}

/**
 * Every script and binary, by its path in dist/. They carry one build id, which is a hash of them all.
 * @param {Record<string, string>} modules The stem that split.mjs gave for each binary, by name.
 * @param {{ minify: boolean }} options
 * @returns {Promise<Map<string, Buffer>>}
 */
export async function makeBundles(modules, { minify }) {
  const scripts = [];
  for (const host of /** @type {Host[]} */ (["web", "node"])) {
    scripts.push(...(await bundleApi(host, minify)));
    for (const [name, stem] of Object.entries(modules)) scripts.push(...(await bundleEngine(name, stem, host, minify)));
  }
  const binaries = Object.entries(modules).flatMap(([name, stem]) =>
    ["", "-gpu"].map((part) => ({ name: name + part, bytes: readFileSync(`${stem}${part}.wasm`) })),
  );

  const hash = createHash("sha256").update(readManifest().version);
  for (const { text } of scripts) hash.update(text);
  for (const { bytes } of binaries) hash.update(bytes);
  const buildId = hash.digest("hex").slice(0, 16);

  const files = new Map();
  for (const { path, text } of scripts) files.set(path, Buffer.from(text.replaceAll(PENDING_ID, buildId)));
  for (const { name, bytes } of binaries) {
    files.set(`assets/engine-${name}.wasm`, Buffer.concat([bytes, stamp(buildId)]));
  }
  return files;
}

/**
 * Replaces dist/ with what {@link makeBundles} gives.
 * @param {Record<string, string>} modules
 * @param {{ minify: boolean }} options
 */
export async function writeBundles(modules, options) {
  const files = await makeBundles(modules, options);
  rmSync(dist, { recursive: true, force: true });
  for (const [path, bytes] of files) {
    mkdirSync(dirname(join(dist, path)), { recursive: true });
    writeFileSync(join(dist, path), bytes);
  }
}

/** Writes dist/custom: the `ontrain-compile` command, with what it compiles into a library of custom operators. */
export async function writeCompileCommand() {
  const folder = join(dist, "custom");
  const entryPoints = [join(root, "wasm/custom/compile.mjs")];
  await build({ entryPoints, outfile: join(folder, "compile.mjs"), bundle: true, format: "esm", platform: "node" });
  for (const file of ["wasm/custom/guest.cpp", "wasm/custom/example.cpp", "cpp/include/ontrain_custom_op.h"]) {
    cpSync(join(root, file), join(folder, basename(file)));
  }
}

/** Writes the declarations of the public entries, without anything that they do not reach. */
export async function writeTypes() {
  const emitted = join(root, "build/types");
  rmSync(emitted, { recursive: true, force: true });
  await runTool("tsc", ["-p", "js", "--noEmit", "false", "--emitDeclarationOnly", "--outDir", emitted]);
  const [rolldown, { dts }] = await Promise.all([import("rolldown"), import("rolldown-plugin-dts")]);
  await rolldown.build({
    input: Object.fromEntries(entries.map(({ name, source }) => [name, join(emitted, `${source}.d.ts`)])),
    plugins: [dts({ dtsInput: true, tsconfig: false })],
    checks: { bundlerTimings: false },
    output: {
      dir: join(dist, "types"),
      chunkFileNames: "shared-[hash].d.ts",
      // Users need not add this library themselves to see Symbol.asyncDispose.
      postBanner: '/// <reference lib="esnext.disposable" />',
    },
  });
}
