// Finds or installs the compilers.
import { existsSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { BuildError, cache, output, run, say, which } from "./host.mjs";

export const EMSCRIPTEN = "4.0.9";

/**
 * A conda-forge environment in the cache, installed on first use.
 * @param {string} name The folder's name.
 * @param {string[]} packages
 * @param {string} otherwise What the user can do if there is no conda.
 * @returns {Promise<string>}
 */
export async function condaEnvironment(name, packages, otherwise) {
  // An environment cannot be moved, so it is made in place and marked when complete.
  const prefix = join(cache, name);
  const marker = join(prefix, ".complete");
  if (existsSync(marker)) return prefix;
  const conda = which("micromamba", "mamba", "conda");
  if (!conda) throw new BuildError(`${otherwise}\nOr install micromamba, mamba or conda, and the build does the rest.`);
  say(`installing ${packages.join(", ")} in ${prefix}`);
  rmSync(prefix, { recursive: true, force: true });
  const channel = ["--override-channels", "--channel", "conda-forge"];
  await run(conda, ["create", "--yes", "--prefix", prefix, ...channel, ...packages], { quiet: true });
  writeFileSync(marker, "");
  return prefix;
}

/**
 * @typedef {object} Toolchain
 * @property {string} emscripten The folder that holds emcc.
 * @property {string} binaryen The folder whose bin/ holds wasm-opt.
 * @property {string} cmake
 * @property {string} ninja
 * @property {string} [clang] A folder with a native clang, if the toolchain brought one.
 * @property {NodeJS.ProcessEnv} env For the compilers only: it may put another Node first on the PATH.
 */

/** The `emcc` on the PATH, if it is recent enough. */
export function installedEmcc() {
  const emcc = which("emcc");
  return emcc && parseInt(output(emcc, ["-dumpversion"]) ?? "") >= 4 ? emcc : undefined;
}

/**
 * @param {string} emcc
 * @returns {Toolchain}
 */
function installedToolchain(emcc) {
  const [cmake, ninja] = [which("cmake"), which("ninja")];
  if (!cmake || !ninja) {
    const commands = "`apt install cmake ninja-build` or `brew install cmake ninja`";
    throw new BuildError(`Install CMake 3.24 or later and Ninja: ${commands}.`);
  }
  // Homebrew's emcc is a script in another folder than Emscripten's own, so only Emscripten can tell where that is.
  const config = join(dirname(realpathSync(emcc)), "em-config");
  const emscripten = output(config, ["EMSCRIPTEN_ROOT"])?.trim();
  if (!emscripten) throw new BuildError(`\`${config} EMSCRIPTEN_ROOT\` failed. Reinstall Emscripten.`);
  return { emscripten, binaryen: output(config, ["BINARYEN_ROOT"])?.trim() ?? "", cmake, ninja, env: {} };
}

/** @returns {Promise<Toolchain>} */
async function condaToolchain() {
  const advice =
    "Emscripten 4 or later is needed. Install it with:\n" +
    `  git clone https://github.com/emscripten-core/emsdk && cd emsdk && ./emsdk install ${EMSCRIPTEN} &&\n` +
    `  ./emsdk activate ${EMSCRIPTEN} && source emsdk_env.sh`;
  const platform = `${process.platform}-${process.arch}`;
  if (platform !== "linux-x64") {
    throw new BuildError(`${advice}\nconda-forge builds it only for Linux on x86-64, and this is ${platform}.`);
  }
  const packages = [`emscripten=${EMSCRIPTEN}`, "cmake", "ninja"];
  const prefix = await condaEnvironment(`emscripten-${EMSCRIPTEN}`, packages, advice);
  // conda-forge pairs this Emscripten with a Binaryen that is too old for it.
  const binaryen = await condaEnvironment("binaryen-121", ["binaryen=121"], advice);
  const bin = join(prefix, "bin");
  return {
    emscripten: dirname(realpathSync(join(bin, "emcc"))),
    binaryen,
    cmake: join(bin, "cmake"),
    ninja: join(bin, "ninja"),
    clang: bin,
    env: { PATH: `${bin}${delimiter}${process.env.PATH ?? ""}`, EM_BINARYEN_ROOT: binaryen },
  };
}

async function findToolchain() {
  const emcc = installedEmcc();
  return emcc ? installedToolchain(emcc) : condaToolchain();
}

/** @type {Promise<Toolchain> | undefined} */
let toolchain;

/** Emscripten 4 or later from the PATH, or else from conda-forge. */
export function ensureToolchain() {
  return (toolchain ??= findToolchain());
}
