// What a visitor notices: the wait for the first step, a page that stutters, and a run that slows in the background.
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { openPage } from "../../browser/support/index.js";
import { routesOf } from "../../browser/support/server.js";
import { launchThrottling } from "../../browser/support/throttling.js";
import { median } from "../contest.js";
import { artifactFolder, modelFolder } from "../prepare.js";

const ROUNDS = 5;

/** As source text, since Vitest would rewrite an `import()` inside a function. */
const FIRST_STEP = {
  ontrain: `
    const { TrainingSession } = await import("/dist/web/index.js");
    const session = await TrainingSession.create({ model: "/models/model.onnx", loss: "crossEntropy" });
    const feeds = { input: { type: "float32", data: input, dims: [64, 784] }, labels: { type: "int64", data: labels, dims: [64] } };
    const { loss } = await session.step(feeds);`,
  ort: `
    const ort = await import("/node_modules/onnxruntime-web-training/dist/ort.training.wasm.min.mjs");
    const session = await ort.TrainingSession.create({
      checkpointState: "/artifacts/checkpoint",
      trainModel: "/artifacts/training_model.onnx",
      optimizerModel: "/artifacts/optimizer_model.onnx",
    });
    const feeds = { input: new ort.Tensor(input, [64, 784]), labels: new ort.Tensor(labels) };
    const [loss] = (await session.runTrainStep(feeds))[session.trainingOutputNames[0]].data;
    await session.runOptimizerStep();`,
};

function timeFirstStep(page: Page, code: string): Promise<{ milliseconds: number; loss: number }> {
  return page.evaluate(`(async () => {
    const input = Float32Array.from({ length: 64 * 784 }, (_, at) => Math.sin(at));
    const labels = new BigInt64Array(64);
    const start = performance.now();
    ${code}
    return { milliseconds: performance.now() - start, loss };
  })()`);
}

test("from import to the end of the first mlp step", async () => {
  const artifacts = await artifactFolder("mlp");
  const routes = { "/": "", ...routesOf("/models", await modelFolder("mlp")), ...routesOf("/artifacts", artifacts) };
  const times = { ontrain: [] as number[], ort: [] as number[] };
  for (let round = 0; round < ROUNDS; round++) {
    const losses = [];
    for (const library of ["ontrain", "ort"] as const) {
      // Each page has a new origin and an empty cache, and each library its default settings.
      const { page } = await openPage({ routes });
      const { milliseconds, loss } = await timeFirstStep(page, FIRST_STEP[library]);
      await page.close();
      times[library].push(Math.round(milliseconds));
      losses.push(loss);
    }
    expect(losses[0]).toBeCloseTo(losses[1]!, 3);
  }
  const share = median(times.ontrain) / median(times.ort);
  console.log(`ms: ${JSON.stringify(times)}\nratio of the medians: ${share.toFixed(3)} (target: at most 0.25)`);
});

test.for(["a URL", "bytes"])(
  "main-thread tasks while MiniLM loads from %s, trains, saves and exports",
  async (from) => {
    const { page } = await openPage({ routes: routesOf("/models", await modelFolder("encoder")) });
    const { longTasks, control, longestGap } = await page.evaluate(async (fromBytes) => {
      const pause = () => new Promise((resolve) => setTimeout(resolve, 100));
      const model = fromBytes ? await (await fetch("/models/model.onnx")).arrayBuffer() : "/models/model.onnx";
      const ids = Int32Array.from({ length: 24 * 64 }, (_, at) => (at * 7919) % 30000);
      const data = { input_ids: ontrain.tensor(ids, [24, 64]), labels: ontrain.tensor(new Int32Array(24)) };
      await pause();

      const durations: number[] = [];
      const observer = new PerformanceObserver((list) =>
        durations.push(...list.getEntries().map((task) => task.duration)),
      );
      observer.observe({ type: "longtask" });
      let [last, longestGap] = [performance.now(), 0];
      const timer = setInterval(() => {
        longestGap = Math.max(longestGap, performance.now() - last);
        last = performance.now();
      }, 4);
      const session = await ontrain.TrainingSession.create({ model, loss: "crossEntropy" });
      await session.fit(data, { batchSize: 8, checkpoint: "indexeddb://encoder" });
      await session.exportModelForInferencing();
      await pause();
      clearInterval(timer);
      const longTasks = durations.splice(0);

      // A task that is known to be long shows that the observer works.
      for (const end = performance.now() + 70; performance.now() < end;);
      await pause();
      return { longTasks, control: durations.length, longestGap };
    }, from === "bytes");
    expect(control).toBe(1);
    console.log(`tasks over 50 ms: [${longTasks.join(", ")}] (target: none)`);
    console.log(`longest wait of a 4 ms timer: ${longestGap.toFixed(0)} ms`);
  },
);

test("the pace of fit in a hidden tab", async () => {
  const { server } = await openPage({ routes: routesOf("/models", await modelFolder("mlp")) });
  const browser = await launchThrottling();
  const [other, page] = [await browser.newPage(), await browser.newPage()];
  await page.goto(server.url);

  const measure = () =>
    page.evaluate(async () => {
      const rows = 64 * 100;
      const input = ontrain.tensor(new Float32Array(rows * 784).map(Math.random), [rows, 784]);
      const labels = ontrain.tensor(new Int32Array(rows).map(() => 10 * Math.random()));
      const session = await ontrain.TrainingSession.create({ model: "/models/model.onnx", loss: "crossEntropy" });
      let ticks = 0;
      const timer = setInterval(() => ticks++, 20);
      const start = performance.now();
      await session.fit({ input, labels }, { batchSize: 64, epochs: 4 });
      const seconds = (performance.now() - start) / 1000;
      clearInterval(timer);
      await session.release();
      return { state: document.visibilityState, steps: 400 / seconds, ticks: ticks / seconds };
    });

  await measure();
  const ratios = [];
  for (let round = 0; round < 3; round++) {
    await page.bringToFront();
    const visible = await measure();
    await other.bringToFront();
    const hidden = await measure();
    expect([visible.state, hidden.state]).toEqual(["visible", "hidden"]);
    expect(hidden.ticks, "timers are throttled").toBeLessThan(visible.ticks / 4);
    ratios.push(hidden.steps / visible.steps);
  }
  console.log(`steps a second, hidden over visible: ${ratios.map((ratio) => ratio.toFixed(2)).join(", ")}`);
});
