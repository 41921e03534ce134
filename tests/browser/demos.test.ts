// The demos that need no pretrained model. tests/models has the others.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { buildModel, fixtureModel, fixturePath, node, readModel } from "../node/support/index.js";
import { download, expectToFit, openDemo, press, textOf, trainAcrossReload } from "./support/demos.js";
import { writeFashionFolders } from "./support/fashion-folders.js";

const MARKUP = "<img src=x onerror=alert(1)>";

function upload(page: Page, selector: string, name: string, contents: Uint8Array | string): Promise<void> {
  return page.setInputFiles(selector, { name, mimeType: "application/octet-stream", buffer: Buffer.from(contents) });
}

test("the front page names the runtime and leads to the six demos", async () => {
  const page = await openDemo("");
  await textOf(page, "#runtime", /^\d threads? · (relaxed SIMD|SIMD128)$/);
  expect(await page.locator(".cards a").count()).toBe(6);
  await expectToFit(page, "front");
});

test("a network learns Fashion-MNIST across a reload, and its export runs in onnxruntime-web", async () => {
  const page = await openDemo("fashion/");
  await trainAcrossReload(page);
  const verdict = await textOf(page, "#verdict", /onnxruntime-web/);
  expect(Number(/([\d.]+)%/.exec(verdict)?.[1])).toBeGreaterThan(80);
  expect(await page.locator("#grid .good").count()).toBeGreaterThan(16);
  expect(readModel(await download(page, "fashion.onnx")).graph.output[0]?.name).toBe("logits");
  await expectToFit(page, "fashion");

  await press(page, "Start over");
  await textOf(page, "#train", /^Train$/);
}, 600_000);

test("a new head trains on folders of pictures and the camera", async () => {
  const page = await openDemo("images/");
  await upload(page, "#model", "backbone.onnx", fixtureModel("architectures/resnet.dynamo"));
  const folder = await writeFashionFolders(page, ["Trousers", "Bag"], 40);
  writeFileSync(join(folder, "Bag/notes.txt"), "not a picture");
  await page.setInputFiles("#folders", folder);
  await textOf(page, "#classes", /Bag · 40/);
  await textOf(page, "#skipped", /notes\.txt/);

  await page.fill("#class-name", MARKUP);
  await press(page, "Start the camera");
  for (let taken = 1; taken <= 5; taken++) {
    await page.locator("#capture:not([aria-busy])").waitFor();
    await press(page, "Take a picture");
    await textOf(page, "#classes", new RegExp(`alert\\(1\\)> · ${taken}`));
    if (taken > 1) continue;
    await press(page, "Train");
    await textOf(page, "[role=alert]", /at least 5 examples/);
    await textOf(page, "#train", /^Train$/);
  }

  await press(page, "Train");
  // This tiny backbone has random weights: tests/models checks what a real one learns.
  await textOf(page, "#verdict", /gets \d+ of 17 right/);
  expect(await page.locator("#matrix td").count()).toBe(9);
  expect(await page.locator("main img").count()).toBe(0);
  expect(JSON.parse(Buffer.from(await download(page, "classes.json")).toString())).toContain(MARKUP);
}, 300_000);

test("a CSV file's columns are guessed, shown as text and kept over a reload", async () => {
  const page = await openDemo("text/");
  await textOf(page, "#summary", /sample\.csv: 160 examples with 4 labels/);
  await upload(page, "#file", `${MARKUP}.csv`, `id;kind;note\n1;A;${MARKUP}\n2;b;second\n3; a ;third\n4;;fourth\n`);
  await textOf(page, "#summary", /3 examples with 2 labels.*1 row/);
  await page.reload();
  await textOf(page, "#preview", /onerror/);
  expect(await page.inputValue("#label-column")).toBe("kind");
  expect(await page.locator("main img").count()).toBe(0);
});

test.each([
  ["basic/cnn", /crossEntropy/],
  ["architectures/llama.torchscript", /causalLm/],
  ["architectures/unet.dynamo", /mse/],
])(
  "the check trains %s and suggests its loss",
  async (model, loss) => {
    const page = await openDemo("check/");
    await page.setInputFiles("#file", fixturePath(`${model}.onnx`));
    await textOf(page, "#status", /onnx trains\.$/);
    await textOf(page, "#cost", /Memory in all.*B.*ms a step/);
    await textOf(page, "#code", loss);
    await expectToFit(page, "check");
  },
  300_000,
);

test("the check says what is wrong with a file", async () => {
  const page = await openDemo("check/");
  const model = buildModel({ inputs: { x: [1] }, outputs: { y: [1] }, nodes: [node(MARKUP, ["x"], "y")] });
  await upload(page, "#file", "odd.onnx", model);
  await textOf(page, "#findings", /What stands in the way.*onerror/);
  expect(await page.locator("main img").count()).toBe(0);
  await upload(page, "#file", "page.onnx", "<!doctype html><title>Not found</title>");
  await textOf(page, "[role=alert]", /HTML/);
});

test("the benchmark times four libraries, which agree on the first loss, and can be stopped", async () => {
  const page = await openDemo("benchmark/");
  await textOf(page, "#adapter", /software/);
  await press(page, "Run");
  await press(page, "Stop");
  await textOf(page, "#status", /^Stopped/);
  await page.selectOption("#network", "mlp");
  await press(page, "Run");
  await textOf(page, "#status", /^Done/);
  const losses = (await page.locator("#table td:last-child").allTextContents()).map(Number);
  expect(losses).toEqual(Array(4).fill(expect.closeTo(losses[1]!, 3)));
  await expectToFit(page, "benchmark");
}, 180_000);
