import { execFile } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Worker } from "node:worker_threads";
import { configure, OntrainError, runtimeInfo, shutdown, TrainingSession } from "ontrain";
import { afterEach, describe, expect, test } from "vitest";
import { temporary } from "./api/support.js";
import { fixtureModel, loadFixture, randomFloats } from "./support/index.js";

const batch = loadFixture("basic/mlp").group("batch0");
const create = () => TrainingSession.create({ model: fixtureModel("basic/mlp"), loss: "crossEntropy" });

/** Runs a module in a process of its own, which must end by itself, and gives what it printed. */
async function runAlone(code: string): Promise<unknown> {
  const args = ["--input-type=module", "--eval", code];
  return JSON.parse((await promisify(execFile)(process.execPath, args, { timeout: 40_000 })).stdout);
}

afterEach(async () => {
  await shutdown();
  configure({});
});

describe("configure", () => {
  test.each<[any, RegExp]>([
    [{ threads: 0 }, /`threads` must be a whole number/],
    [{ threads: 1.5 }, /`threads`/],
    [{ threads: 1000 }, /`threads`/],
    [{ worker: "yes" }, /`worker` must be true or false/],
    [{ maxMemoryBytes: NaN }, /`maxMemoryBytes`/],
    [{ assetsUrl: 3 }, /`assetsUrl`/],
    [{ numThreads: 2 }, /no option `numThreads`.*threads, worker/],
    [undefined, /must be an object/],
  ])("refuses %j", (options, message) => {
    expect(() => configure(options)).toThrow(OntrainError);
    expect(() => configure(options)).toThrow(message);
  });

  test("once started, accepts only equal options, until a shutdown", async () => {
    configure({ threads: 1 });
    expect(await runtimeInfo()).toMatchObject({ threads: 1, worker: false });
    configure({ threads: 1, worker: false });
    expect(() => configure({ threads: 3 })).toThrow(/already started with another `threads`/);
    await shutdown();
    configure({ threads: 3 });
    expect(await runtimeInfo()).toMatchObject({ threads: 3 });
  });

  test("maxMemoryBytes bounds the heap, and a step that needs more leaves the session usable", async () => {
    const maxMemoryBytes = 24 * 2 ** 20;
    configure({ threads: 1, maxMemoryBytes });
    const session = await create();
    await expect(session.predict({ input: randomFloats([300_000, 20]) })).rejects.toMatchObject({
      code: "OUT_OF_MEMORY",
    });
    expect((await session.step(batch)).loss).toBeGreaterThan(0);
    expect((await runtimeInfo()).heapBytes).toBeLessThanOrEqual(maxMemoryBytes);
  });

  test("assetsUrl names the folder to load from, and files of another build are refused", async () => {
    const folder = dirname(temporary());
    configure({ threads: 1, assetsUrl: folder });
    await expect(runtimeInfo()).rejects.toThrow(`Could not load file://${folder}/engine-`);

    cpSync("dist/assets", folder, { recursive: true });
    const { simd } = await runtimeInfo();
    await shutdown();

    const file = join(folder, `engine-${simd === "relaxed" ? "relaxed" : "threads"}.wasm`);
    writeFileSync(file, Buffer.concat([readFileSync(file).subarray(0, -1), Buffer.from("x")]));
    await expect(runtimeInfo()).rejects.toThrow(/belongs to another version/);
  });
});

describe.each([false, true])("with worker: %s", (worker) => {
  test("shutdown releases objects and pending calls, and the next call starts afresh", async () => {
    configure({ worker, threads: 2 });
    const old = await create();
    const { loss } = await old.step(batch);
    expect(await runtimeInfo()).toMatchObject({ worker, threads: 2 });

    const pending = old.step(batch).catch((error: unknown) => error);
    await shutdown();
    expect(await pending).toMatchObject({ code: "RELEASED" });
    const fresh = await create();
    await expect(old.step(batch)).rejects.toMatchObject({ code: "RELEASED" });
    await old.release();
    expect((await fresh.step(batch)).loss).toBe(loss);
  });

  test("shutdown interrupts a start", async () => {
    configure({ worker });
    const starting = runtimeInfo().catch((error: unknown) => error);
    await shutdown();
    expect(await starting).toMatchObject({ code: "RELEASED" });
  });

  test("idle threads use no CPU, and the process ends by itself", async () => {
    const idleMilliseconds = await runAlone(`
      import { configure, tensor, TrainingSession } from "ontrain";
      import { setTimeout as sleep } from "node:timers/promises";
      configure({ worker: ${worker}, threads: 3 });
      const session = await TrainingSession.create({ model: "tests/fixtures/basic/mlp.onnx" });
      await session.predict({ input: tensor(new Float32Array(20 * 20000), [20000, 20]) });
      // The compiler may still be at work in the background, so the quietest interval counts.
      let least = Infinity;
      for (let round = 0; round < 30 && least > 5; round++) {
        const before = process.cpuUsage();
        await sleep(300);
        const { user, system } = process.cpuUsage(before);
        least = Math.min(least, (user + system) / 1000);
      }
      console.log(least);`);
    expect(idleMilliseconds).toBeLessThanOrEqual(5);
  });
});

test("a loop of calls in place lets timers run", async () => {
  const session = await create();
  const timer = AbortSignal.timeout(20);
  for (let step = 0; step < 100_000 && !timer.aborted; step++) await session.step(batch);
  expect(timer.aborted).toBe(true);
});

test("when the worker dies, pending calls reject, its objects are released and a new session works", async () => {
  configure({ worker: true, threads: 1 });
  const spawned = new Promise<Worker>((resolve) => process.once("worker", resolve));
  const old = await create();
  const worker = await spawned;
  // The download never ends, so this call is sure to be pending.
  const pending = TrainingSession.create({ model: new Response(new ReadableStream()) }).catch(
    (error: unknown) => error,
  );
  await sleep(10);
  await worker.terminate();
  expect(await pending).toMatchObject({ code: "RUNTIME", message: "The worker was stopped." });
  await expect(old.step(batch)).rejects.toMatchObject({ code: "RELEASED" });
  expect((await (await create()).step(batch)).loss).toBeGreaterThan(0);
});

test("importing has no side effects, and running adds no global", async () => {
  const added = await runAlone(`
    const before = new Set(Reflect.ownKeys(globalThis));
    const added = () => Reflect.ownKeys(globalThis).filter((key) => typeof key === "string" && !before.has(key));
    const started = [];
    process.on("worker", () => started.push("a worker"));
    for (const name of ["validate", "compile", "Memory"]) {
      const note = (how) => (...args) => (started.push(name), how(...args));
      const construct = note((target, args) => new target(...args));
      WebAssembly[name] = new Proxy(WebAssembly[name], { apply: note(Reflect.apply), construct });
    }
    await import("./dist/web/index.js");
    const { runtimeInfo } = await import("ontrain");
    await new Promise((resolve) => setTimeout(resolve, 50));
    const byImport = [...added(), ...started];
    await runtimeInfo();
    console.log(JSON.stringify({ byImport, byRunning: added(), noticed: started.includes("Memory") }));`);
  expect(added).toEqual({ byImport: [], byRunning: [], noticed: true });
});
