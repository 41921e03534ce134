// A thread of the pool that dies must not leave the caller waiting. That would block this process, so each test has its own.
import { execFile } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";

import { temporary } from "./api/support.js";

const PRELUDE = `
  import { configure, shutdown, tensor, TrainingSession } from "ontrain";
  const create = () => TrainingSession.create({ model: "tests/fixtures/basic/mlp.onnx", loss: "crossEntropy" });
  const batch = { input: tensor(new Float32Array(20 * 20000), [20000, 20]), labels: tensor(new Int32Array(20000)) };
  const failureOf = (work) => work.then(() => "none", ({ code, message }) => code + ": " + message);`;

/** Runs `code`, which leaves `old` and `failure`, and then tries that session and a new one. */
async function expectRecovery(code: string, failure: RegExp): Promise<void> {
  const program = `${PRELUDE} ${code}
    console.log(JSON.stringify([failure, await failureOf(old.step(batch)), await failureOf((await create()).step(batch))]));`;
  const options = { timeout: 40_000, killSignal: "SIGKILL" } as const;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", program], options);
  expect(JSON.parse(stdout)).toEqual([expect.stringMatching(failure), expect.stringMatching(/^RELEASED/), "none"]);
}

test("a thread that is killed between tasks does not hang the next step or shutdown", async () => {
  const code = `
    configure({ threads: 2 });
    const spawned = new Promise((resolve) => process.once("worker", resolve));
    const old = await create();
    await old.step(batch);
    await (await spawned).terminate();
    const failure = (await failureOf(old.step(batch))) + ", " + (await failureOf(shutdown()));`;
  await expectRecovery(code, /^none, none$/);
});

/** Once a thread has found its entry point, empties its function table, so that its first task traps or ends it. */
const SABOTAGE = `
  if (process.env.FATE && (await import("node:worker_threads")).workerData === "em-pthread") {
    const { get } = WebAssembly.Table.prototype;
    WebAssembly.Table.prototype.get = function (index) {
      const entry = get.call(this, index);
      for (let at = 0; at < this.length; at++) this.set(at, null);
      return (argument) => {
        try {
          return entry(argument);
        } finally {
          if (process.env.FATE === "ends") process.exit();
        }
      };
    };
  }`;

test.each([
  ["traps", false, /^RUNTIME: The core crashed/],
  ["traps", true, /^RUNTIME: The core crashed/],
  ["ends", false, /^RUNTIME: .*a thread was stopped/],
])("a thread that %s inside a task is RUNTIME, with worker: %s", async (fate, worker, failure) => {
  const assets = temporary("assets");
  cpSync("dist/assets", assets, { recursive: true });
  for (const name of readdirSync(assets).filter((each) => each.endsWith(".node.mjs"))) {
    writeFileSync(join(assets, name), SABOTAGE + readFileSync(join(assets, name), "utf8"));
  }
  // On a busy machine, the caller may take all of a step's tasks itself.
  const code = `
    configure({ threads: 2, worker: ${worker}, assetsUrl: ${JSON.stringify(assets)} });
    process.env.FATE = "${fate}";
    const old = await create();
    delete process.env.FATE;
    let failure = "none";
    while (failure === "none") failure = await failureOf(old.step(batch));`;
  await expectRecovery(code, failure);
});
