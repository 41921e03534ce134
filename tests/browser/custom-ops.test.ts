import { readdirSync, readFileSync } from "node:fs";
import type { CustomOp, Feeds } from "ontrain";
import { afterAll, beforeAll, expect, test } from "vitest";

import { GuideProject } from "../node/support/custom-ops.js";
import { expectClose, loadFixture, toNumbers } from "../node/support/index.js";
import { openPage } from "./support/index.js";

const project = new GuideProject();
const { info, group } = loadFixture<{ losses: number[] }>("custom/snake");
const routes: Record<string, string | Uint8Array> = {};

// Trains in all three ways, as a page's module or as a worker.
const PROGRAM = `
  import { runtimeInfo, tensor } from "/dist/web/index.js";
  import { train } from "./train.js";
  export const batch = {
    input: tensor(${JSON.stringify(toNumbers(group("batch0").input ?? []))}, [12, 4]),
    labels: tensor(${JSON.stringify(toNumbers(group("batch0").labels ?? []))}, [12], "int64"),
  };
  export async function run() {
    const runs = [];
    for (const way of ["module", "library", "function"]) runs.push((await train(way, batch)).losses);
    return { runs, worker: (await runtimeInfo()).worker };
  }
  if (!globalThis.document) run().then(postMessage, (error) => postMessage({ error: String(error) }));`;

interface Outcome {
  runs: number[][];
  worker: boolean;
}

beforeAll(() => {
  project.compile("snake.c", "snake.wasm");
  for (const file of readdirSync(project.folder).filter((name) => name.startsWith("snake"))) {
    routes[`/guide/${file}`] = readFileSync(project.path(file));
  }
  routes["/guide/train.js"] = readFileSync(project.path("train.js"), "utf8").replace(
    '"ontrain"',
    '"/dist/web/index.js"',
  );
  routes["/guide/program.js"] = PROGRAM;
}, 600_000);
afterAll(() => {
  project.remove();
});

// As text, since Vitest would rewrite an `import()`.
const RUN = 'import("/guide/program.js").then((program) => program.run())';
const RUN_IN_WORKER =
  'new Promise((resolve) => (new Worker("/guide/program.js", { type: "module" }).onmessage = ({ data }) => resolve(data)))';

test.each([
  { place: "a page", script: RUN, isolated: true, worker: true },
  { place: "a page without isolation", script: RUN, isolated: false, worker: true },
  {
    place: "a page's own thread",
    script: `ontrain.configure({ worker: false }), ${RUN}`,
    isolated: true,
    worker: false,
  },
  { place: "the user's worker", script: RUN_IN_WORKER, isolated: true, worker: false },
])("all three ways train as PyTorch does in $place", async ({ script, isolated, worker }) => {
  const { page } = await openPage({ routes, isolated });
  const outcome = await page.evaluate<Outcome>(script);
  expect(outcome).toMatchObject({ worker, runs: { length: 3 } });
  for (const losses of outcome.runs) expectClose(losses, info.losses, { relative: 1e-5 });
});

test("an inline operator needs worker: false, and the error says so", async () => {
  const { page } = await openPage({ routes });
  const program = await page.evaluateHandle<{ batch: Feeds }>('import("/guide/program.js")');
  const { refusal, loss } = await page.evaluate(async ({ batch }) => {
    const customOps: CustomOp[] = await ontrain.loadCustomOps("/guide/snake.js");
    const create = () =>
      ontrain.TrainingSession.create({ model: "/guide/snake.onnx", loss: "crossEntropy", customOps });
    const refusal = await create().catch(String);
    await ontrain.shutdown();
    ontrain.configure({ worker: false });
    return { refusal, ...(await (await create()).step(batch)) };
  }, program);
  expect(refusal).toMatch(/com\.example::Snake.*worker: false/);
  expectClose(loss, info.losses[0]);
});
