// Pretrained models and PyTorch's results for them, made on first use and kept in the cache outside the checkout.
import { existsSync } from "node:fs";
import { join } from "node:path";

import { cache, root, run, say } from "../../wasm/scripts/host.mjs";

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

export async function pythonWithTorch(): Promise<string> {
  if (process.env.ONTRAIN_PYTHON) return process.env.ONTRAIN_PYTHON;
  const python = join(cache, "models/python/bin/python");
  say("setting up PyTorch in a virtual environment (set ONTRAIN_PYTHON to use your own)");
  await run("python3", ["-m", "venv", join(cache, "models/python")]);
  await run(python, ["-m", "pip", "install", "--quiet", "-r", join(FIXTURE_SCRIPTS, "requirements.txt")]);
  return python;
}

/** The folder that scripts/prepare.py fills for a model. It writes `reference.safetensors` last. */
export async function preparedModel(name: "minilm" | "resnet18" | "smollm2"): Promise<string> {
  const folder = join(cache, "models", name);
  if (existsSync(join(folder, "reference.safetensors"))) return folder;
  if (name === "minilm") requireFortunes();
  if (name === "resnet18") requireFashionMnist();
  const env = { PYTHONPATH: FIXTURE_SCRIPTS, ONTRAIN_FORTUNES: FORTUNES, ONTRAIN_FASHION_MNIST: FASHION_MNIST };
  const python = await pythonWithTorch();
  say(`downloading ${name} and running it in PyTorch`);
  await run(python, ["-B", join(root, "tests/models/scripts/prepare.py"), join(cache, "models"), name], { env });
  return folder;
}

export function percent(fraction = NaN): string {
  return `${(100 * fraction).toFixed(2)}%`;
}
