// How the build and `ontrain-compile` get on with each way of installing Emscripten.
import { spawnSync } from "node:child_process";
import { mkdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { loadCustomOps } from "ontrain";
import { expect, onTestFinished, test } from "vitest";
import { toolchainLicenses } from "../../wasm/scripts/licenses.mjs";
import { dependencies } from "../../wasm/scripts/sources.mjs";
import { ensureToolchain } from "../../wasm/scripts/toolchain.mjs";
import { temporary } from "./api/support.js";
import { GuideProject } from "./support/custom-ops.js";

function writeScript(path: string, body: string): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
}

/** A machine with CMake and Ninja in usr/bin, and Emscripten's own folder at `location`. */
function machine(location: string) {
  const root = realpathSync(dirname(temporary()));
  const [bin, emscripten] = [join(root, "usr/bin"), join(root, location)];
  for (const name of ["cmake", "ninja"]) writeScript(join(bin, name), "");
  writeScript(join(emscripten, "emcc"), "echo 4.0.9");
  writeScript(
    join(emscripten, "em-config"),
    `case $1 in EMSCRIPTEN_ROOT) echo "${emscripten}";; BINARYEN_ROOT) echo "${root}";; *) exit 1;; esac`,
  );
  mkdirSync(join(emscripten, "cmake/Modules"), { recursive: true });
  return {
    root,
    bin,
    toolchain: { emscripten, binaryen: root, cmake: join(bin, "cmake"), ninja: join(bin, "ninja"), env: {} },
  };
}

/** The toolchain that a new process finds on this PATH, or its complaint. */
function findToolchain(path: string[], setUp = ""): unknown {
  const program = `
    import { ensureToolchain } from "./wasm/scripts/toolchain.mjs";
    ${setUp}
    console.log(JSON.stringify(await ensureToolchain().catch((error) => error.message)));`;
  const env = { PATH: path.join(delimiter), ONTRAIN_CACHE: temporary("cache") };
  return JSON.parse(String(spawnSync(process.execPath, ["--input-type=module", "-e", program], { env }).stdout));
}

test("emsdk, whose folder on the PATH holds a folder named cmake", () => {
  const { root, bin, toolchain } = machine("emsdk/upstream/emscripten");
  writeFileSync(join(root, "emsdk/ninja"), "not a program");
  expect(findToolchain([join(root, "emsdk"), toolchain.emscripten, bin])).toEqual(toolchain);
  writeFileSync(join(toolchain.emscripten, "LICENSE"), "");
  expect(toolchainLicenses(toolchain.emscripten).emscripten).toBe(toolchain.emscripten);
});

test("Homebrew, which links to scripts that call Emscripten, and moves its licence", () => {
  const { root, bin, toolchain } = machine("Cellar/emscripten/4.0.9/libexec");
  for (const name of ["emcc", "em-config"]) {
    const wrapper = join(root, "Cellar/emscripten/4.0.9/bin", name);
    writeScript(wrapper, `exec "${join(toolchain.emscripten, name)}" "$@"`);
    symlinkSync(wrapper, join(bin, name));
  }
  expect(findToolchain([bin])).toEqual(toolchain);
  writeFileSync(join(root, "Cellar/emscripten/4.0.9/LICENSE"), "");
  expect(toolchainLicenses(toolchain.emscripten).emscripten).toBe(join(root, "Cellar/emscripten/4.0.9"));
});

test.each([
  ["darwin", "arm64"],
  ["darwin", "x64"],
  ["linux", "arm64"],
])("on %s-%s, for which conda-forge has no Emscripten, the advice is emsdk", (platform, arch) => {
  const { bin } = machine("unused");
  writeScript(join(bin, "conda"), "exit 1");
  const pretend = `Object.defineProperties(process, { platform: { value: "${platform}" }, arch: { value: "${arch}" } });`;
  expect(findToolchain([bin], pretend)).toMatch(/emsdk install.*only for Linux on x86-64/s);
});

test("ontrain-compile links C where emcc does not assume C++, as from 6.0.6 on", { timeout: 600_000 }, async () => {
  const { emscripten, env } = await ensureToolchain();
  const project = new GuideProject();
  onTestFinished(() => project.remove());
  // The real compiler, with the later default. A setting on the command line overrides it.
  writeScript(project.path("bin/emcc"), `exec "${join(emscripten, "emcc")}" -sDEFAULT_TO_CXX=0 "$@"`);
  const PATH = project.path("bin") + delimiter + (env.PATH ?? process.env.PATH);
  const command = [resolve("dist/custom/compile.mjs"), "snake.c", "-o", "snake.wasm", "-O0"];
  const options = { cwd: project.folder, env: { ...process.env, ...env, PATH } };
  const { status, stderr } = spawnSync(process.execPath, command, options);
  expect(status, String(stderr)).toBe(0);
  expect(await loadCustomOps(project.path("snake.wasm"))).toMatchObject([{ name: "Snake" }]);
});

test("every C++ dependency is pinned by commit", () => {
  for (const { revision } of dependencies) expect(revision).toMatch(/^[\da-f]{40}$/);
});
