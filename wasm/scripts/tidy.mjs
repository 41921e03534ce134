// Runs clang-tidy, and remembers clean files by the hash of all that went into them.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { configure, jobs } from "./cmake.mjs";
import { BuildError, cache, output, root, run, say } from "./host.mjs";
import { ensureToolchain } from "./toolchain.mjs";

/**
 * How clang compiles each file as WebAssembly, the target that ships and the only one that has the bindings.
 * @returns {Promise<Map<string, string[]>>} Flags, by path in the repository.
 */
async function compileFlags() {
  const { emscripten, env } = await ensureToolchain();
  const folder = await configure("wasm");
  /** @param {string} question */
  const ask = (question) => output(join(emscripten, "em++"), [question], env)?.trim() ?? "";
  const common = [
    "--target=wasm32-unknown-emscripten",
    `--sysroot=${/--sysroot=(\S+)/.exec(ask("--cflags"))?.[1]}`,
    `-resource-dir=${ask("-print-resource-dir")}`,
    "-D__EMSCRIPTEN_SHARED_MEMORY__",
    "-Xclang",
    "-iwithsysroot/include/compat",
  ];
  /** @type {{ file: string, command: string }[]} */
  const database = JSON.parse(readFileSync(join(folder, "compile_commands.json"), "utf8"));
  return new Map(
    database.map(({ file, command }) => {
      // No precompiled header: it is another clang's, and it would hide a missing include.
      const words = command.replaceAll(/-isystem /g, "-isystem").match(/(?:[^\s"]|"[^"]*")+/g) ?? [];
      const flags = words.filter((word) => /^-(I|D|W|std|isystem|m|pthread|fwasm)/.test(word));
      return [relative(root, file), [...common, ...flags.map((flag) => flag.replaceAll('"', ""))]];
    }),
  );
}

/**
 * A file, and the project's headers that it includes, directly or not.
 * @param {string} file
 */
function withHeaders(file) {
  const files = new Set([file]);
  for (const current of files) {
    for (const [, name = ""] of readFileSync(join(root, current), "utf8").matchAll(/^\s*#\s*include "(.+)"/gm)) {
      const paths = [dirname(current), "cpp", "tests/cpp", "wasm"].map((folder) => join(folder, name));
      const header = paths.find((path) => existsSync(join(root, path)));
      if (header) files.add(header);
    }
  }
  return [...files];
}

/**
 * @param {string} clangTidy
 * @param {string[]} files Source files. Headers are checked as part of those that include them.
 */
export async function tidy(clangTidy, files) {
  const flagsOf = await compileFlags();
  const folder = join(cache, "tidy");
  mkdirSync(folder, { recursive: true });
  const queue = files.flatMap((file) => {
    const flags = flagsOf.get(file);
    if (!flags) return [];
    const hash = createHash("sha256").update([clangTidy, file, ...flags].join("\n").replaceAll(root, ""));
    const settings = [".clang-tidy", ...(file.startsWith("tests/") ? ["tests/.clang-tidy"] : [])];
    for (const input of [...settings, ...withHeaders(file)]) hash.update(readFileSync(join(root, input)));
    const marker = join(folder, hash.digest("hex"));
    return existsSync(marker) ? [] : [{ file, flags, marker }];
  });
  say(`clang-tidy: ${queue.length} of ${files.length} files have changed`);

  let failures = 0;
  async function work() {
    for (let next = queue.pop(); next; next = queue.pop()) {
      try {
        await run(clangTidy, ["--quiet", next.file, "--", ...next.flags], { quiet: true });
        writeFileSync(next.marker, "");
      } catch (error) {
        if (!(error instanceof BuildError)) throw error;
        console.error(error.message.replace(/^.* failed:\n/, "").replaceAll(`${root}/`, ""));
        failures += 1;
      }
    }
  }
  await Promise.all(Array.from({ length: jobs }, work));
  if (failures > 0) throw new BuildError(`clang-tidy failed on ${failures} files`);
}
