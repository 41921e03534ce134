// Configures and builds one of the CMake configurations, each in its own folder under build/.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { cache, root, run, say } from "./host.mjs";
import { ensureSources } from "./sources.mjs";
import { ensureToolchain } from "./toolchain.mjs";

/** @typedef {"native" | "sanitize" | "fuzz" | "races" | "wasm"} Configuration */

export const jobs = Number(process.env.ONTRAIN_JOBS ?? availableParallelism());

/**
 * @param {Configuration} configuration
 * @returns {Promise<string>} The build folder.
 */
export async function configure(configuration) {
  const { cmake, ninja, emscripten, clang, env } = await ensureToolchain();
  /** @type {Record<string, string>} */
  const settings = { CMAKE_MAKE_PROGRAM: ninja, ONTRAIN_CACHE: cache };
  for (const [name, folder] of Object.entries(await ensureSources())) settings[`${name.toUpperCase()}_DIR`] = folder;
  if (configuration === "sanitize") settings.ONTRAIN_SANITIZE = "ON";
  if (configuration === "races") settings.ONTRAIN_RACES = "ON";
  if (configuration === "fuzz") settings.ONTRAIN_SANITIZE = settings.ONTRAIN_FUZZ = "ON";
  if (configuration === "wasm") {
    settings.CMAKE_TOOLCHAIN_FILE = join(emscripten, "cmake/Modules/Platform/Emscripten.cmake");
  } else if (clang && !process.env.CXX) {
    settings.CMAKE_C_COMPILER = join(clang, "clang");
    settings.CMAKE_CXX_COMPILER = join(clang, "clang++");
  }

  const folder = join(root, "build", configuration);
  const args = ["-S", root, "-B", folder, "-G", "Ninja"];
  args.push(...Object.entries(settings).map(([name, value]) => `-D${name}=${value}`));
  const stamp = join(folder, "settings.txt");
  if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== args.join("\n")) {
    say(`configuring build/${configuration}`);
    rmSync(folder, { recursive: true, force: true });
    await run(cmake, args, { env, quiet: true });
    writeFileSync(stamp, args.join("\n"));
  }
  return folder;
}

/**
 * @param {Configuration} configuration
 * @param {string[]} targets
 * @returns {Promise<string>} The build folder.
 */
export async function build(configuration, targets) {
  const folder = await configure(configuration);
  const { ninja, env } = await ensureToolchain();
  // A line for each file would bury the warnings in a log.
  const progress = process.stdout.isTTY ? [] : ["--quiet"];
  await run(ninja, ["-C", folder, "-j", String(jobs), "-k", "4", ...progress, ...targets], { env });
  return folder;
}
