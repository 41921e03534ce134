// How the runtime starts, falls back and recovers in a page. Faults are put into the scripts as they are served.
import { readFileSync } from "node:fs";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { openPage } from "./support/index.js";
import type { Route } from "./support/server.js";

const ENGINE = "/dist/assets/engine-relaxed.js";

/** Serves the threaded engine with `fault` run first, in the worker of that name. */
function withFault(worker: "ontrain-core" | "em-pthread", fault: string) {
  return { routes: { [ENGINE]: `if (self.name === "${worker}") { ${fault} }\n${readFileSync(`.${ENGINE}`, "utf8")}` } };
}

const refuseSharedMemoryAbove = (pages: number) => `
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, { construct(Memory, [options]) {
    if (options.shared && options.maximum > ${pages}) throw new RangeError("could not allocate memory");
    return new Memory(options);
  } });`;

const BLOCK_FOR_EVER = "WebAssembly.instantiate = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);";

/** Trains a little, and gives `runtimeInfo`, or the error. */
function train(page: Page, options: object = { threads: 2 }) {
  return page.evaluate(async (options) => {
    try {
      ontrain.configure(options);
      const model = "/tests/fixtures/basic/mlp.onnx";
      const session = await ontrain.TrainingSession.create({ model, loss: "crossEntropy" });
      const feeds = { input: ontrain.tensor(new Float32Array(20).fill(1), [1, 20]), labels: ontrain.tensor([2]) };
      const [first, second] = [await session.step(feeds), await session.step(feeds)];
      return { learned: second.loss < first.loss, ...(await ontrain.runtimeInfo()) };
    } catch (error) {
      return { code: (error as { code: string }).code, message: (error as Error).message };
    }
  }, options);
}

const because = (pattern: RegExp) => ({ learned: true, fallbackReason: expect.stringMatching(pattern) });

test("an isolated page gets a worker, threads and relaxed SIMD, from one script and one binary", async () => {
  const { page, server } = await openPage();
  expect(server.requests.filter((path) => path.includes("/assets/"))).toEqual([]);
  const info = await train(page);
  expect(info).toMatchObject({ learned: true, worker: true, threads: 2, simd: "relaxed" });
  expect(info).not.toHaveProperty("fallbackReason");
  const assets = new Set(server.requests.filter((path) => path.includes("/assets/")));
  expect(assets).toEqual(new Set([ENGINE, "/dist/assets/engine-relaxed.wasm"]));

  await page.evaluate(() => ontrain.shutdown());
  await expect.poll(() => page.workers().length, { timeout: 20_000 }).toBe(0);
});

test("without isolation there is one thread", async () => {
  const { page } = await openPage({ isolated: false });
  expect(await train(page)).toMatchObject({ worker: true, threads: 1, ...because(/not cross-origin isolated/) });
});

test("with worker: false a page has one thread, and no worker", async () => {
  const { page } = await openPage();
  expect(await train(page, { worker: false, threads: 2 })).toMatchObject({ threads: 1, ...because(/main thread/) });
  expect(page.workers()).toEqual([]);
});

test("without relaxed SIMD there are still threads", async () => {
  const { page } = await openPage();
  await page.evaluate(() => {
    const validate = WebAssembly.validate;
    WebAssembly.validate = (bytes) => !(bytes as Uint8Array).join().includes("253,133,2") && validate(bytes);
  });
  expect(await train(page)).toMatchObject({ threads: 2, simd: "simd128", ...because(/no relaxed SIMD/) });
});

test("where a large shared memory is refused, a smaller one is used", async () => {
  const { page } = await openPage(withFault("ontrain-core", refuseSharedMemoryAbove(2 ** 14)));
  expect(await train(page)).toMatchObject({ threads: 2, ...because(/stops at 1024 MiB/) });
});

