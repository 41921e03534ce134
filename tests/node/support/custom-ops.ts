// The files of docs/custom-operators.md, made from the guide's own text.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { transformSync } from "esbuild";

import { fixturePath } from "./fixtures.js";

const repository = fileURLToPath(new URL("../../..", import.meta.url));

/** Writes each code block that starts with a file's name, snake.js, and the models that the Python exports. */
export function writeGuideFiles(folder: string): void {
  const guide = readFileSync(join(repository, "docs/custom-operators.md"), "utf8");
  for (const [, code = "", name = ""] of guide.matchAll(/```\w+\n((?:\/\/|#) (\w+\.\w+)\n.*?)```/gs)) {
    writeFileSync(join(folder, name), code);
  }
  const { code } = transformSync(readFileSync(join(folder, "snake.ts")), { loader: "ts" });
  writeFileSync(join(folder, "snake.js"), code);
  for (const name of ["snake.onnx", "snake-function.onnx"])
    copyFileSync(fixturePath(`custom/${name}`), join(folder, name));
}

/** A temporary project with the guide's files, which depends on this checkout's build. */
export class GuideProject {
  readonly folder = mkdtempSync(join(tmpdir(), "ontrain-guide-"));

  constructor() {
    writeGuideFiles(this.folder);
    writeFileSync(this.path("package.json"), '{ "type": "module" }');
    mkdirSync(this.path("node_modules"));
    symlinkSync(repository, this.path("node_modules/ontrain"));
  }

  path(file: string): string {
    return join(this.folder, file);
  }

  /** Runs `ontrain-compile`, without the optimiser, which is slow. */
  compile(source: string, library: string, ...options: string[]): string {
    const command = [join(repository, "dist/custom/compile.mjs"), source, "-o", library, "-O0", ...options];
    execFileSync(process.execPath, command, { cwd: this.folder, stdio: "pipe" });
    return this.path(library);
  }

  remove(): void {
    rmSync(this.folder, { recursive: true });
  }
}
