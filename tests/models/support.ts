// Pretrained models and PyTorch's results for them, made on first use and kept in the cache outside the checkout.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";

import { cache, root, run, say } from "../../wasm/scripts/host.mjs";
import { loadFixture } from "../node/support/index.js";

const FIXTURE_SCRIPTS = join(root, "tests/fixtures/scripts");

export const FASHION_MNIST = process.env.ONTRAIN_FASHION_MNIST ?? "/usr/share/datasets/fashion-mnist";
const FORTUNES = process.env.ONTRAIN_FORTUNES ?? "/usr/share/games/fortunes";

export function requireFashionMnist(): void {
  if (existsSync(FASHION_MNIST)) return;
  throw new Error(
    "Install Debian's dataset-fashion-mnist, or set ONTRAIN_FASHION_MNIST to the folder of its .gz files",
  );
}

function requireFortunes(): void {
  if (existsSync(FORTUNES)) return;
  throw new Error("Install Debian's fortunes, or set ONTRAIN_FORTUNES to the folder of its files");
}

function requireEspeak(): void {
  if (spawnSync("espeak-ng", ["--version"]).error) throw new Error("Install espeak-ng");
}

/** The interpreter that `variable` names, or else that of a virtual environment in the cache. */
async function pythonWith(requirements: string, name: string, variable: string): Promise<string> {
  const own = process.env[variable];
  if (own) return own;
  const python = join(cache, "models", name, "bin/python");
  say(`setting up ${requirements} in a virtual environment (set ${variable} to use your own)`);
  await run("python3", ["-m", "venv", join(cache, "models", name)]);
  await run(python, ["-m", "pip", "install", "--quiet", "-r", join(FIXTURE_SCRIPTS, requirements)]);
  return python;
}

export const pythonWithTorch = () => pythonWith("requirements.txt", "python", "ONTRAIN_PYTHON");
/** Optimum needs older versions of PyTorch and transformers. */
const pythonWithOptimum = () => pythonWith("requirements-optimum.txt", "python-optimum", "ONTRAIN_OPTIMUM_PYTHON");

interface Preparation {
  script: string;
  requires?: () => void;
  python?: () => Promise<string>;
}

const PREPARATIONS = {
  minilm: { script: "prepare.py", requires: requireFortunes },
  resnet18: { script: "prepare.py", requires: requireFashionMnist },
  smollm2: { script: "prepare.py" },
  search: { script: "prepare_objectives.py", requires: requireFortunes },
  preferences: { script: "prepare_objectives.py", requires: requireFortunes },
  answers: { script: "prepare_objectives.py", requires: requireFortunes },
  federated: { script: "prepare_federated.py", requires: requireFashionMnist },
  backbone: { script: "prepare_backbone.py", python: pythonWithOptimum },
  whisper: { script: "prepare_whisper.py", requires: requireEspeak, python: pythonWithOptimum },
} satisfies Record<string, Preparation>;

/** The folder that a script fills for a model or a task. It writes `reference.safetensors` last. */
export async function preparedModel(name: keyof typeof PREPARATIONS): Promise<string> {
  const folder = join(cache, "models", name);
  if (existsSync(join(folder, "reference.safetensors"))) return folder;
  const { script, requires, python = pythonWithTorch }: Preparation = PREPARATIONS[name];
  requires?.();
  const env = { PYTHONPATH: FIXTURE_SCRIPTS, ONTRAIN_FORTUNES: FORTUNES, ONTRAIN_FASHION_MNIST: FASHION_MNIST };
  const interpreter = await python();
  say(`preparing ${name} in PyTorch`);
  await run(interpreter, ["-B", join(root, "tests/models/scripts", script), join(cache, "models"), name], { env });
  return folder;
}

/** What the script saved, with `batches` as the data of `fit`: the groups `split0`, `split1` and so on. */
export async function preparedReference<Info>(name: keyof typeof PREPARATIONS) {
  const folder = await preparedModel(name);
  const { info, group } = loadFixture<Info>(join(folder, "reference"));
  const batches = (split: string, length: number) => () => Array.from({ length }, (_, i) => group(`${split}${i}`));
  return { folder, info, group, batches };
}

export function megabytes(bytes: number): string {
  return `${(bytes / 1e6).toFixed(1)} MB`;
}

export function percent(fraction = NaN): string {
  return `${(100 * fraction).toFixed(2)}%`;
}
