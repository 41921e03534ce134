// Collects the licences of the third-party code in the package, from the very sources that were built.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BuildError, root } from "./host.mjs";
import { ensureSources } from "./sources.mjs";
import { ensureToolchain } from "./toolchain.mjs";

/**
 * The folders that hold the licences of Emscripten and of its C and C++ libraries.
 * @param {string} emscripten
 */
export function toolchainLicenses(emscripten) {
  return {
    // Homebrew moves this one up, out of libexec.
    emscripten: existsSync(join(emscripten, "LICENSE")) ? emscripten : dirname(emscripten),
    musl: join(emscripten, "system/lib/libc/musl"),
    llvm: join(emscripten, "system/lib/libcxx"),
  };
}

/** Protobuf-ES ships no licence file. Its two notices head its sources, and FlatBuffers brings the text of Apache-2.0. */
function protobufNotices() {
  return ["binary-encoding.js", "varint.js"].map((file) => {
    const source = readFileSync(join(root, "node_modules/@bufbuild/protobuf/dist/esm/wire", file), "utf8");
    const [notice] = /^\/\/ Copyright.*\n(\/\/.*\n)+/.exec(source) ?? [];
    if (!notice) throw new BuildError(`${file} of @bufbuild/protobuf has no licence notice.`);
    return `======== protobuf: ${file}\n\n${notice.replaceAll(/^\/\/ ?/gm, "")}`;
  });
}

export async function writeLicenses() {
  const { emscripten } = await ensureToolchain();
  const { googletest: _onlyInTests, pthreadpool: _onlyItsTypes, ...sources } = await ensureSources();
  const folders = { ...sources, ...toolchainLicenses(emscripten), idb: join(root, "node_modules/idb") };
  const sections = Object.entries(folders).flatMap(([name, folder]) => {
    const files = readdirSync(folder).filter((file) => /^(LICENSE|COPYRIGHT)/.test(file));
    if (files.length === 0) throw new BuildError(`${folder} has no licence file.`);
    return files.map((file) => `======== ${name}: ${file}\n\n${readFileSync(join(folder, file), "utf8")}`);
  });
  writeFileSync(join(root, "dist/LICENSES.txt"), [...sections, ...protobufNotices()].join("\n"));
}
