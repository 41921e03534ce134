import { join } from "node:path";
import { cached, root, run } from "../../wasm/scripts/host.mjs";
import { pythonWithTorch } from "./support.js";

// Raise it when the script comes to write something else.
const VERSION = 1;

/** A folder like tests/fixtures/data, but with whole vocabularies and real photos. */
export function preparedData(): Promise<string> {
  return cached(`models/data-${VERSION}`, async (folder) => {
    await run(await pythonWithTorch(), ["-B", join(root, "tests/fixtures/scripts/data.py"), folder]);
    return folder;
  });
}
