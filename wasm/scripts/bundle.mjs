// Writes dist/: the API for the web and for Node, its types, and each binary with its engine scripts.
import { createHash } from "node:crypto";
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { builtinModules } from "node:module";
import { basename, join } from "node:path";
import { build } from "esbuild";
import { root } from "./host.mjs";
import { readManifest, runTool } from "./packages.mjs";

/** @typedef {"web" | "node"} Host */

const dist = join(root, "dist");
/** Each public entry, by the name of its bundle. */
const entries = Object.entries({ index: "index", ort: "ort/index" }).filter(([, source]) =>
  existsSync(join(root, `js/${source}.ts`)),
);

/**
 * Users' bundlers copy the engine scripts, but some also read and minify them.
 * @param {string} glue
 */
function forBundlers(glue) {
  return (
    glue
      .replaceAll("import.meta.url", "self.location.href")
      // This top-level await never runs on the web, but webpack's minifier cannot parse it.
      .replace(/await import\(["'](node:)?worker_threads["']\)/g, "{}")
      // That minifier also inlines these two variables into `del(ptr)`, which swaps the pops.
      .replace(
        /var ptr = destructors\.pop\(\);\s*var del = destructors\.pop\(\);/,
        "var [del, ptr] = destructors.splice(-2);",
      )
  );
}

/**
 * Emscripten writes one glue for all hosts. Bundlers choke on its Node half, and Node needs no global `Worker`.
 * @param {Host} host
 * @returns {import("esbuild").Plugin}
 */
function glueFor(host) {
  return {
    name: "glue",
    setup(bundler) {
      bundler.onLoad({ filter: /engine-[\w-]+\.mjs$/ }, ({ path }) => {
        const glue = readFileSync(path, "utf8").replace(/global(This)?\.Worker = /, "var Worker = ");
        return { contents: host === "node" ? glue : forBundlers(glue) };
      });
      if (host === "node") return;
      const builtin = new RegExp(`^(node:)?(${builtinModules.join("|")})$`);
      bundler.onResolve({ filter: builtin }, ({ path, importer }) =>
        importer.endsWith(".mjs") ? { path, namespace: "absent" } : undefined,
      );
      bundler.onLoad({ filter: /^/, namespace: "absent" }, () => ({ contents: "" }));
    },
  };
}

/**
 * @param {Host} host
 * @param {string} buildId
 * @param {import("esbuild").BuildOptions} options
 */
async function bundle(host, buildId, options) {
  await build({
    absWorkingDir: root,
    bundle: true,
    format: "esm",
    target: "es2022",
    platform: host === "web" ? "browser" : "node",
    logLevel: "warning",
    ...options,
    define: { BUILD_ID: JSON.stringify(buildId), ...options.define },
    alias: {
      "#files": `./js/storage/files.${host}.ts`,
      "#platform": `./js/runtime/platform.${host}.ts`,
      "#worker": `./js/runtime/worker.${host}.ts`,
      ...options.alias,
    },
  });
}

/**
 * Minifying drops the comments that tell users' bundlers to leave an `import()` alone.
 * @param {string} script
 */
function restoreImportHints(script) {
  const hinted = "await import(/* webpackIgnore: true */ /* @vite-ignore */ ";
  writeFileSync(script, readFileSync(script, "utf8").replaceAll("await import(", hinted));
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
 * @param {Record<string, string>} modules The path of each binary's linker output, without extension, by name.
 * @param {{ minify: boolean }} options
 */
export async function writeBundles(modules, { minify }) {
  const hash = createHash("sha256").update(readManifest().version);
  for (const stem of Object.values(modules)) hash.update(readFileSync(`${stem}.wasm`));
  const buildId = hash.digest("hex").slice(0, 16);

  rmSync(dist, { recursive: true, force: true });
  mkdirSync(join(dist, "assets"), { recursive: true });
  for (const [name, stem] of Object.entries(modules)) {
    const binary = Buffer.concat([readFileSync(`${stem}.wasm`), stamp(buildId)]);
    writeFileSync(join(dist, `assets/engine-${name}.wasm`), binary);
  }
  for (const host of /** @type {Host[]} */ (["web", "node"])) {
    // The API is not minified: users' bundlers do that, and they read the comments inside `import()`.
    const entryPoints = entries.map(([out, source]) => ({ in: `js/${source}.ts`, out }));
    await bundle(host, buildId, { entryPoints, outdir: `dist/${host}`, splitting: true, chunkNames: "shared" });
    for (const [name, stem] of Object.entries(modules)) {
      const outfile = join(dist, `assets/engine-${name}${host === "web" ? ".js" : ".node.mjs"}`);
      await bundle(host, buildId, {
        entryPoints: ["js/runtime/engine.ts"],
        outfile,
        alias: { "#glue": `${stem}.mjs` },
        define: host === "web" ? { process: "undefined", "globalThis.process": "undefined" } : {},
        plugins: [glueFor(host)],
        minify,
      });
      if (host === "web" && minify) restoreImportHints(outfile);
    }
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
    input: Object.fromEntries(entries.map(([name, source]) => [name, join(emitted, `${source}.d.ts`)])),
    plugins: [dts({ dtsInput: true, tsconfig: false })],
    checks: { bundlerTimings: false },
    output: {
      dir: join(dist, "types"),
      chunkFileNames: "shared.d.ts",
      // Users need not add this library themselves to see Symbol.asyncDispose.
      postBanner: '/// <reference lib="esnext.disposable" />',
    },
  });
}
