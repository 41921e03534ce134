// The WebGPU back end as a page uses it: in the core's worker, on Chromium's SwiftShader. tests/gpu has the rest.
import { expect, onTestFinished, test } from "vitest";

import { expectClose } from "../node/support/index.js";
import { launchChromium, SWIFTSHADER } from "./support/chromium.js";
import { openPage } from "./support/index.js";

const MODEL = "tests/fixtures/basic/batchnorm-dropout.onnx";

test("fit gives the CPU's losses and weights, and resumes from IndexedDB", { timeout: 180_000 }, async () => {
  const { server } = await openPage();
  const browser = await launchChromium(SWIFTSHADER);
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(server.url);
  const [onGpu, onCpu] = await page.evaluate(async (model) => {
    const pixels = Float32Array.from({ length: 12 * 72 }, (_, index) => Math.sin(index * index));
    const labels = Int32Array.from({ length: 12 }, (_, row) => row % 3);
    const data = { input: ontrain.tensor(pixels, [12, 2, 6, 6]), labels: ontrain.tensor(labels) };
    async function visit(backend: "cpu" | "webgpu", epochs: number) {
      const session = await ontrain.TrainingSession.create({
        model,
        loss: "crossEntropy",
        optimizer: "sgd",
        seed: 1,
        backend,
      });
      const history = await session.fit(data, { epochs, batchSize: 4, checkpoint: `indexeddb://${backend}` });
      const weights = [...(await session.toBuffer(false))];
      await session.release();
      return { backend: session.backend, losses: history.map(({ loss }) => loss), weights };
    }
    await visit("webgpu", 1);
    return [await visit("webgpu", 3), await visit("cpu", 3)];
  }, MODEL);
  expect(onGpu.backend).toBe("webgpu");
  expectClose(onGpu.losses, onCpu.losses);
  expectClose(onGpu.weights, onCpu.weights);
});

test("a browser that offers no adapter is refused with the reason", async () => {
  const { page } = await openPage();
  const refusal = await page.evaluate(
    (model) => ontrain.TrainingSession.create({ model, backend: "webgpu" }).then(String, String),
    MODEL,
  );
  expect(refusal).toContain("no adapter");
});
