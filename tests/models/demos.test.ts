// The demos that use pretrained models, end to end. Local copies stand in for huggingface.co.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { cache } from "../../wasm/scripts/host.mjs";
import { download, expectToFit, openDemo, press, textOf, trainAcrossReload } from "../browser/support/demos.js";
import { readModel } from "../node/support/index.js";
import { writeFashionFolders } from "../browser/support/fashion-folders.js";
import { preparedModel } from "./support.js";

/** A folder with these files of a model, each from `local` or else from huggingface.co. */
async function hubFolder(
  model: string,
  files: string[],
  local: Record<string, string> = {},
): Promise<Record<string, string>> {
  const folder = join(cache, "models/hub", model);
  for (const file of files.filter((name) => !existsSync(join(folder, name)))) {
    const response = local[file]
      ? new Response(readFileSync(local[file]))
      : await fetch(`https://huggingface.co/${model}/resolve/main/${file}`);
    expect(response.status).toBe(200);
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), Buffer.from(await response.arrayBuffer()));
  }
  return { [model]: folder };
}

test("ResNet-18 learns folders of pictures", async () => {
  const local = { "onnx/model.onnx": join(await preparedModel("resnet18"), "model.onnx") };
  const page = await openDemo("images/", await hubFolder("Xenova/resnet-18", Object.keys(local), local));
  await page.setInputFiles("#folders", await writeFashionFolders(page, ["Trousers", "Sneaker", "Bag", "Coat"], 50));
  await textOf(page, "#classes", /Bag · 50/);
  await trainAcrossReload(page);
  const verdict = await textOf(page, "#verdict", /of 40 right/);
  console.log(verdict);
  expect(Number(/gets (\d+)/.exec(verdict)?.[1])).toBeGreaterThanOrEqual(36);
  await expectToFit(page, "images");
});

test("MiniLM learns the sample's labels", async () => {
  const files = ["onnx/model.onnx", "tokenizer.json", "tokenizer_config.json"];
  const page = await openDemo("text/", await hubFolder("Xenova/all-MiniLM-L6-v2", files));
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
