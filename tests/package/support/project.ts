// A user's project, outside the checkout.
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { root } from "../../../wasm/scripts/host.mjs";

/** What a program prints. It runs without the settings that npm and Vitest leave for their own children. */
export async function run(program: string, args: string[], cwd: string): Promise<string> {
  const inherited = /^(npm_(package|lifecycle|config_(local_)?prefix)|NODE_ENV|VITEST)/;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !inherited.test(name)));
  try {
    return (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 1 << 26 })).stdout;
  } catch (error) {
    throw new Error(`${(error as Error).message}\n${(error as { stdout?: string }).stdout}`, { cause: error });
  }
}

export function temporaryFolder(): string {
  return realpathSync(mkdtempSync(join(tmpdir(), "ontrain-project-")));
}

/** Fills `folder` with the program of ../app, and installs the package from `source`. */
export async function createProject(folder: string, source: string): Promise<void> {
  cpSync(join(root, "tests/package/app"), folder, { recursive: true });
  cpSync(join(root, "tests/fixtures/basic/mlp.onnx"), join(folder, "public/mlp.onnx"));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name: "app", private: true, type: "module" }));
  await run("npm", ["install", "--no-audit", "--prefer-offline", source], folder);
}
