// What every build script needs of the machine: folders, child processes and the per-user cache.
import { spawn, spawnSync } from "node:child_process";
import { accessSync, constants, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const root = resolve(dirname(fileURLToPath(import.meta.url)), "../..");

/** Toolchains and sources live outside the checkout, so that a fresh clone builds quickly. */
export const cache = resolve(
  process.env.ONTRAIN_CACHE ?? join(process.env.XDG_CACHE_HOME ?? join(homedir(), ".cache"), "ontrain"),
);

/** A failure that the message explains in full, so that no stack is printed. */
export class BuildError extends Error {}

/** @param {string} message */
export function say(message) {
  console.error(`ontrain: ${message}`);
}

/**
 * emsdk puts folders on the PATH that hold a folder named `cmake` and one named `node`.
 * @param {string} path
 */
function isProgram(path) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/**
 * The path of the first of these programs that is on the PATH.
 * @param {...string} names
 * @returns {string | undefined}
 */
export function which(...names) {
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return names.flatMap((name) => folders.map((folder) => join(folder, name))).find(isProgram);
}

/**
 * Runs a program from the root of the repository. With `quiet`, its output shows only if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {{ cwd?: string, env?: NodeJS.ProcessEnv, quiet?: boolean }} [options]
 * @returns {Promise<void>}
 */
export function run(program, args, { cwd = root, env = {}, quiet = false } = {}) {
  return new Promise((done, fail) => {
    const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, stdio: quiet ? "pipe" : [0, 1, 2] });
    let log = "";
    for (const stream of [child.stdout, child.stderr]) stream?.on("data", (text) => (log += String(text)));
    child.on("error", (error) => {
      fail(new BuildError(`could not run ${program}: ${error.message}`));
    });
    child.on("close", (code) => {
      if (code === 0) done();
      else fail(new BuildError(`${program} failed${log && `:\n${log}`}`));
    });
  });
}

/**
 * What a program prints, or undefined if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} [env]
 * @returns {string | undefined}
 */
export function output(program, args, env = {}) {
  const result = spawnSync(program, args, {
    cwd: root,
    encoding: "utf8",
    maxBuffer: Infinity,
    env: { ...process.env, ...env },
  });
  return result.status === 0 ? result.stdout : undefined;
}

/**
 * A folder of the cache, made on first use. It appears whole or not at all, also when two builds race.
 * @param {string} name
 * @param {(scratch: string) => Promise<string>} make Works in an empty folder, and gives the folder to keep.
 * @returns {Promise<string>}
 */
export async function cached(name, make) {
  const folder = join(cache, name);
  if (existsSync(folder)) return folder;
  mkdirSync(dirname(folder), { recursive: true });
  const scratch = mkdtempSync(`${folder}.partial-`);
  try {
    const made = await make(scratch);
    if (!existsSync(folder)) renameSync(made, folder);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return folder;
}

/**
 * Runs the body of a script, and turns a BuildError into a message and an exit code.
 * @param {() => Promise<unknown>} body
 */
export async function main(body) {
  try {
    await body();
  } catch (error) {
    if (!(error instanceof BuildError)) throw error;
    say(error.message);
    process.exitCode = 1;
  }
}
