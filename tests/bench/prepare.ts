// Makes what the benchmark needs and the repository does not hold. Models are kept in the per-user cache.
import { join } from "node:path";
import { build } from "esbuild";
import { BuildError, cache, cached, root, run, say } from "../../wasm/scripts/host.mjs";
import type { WorkloadName } from "./workloads.js";

const BENCH = join(root, "tests/bench");
const SCRIPTS = join(BENCH, "scripts");
const FIXTURE_SCRIPTS = join(root, "tests/fixtures/scripts");

// Raise it when the scripts come to write something else.
const VERSION = 2;

/** The interpreter that `variable` names, or else a virtual environment with the requirements. */
async function python(variable: string, environment: string, requirements: string): Promise<string> {
  if (process.env[variable]) return process.env[variable];
  const interpreter = join(cache, environment, "bin/python");
  say(`setting up ${requirements} in a virtual environment (set ${variable} to use your own interpreter)`);
  await run("python3", ["-m", "venv", join(cache, environment)]);
  await run(interpreter, ["-m", "pip", "install", "--quiet", "-r", requirements]);
  return interpreter;
}

export function modelFolder(workload: WorkloadName): Promise<string> {
  if (workload === "generate") return modelFolder("long");
  return cached(`bench/${workload}-${VERSION}`, async (folder) => {
    const interpreter = await python("ONTRAIN_PYTHON", "models/python", join(FIXTURE_SCRIPTS, "requirements.txt"));
    say(`exporting ${workload} from PyTorch`);
    const env = { PYTHONPATH: FIXTURE_SCRIPTS };
    await run(interpreter, ["-B", join(SCRIPTS, "models.py"), folder, workload], { env, quiet: true });
    return folder;
  });
}

/** ONNX Runtime's training artifacts, or undefined if they cannot be made here. */
export async function artifactFolder(workload: WorkloadName): Promise<string | undefined> {
  const source = await modelFolder(workload);
  try {
    return await cached(`bench/${workload}-${VERSION}-ort`, async (folder) => {
      const interpreter = await python("ONTRAIN_ORT_PYTHON", "bench/python", join(SCRIPTS, "ort-requirements.txt"));
      say(`making ONNX Runtime's artifacts for ${workload}`);
      await run(interpreter, ["-B", join(SCRIPTS, "ort_artifacts.py"), source, folder], { cwd: folder, quiet: true });
      return folder;
    });
  } catch (error) {
    if (!(error instanceof BuildError)) throw error;
    say(error.message);
    return undefined;
  }
}

/** The path of the benchmark for WebGPU, which needs only the package and `webgpu` beside it. */
export async function gpuProgram(): Promise<string> {
  const outdir = join(root, "build/bench/gpu");
  await build({
    entryPoints: ["main", "player"].map((name) => join(BENCH, `gpu/${name}.ts`)),
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20",
    mainFields: ["module", "main"],
    external: ["ontrain", "webgpu", "onnxruntime-*"],
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
    outdir,
  });
  return join(outdir, "main.js");
}

/** The page's scripts, by path. The package itself is not bundled: it is served as it was built. */
export async function pageScripts(): Promise<Record<string, Uint8Array>> {
  const { outputFiles } = await build({
    entryPoints: [join(BENCH, "page/main.ts")],
    bundle: true,
    splitting: true,
    format: "esm",
    target: "es2022",
    external: ["ontrain"],
    outdir: "/page",
    write: false,
  });
  return Object.fromEntries(outputFiles.map((file) => [file.path, file.contents]));
}
