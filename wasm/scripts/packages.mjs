// Installs the npm packages when they are missing or out of date, and runs their programs.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { root, run, say } from "./host.mjs";

/**
 * @typedef {{ version: string, exports: object, devDependencies: Record<string, string> }} Manifest
 * @param {string} folder Relative to the repository.
 * @returns {Manifest}
 */
export function readManifest(folder = ".") {
  return JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8"));
}

export async function ensurePackages() {
  /** @type {{ packages: Record<string, Manifest> }} */
  const lock = JSON.parse(readFileSync(join(root, "package-lock.json"), "utf8"));
  const current = Object.keys(readManifest().devDependencies)
    .map((name) => `node_modules/${name}`)
    .every(
      (folder) => existsSync(join(root, folder)) && readManifest(folder).version === lock.packages[folder]?.version,
    );
  if (current) return;
  say("installing npm packages");
  // Without --ignore-scripts, `prepare` would start a build inside this one.
  await run("npm", ["install", "--no-save", "--include=dev", "--ignore-scripts"], { quiet: true });
}

/**
 * Runs the program of an npm package.
 * @param {string} name
 * @param {string[]} args
 */
export async function runTool(name, args) {
  await ensurePackages();
  await run(join(root, "node_modules/.bin", name), args);
}