test.each([
  ["shared memory is refused", "ontrain-core", refuseSharedMemoryAbove(0), /Shared memory was refused/],
  ["workers cannot nest", "ontrain-core", "delete self.Worker;", /threads did not start/],
  ["a thread fails", "em-pthread", "throw new Error('no threads today');", /no threads today/],
  ["a thread never answers", "em-pthread", "await new Promise(() => {});", /took more than/],
  ["the core blocks as it starts", "ontrain-core", BLOCK_FOR_EVER, /threaded build did not start/],
] as const)("where %s, there is one thread", async (_, worker, fault, reason) => {
  const { page } = await openPage(withFault(worker, fault));
  expect(await train(page)).toMatchObject({ worker: true, threads: 1, ...because(reason) });
});

test("where the first start hangs on making a thread, as in Firefox, the second has threads", async () => {
  const hangOnce = `
    const request = new XMLHttpRequest();
    request.open("GET", "/starts", false);
    request.send();
    if (request.responseText === "1") self.Worker = function () { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); };`;
  let starts = 0;
  const count: Route = (_, response) => void response.setHeader("Cache-Control", "no-store").end(String(++starts));
  const { page } = await openPage({ routes: { ...withFault("ontrain-core", hangOnce).routes, "/starts": count } });
  expect(await train(page)).toMatchObject({ learned: true, threads: 2, simd: "relaxed" });
  expect(starts).toBe(2);
});

test("where a policy forbids workers, the core runs on the page, unless a worker was asked for", async () => {
  const { page } = await openPage({ headers: { "Content-Security-Policy": "worker-src 'none'" } });
  expect(await train(page, { worker: true })).toMatchObject({
    code: "RUNTIME",
    message: expect.stringContaining("in a worker"),
  });
  expect(await train(page, {})).toMatchObject({ worker: false, threads: 1, ...because(/main thread instead/) });
});

test("a policy that forbids WebAssembly is named", async () => {
  const { page } = await openPage({ headers: { "Content-Security-Policy": "script-src 'self'" } });
  const message = expect.stringContaining("Add 'wasm-unsafe-eval'");
  expect(await train(page)).toEqual({ code: "RUNTIME", message });
});

test("a page in place of the binary is named, and assetsUrl mends it", async () => {
  const fallbackPage: Route = (_, response) => response.setHeader("Content-Type", "text/html").end("<!doctype html>");
  const { page, server } = await openPage({ routes: { "/wrong/engine-relaxed.wasm": fallbackPage } });
  const message = expect.stringContaining(`${server.url}/wrong/engine-relaxed.wasm: the server sent text/html`);
  expect(await train(page, { assetsUrl: "/wrong" })).toEqual({ code: "RUNTIME", message });
  expect(await train(page, { assetsUrl: "dist/assets" })).toMatchObject({ learned: true, worker: true });
});

test("when the worker is killed during fit, it rejects, and a new session resumes from the checkpoint", async () => {
  const { page } = await openPage();
  const outcome = await page.evaluate(async () => {
    const workers: Worker[] = [];
    globalThis.Worker = class extends Worker {
      constructor(url: string | URL, options?: WorkerOptions) {
        super(url, options);
        workers.push(this);
      }
    };
    const create = () =>
      ontrain.TrainingSession.create({ model: "/tests/fixtures/basic/mlp.onnx", loss: "crossEntropy" });
    const values = Float32Array.from({ length: 160 }, (_, at) => Math.sin(at));
    const data = { input: ontrain.tensor(values, [8, 20]), labels: ontrain.tensor([0, 1, 2, 3, 4, 0, 1, 2]) };
    const options = { batchSize: 1, checkpoint: { location: "indexeddb://run", everySteps: 3 } };

    const first = await create();
    const codeOf = (error: { code: string }) => error.code;
    const kill = ({ step }: { step: number }) => step === 5 && workers[0]?.terminate();
    const died = await first.fit(data, { ...options, onStep: kill }).catch(codeOf);
    const afterwards = await first.predict(data).catch(codeOf);
    const resumed: number[] = [];
    await (await create()).fit(data, { ...options, onStep: ({ step }) => resumed.push(step) });
    return { died, afterwards, resumed };
  });
  expect(outcome).toEqual({ died: "RUNTIME", afterwards: "RELEASED", resumed: [4, 5, 6, 7, 8] });
});
