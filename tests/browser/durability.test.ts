// Chromium with a profile on disk. `npm run test:durability` runs these at full size: 50 kills, and 500 MB.
import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";

import { ensureBrowser } from "../../wasm/scripts/browsers.mjs";
import { installSaving } from "./support/saving.js";
import { ISOLATION_HEADERS, serve, type ServerOptions } from "./support/server.js";

const full = import.meta.env.MODE === "full";
const timeout = full ? 1_800_000 : 120_000;
/** What would only slow each start of the browser. */
const disabled = [
  "gpu",
  "software-rasterizer",
  "extensions",
  "component-extensions-with-background-pages",
  "component-update",
  "background-networking",
  "default-apps",
  "sync",
  "features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,SpareRendererForSitePerProcess,OptimizationHints",
].map((feature) => `--disable-${feature}`);

async function profileAndSite(script: string, routes: ServerOptions["routes"] = {}) {
  const profile = mkdtempSync(join(tmpdir(), "ontrain-profile-"));
  const page = `<!doctype html><script type="module">
    import * as ontrain from "/dist/web/index.js"; globalThis.ontrain = ontrain; ${script}</script>`;
  const server = await serve(process.cwd(), { headers: ISOLATION_HEADERS, routes: { "/": page, ...routes } });
  onTestFinished(async () => {
    await server.close();
    rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  });
  return { profile, url: server.url };
}

/** Runs in the page: checks what the last life left, and then saves without end. */
async function saveForEver(): Promise<void> {
  // Synchronous, so that the test knows of a save before it starts.
  const report = (event: string, value: unknown): void => {
    const request = new XMLHttpRequest();
    request.open("GET", `/report?event=${event}&value=${encodeURIComponent(String(value))}`, false);
    request.send();
  };
  try {
    let mark = await saving.load("indexeddb://a").catch((error: { code?: string }) => {
      if (error.code === "NOT_FOUND") return 0;
      throw error as Error;
    });
    report("loaded", mark);
    addEventListener("saving", () => report("started", mark));
    for (;;) {
      await saving.save("indexeddb://a", ++mark);
      report("saved", await saving.generations());
    }
  } catch (error) {
    report("error", error);
  }
}

test.skipIf(process.platform === "win32")(
  "a killed browser keeps its last save, or the one in flight",
  { timeout },
  async ({ signal }) => {
    const kills = full ? 50 : 3;
    const reports = new EventEmitter();
    const { profile, url } = await profileAndSite(
      `ontrain.configure({ threads: 1 }); (${installSaving.toString()})(70_000); (${saveForEver.toString()})();`,
      {
        "/report": (request, response) => {
          const query = new URL(request.url!, url).searchParams;
          reports.emit(query.get("event")!, query.get("value"));
          response.end();
        },
      },
    );
    let [saved, started, startedAt, saveMilliseconds, inside, inFlightKept] = [0, 0, 0, 0, 0, 0];
    const generations = new Set<string>();
    reports.on("started", (mark) => ([started, startedAt] = [Number(mark), performance.now()]));
    reports.on("saved", (count: string) => {
      [saved, saveMilliseconds] = [started, performance.now() - startedAt];
      generations.add(count);
    });

    const flags = ["--headless", "--no-sandbox", "--no-first-run", "--no-zygote", "--in-process-gpu", ...disabled];
    const executable = await ensureBrowser("chromium");
    for (let life = 0; life <= kills; life++) {
      const args = [...flags, "--remote-debugging-port=0", `--user-data-dir=${profile}`, url];
      const browser = spawn(executable, args, { detached: true, stdio: "ignore" });
      try {
        const loaded = Number((await once(reports, "loaded", { signal }))[0]);
        expect([saved, started]).toContain(loaded);
        if (loaded > saved) inFlightKept++;
        if (full) console.log(`Save ${loaded} is whole after ${life} kills, ${inside} of them inside a save`);
        saved = started = loaded;
        // One whole save shows that the dead one's chunks are cleared, and how long a save takes.
        await once(reports, "saved", { signal });
        await once(reports, "started", { signal });
        await sleep(((life * 0.618) % 1) * saveMilliseconds * (full ? 1.2 : 0.5));
        if (life < kills && started > saved) inside++;
      } finally {
        process.kill(-browser.pid!, "SIGKILL");
        await once(browser, "exit");
      }
    }
    console.log(`${kills} kills, ${inside} inside a save; ${inFlightKept} times the save in flight had committed`);
    expect(inside).toBeGreaterThanOrEqual(full ? kills / 2 : 1);
    expect([...generations]).toEqual(["1"]);
  },
);

test("a large checkpoint is saved and loaded with little extra heap", { timeout }, async () => {
  const [megabytes, allowed] = full ? [500, 64e6] : [60, 24e6];
  const { profile, url } = await profileAndSite("");
  const context = await chromium.launchPersistentContext(profile, { executablePath: await ensureBrowser("chromium") });
  onTestFinished(() => context.close());
  const page = await context.newPage();
  await page.goto(url);
  const saved = await page.evaluate(async (bytes) => {
    const model = "/tests/fixtures/basic/mlp.onnx";
    const features = (await ontrain.inspect(model)).parameters.at(-2)!.dims[1]!;
    const session = await ontrain.TrainingSession.create({
      model,
      head: { classes: Math.ceil(bytes / 4 / (features + 1)) },
    });
    const [before, start] = [await ontrain.runtimeInfo(), performance.now()];
    await session.checkpointState.save("indexeddb://large");
    const [after, seconds] = [await ontrain.runtimeInfo(), (performance.now() - start) / 1000];
    const sum = ((await session.checkpointState.getParameter("head.bias")).data as Float32Array).reduce(
      (a, b) => a + b,
    );
    return { extraBytes: after.heapBytes - before.usedBytes, seconds, sum };
  }, megabytes * 1e6);

  await page.reload();
  const loaded = await page.evaluate(async () => {
    const [[entry], start] = [await ontrain.CheckpointState.list(), performance.now()];
    const state = await ontrain.CheckpointState.load("indexeddb://large");
    const [{ heapBytes }, seconds] = [await ontrain.runtimeInfo(), (performance.now() - start) / 1000];
    const sum = ((await state.getParameter("head.bias")).data as Float32Array).reduce((a, b) => a + b);
    return { bytes: entry!.bytes, extraBytes: heapBytes - entry!.bytes, seconds, sum };
  });
  console.log({ saved, loaded });
  expect(loaded.bytes).toBeGreaterThanOrEqual(megabytes * 1e6);
  expect(loaded.sum).toBe(saved.sum);
  expect(Math.max(saved.extraBytes, loaded.extraBytes)).toBeLessThan(allowed);
});
