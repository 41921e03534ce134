// The demos that use pretrained models, end to end. Local copies stand in for huggingface.co.
import { expect, test } from "vitest";
import { download, expectToFit, openDemo, press, textOf, trainAcrossReload } from "../browser/support/demos.js";
import { readModel } from "../node/support/index.js";
import { writeFashionFolders } from "../browser/support/fashion-folders.js";
import { MINILM, minilmFolder, RESNET, resnetFolder } from "./hub-folders.js";
import { preparedModel } from "./support.js";

test("ResNet-18 learns folders of pictures", async () => {
  const page = await openDemo("images/", { [RESNET]: await resnetFolder() });
  await page.setInputFiles("#folders", await writeFashionFolders(page, ["Trousers", "Sneaker", "Bag", "Coat"], 50));
  await textOf(page, "#classes", /Bag · 50/);
  await trainAcrossReload(page);
  const verdict = await textOf(page, "#verdict", /of 40 right/);
  console.log(verdict);
  expect(Number(/gets (\d+)/.exec(verdict)?.[1])).toBeGreaterThanOrEqual(36);
  await expectToFit(page, "images");
});

test("MiniLM learns the sample's labels", async () => {
  const page = await openDemo("text/", { [MINILM]: await minilmFolder() });
  await trainAcrossReload(page);
  const scores = await textOf(page, "#scores", /LoRA/);
  console.log(scores);
  expect(Number(/LoRA and a head\s*([\d.]+)%/.exec(scores)?.[1])).toBeGreaterThan(80);
  await page.fill("#sentence", "Please send me a new catalogue.");
  await press(page, "Classify");
  await textOf(page, "#verdict", /says: request/);
  expect(readModel(await download(page, "classifier.onnx")).graph.output[0]?.name).toBe("logits");
  await expectToFit(page, "text");
});

test("SmolLM2 learns the sample's answers", async () => {
  const page = await openDemo("language/", { "HuggingFaceTB/SmolLM2-135M-Instruct": await preparedModel("smollm2") });
  await trainAcrossReload(page);
  expect(await page.innerText("#tuned")).toContain("Semicolon");
  expect(await page.innerText("#base")).toMatch(/^(?!.*Semicolon).+/s);
  await press(page, "Ask the exported model");
  await textOf(page, "#exported", /Semicolon\./);
  expect(Buffer.from(await download(page, "tuned.onnx_adapter")).toString("latin1", 4, 8)).toBe("TORT");
  await expectToFit(page, "language");
});
