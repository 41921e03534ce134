// `ontrain/data` against transformers in Python, on whole vocabularies and real photos.
import { join } from "node:path";
import * as ontrainData from "ontrain/data";
import { describe, expect, test } from "vitest";
import { openPage } from "../browser/support/index.js";
import { importData, pixelErrors } from "../browser/support/pictures.js";
import { chatMl, numbersOf, tokenDatasets, tokenFixture, wholeBatch } from "../node/data/support.js";
import { preparedData } from "./prepared-data.js";
import { routesOf } from "../browser/support/server.js";
import { transformersJsRoutes } from "./transformers-js.js";

describe.each([
  ["bert", 4],
  ["smollm2", 5],
  ["roberta", 4],
  ["xlm-roberta", 4],
])("tokens, word labels and answer masks of %s", (name, count) => {
  test("with @huggingface/tokenizers", async () => {
    const { info, tokenizer, group } = tokenFixture(join(await preparedData(), name));
    const datasets = Object.entries(tokenDatasets(ontrainData, info, { tokenizer, template: chatMl }));
    expect(datasets).toHaveLength(count);
    for (const [key, dataset] of datasets) expect(await wholeBatch(dataset), key).toEqual(group(key));
  });

  test("with transformers.js and its chat template, in Chromium", async () => {
    const folder = await preparedData();
    const { info, group } = tokenFixture(join(folder, name));
    const { page } = await openPage({ routes: { ...(await transformersJsRoutes()), ...routesOf("/data", folder) } });
    await importData(page);
    const { batches, warnings } = await page.evaluate<{ batches: object; warnings: string[] }>(`(async () => {
      const { PreTrainedTokenizer } = await import("/transformers/transformers.min.js");
      const info = ${JSON.stringify(info)};
      const tokenizer = new PreTrainedTokenizer(await (await fetch("/data/${name}.tokenizer")).json(), info.config);
      const batches = {};
      for (const [key, { length, batch }] of Object.entries((${String(tokenDatasets)})(data, info, { tokenizer }))) {
        const feeds = batch([...Array(length).keys()], { training: false });
        batches[key] = Object.entries(feeds).map(([feed, { data }]) => [feed, Array.from(data, Number)]);
      }
      return { batches, warnings: data.texts([{ text: tokenizer.all_special_tokens[0] }], { tokenizer }).warnings };
    })()`);
    expect(Object.keys(batches)).toHaveLength(count);
    for (const [key, feeds] of Object.entries(batches) as [string, [string, number[]][]][]) {
      const expected = Object.entries(group(key)).map(([feed, tensor]) => [feed, numbersOf(tensor)]);
      expect(Object.fromEntries(feeds), key).toEqual(Object.fromEntries(expected));
    }
    expect(warnings).toEqual([expect.stringContaining("special token")]);
  });
});

test("photos of up to 12 megapixels are within 2 of 255 of the image processor's", async ({ annotate }) => {
  const folder = await preparedData();
  const { page } = await openPage({ routes: routesOf("/data", folder) });
  await importData(page);
  const errors = await pixelErrors(page, join(folder, "pixels"), "/data");
  await annotate(
    JSON.stringify(errors, (_, value: unknown) => (typeof value === "number" ? +value.toFixed(2) : value)),
  );
  expect(Math.max(...Object.values(errors).flat())).toBeLessThan(2);
});

test("5,000 photos train with a flat heap", async ({ annotate }) => {
  const { page } = await openPage({ routes: routesOf("/data", await preparedData()) });
  await importData(page);
  const devtools = await page.context().newCDPSession(page);
  const megabytes: number[] = [];
  await page.exposeFunction("measure", async () => {
    await devtools.send("HeapProfiler.collectGarbage");
    // The bytes of typed arrays are outside the heap proper.
    const { usedSize, backingStorageSize } = await devtools.send("Runtime.getHeapUsage");
    megabytes.push((usedSize + backingStorageSize) / 1e6);
  });
  const { loss } = await page.evaluate(async () => {
    const model = "/tests/fixtures/architectures/resnet.torchscript.onnx";
    const files = await Promise.all(["china", "flower"].map(async (name) => (await fetch(`/data/${name}.jpg`)).blob()));
    const records = Array.from({ length: 5000 }, (_, index) => ({
      image: files[index % 2]!.slice(),
      label: index % 2,
    }));
    const session = await ontrain.TrainingSession.create({ model, loss: "crossEntropy", seed: 1 });
    const { measure } = globalThis as unknown as { measure: () => Promise<void> };
    const onStep = ({ step }: { step: number }) => step % 25 === 0 && measure();
    return (await session.fit(data.images(records, { size: 64, augment: true }), { batchSize: 20, onStep }))[0]!;
  });
  await annotate(`MB after each 500 photos: ${megabytes.map((each) => each.toFixed(1)).join(", ")}`);
  expect(loss).toBeLessThan(0.3);
  expect(megabytes).toHaveLength(10);
  // Keeping even the 64 × 64 bytes of each photo would add 55 MB. A batch that is being made takes up to 4.
  expect(Math.max(...megabytes) - megabytes[0]!).toBeLessThan(5);
});
