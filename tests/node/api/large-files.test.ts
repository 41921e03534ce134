// What is too large for one file. tests/models/large-files.test.ts has the real sizes.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

import { expectClose, fixturePath, loadFixture, runInOrt, without } from "../support/index.js";
import { bitsOf, open, temporary } from "./support.js";

const NAME = "architectures/resnet.torchscript";
const feeds = without(loadFixture(NAME).group("feeds"), "labels");

test("a model that fits is one file, with the bytes of exportModelForInferencing", async () => {
  const session = await open({ model: fixturePath(`${NAME}.onnx`) });
  const bytes = await session.exportModelForInferencing();
  const files = await session.exportModelFiles(undefined, { maxFileBytes: bytes.length });
  expect(Object.keys(files)).toEqual(["model.onnx"]);
  expect(new Uint8Array(await files["model.onnx"].arrayBuffer())).toEqual(bytes);
});

test("a larger one has external data, which ONNX Runtime and a new session read", async () => {
  const session = await open({ model: fixturePath(`${NAME}.onnx`) });
  const maxFileBytes = Math.floor((await session.exportModelForInferencing()).length / 3);
  const blobs = Object.entries(await session.exportModelFiles(undefined, { maxFileBytes }));
  const [model, ...externalData] = await Promise.all(
    blobs.map(async ([path, blob]) => ({ path, data: new Uint8Array(await blob.arrayBuffer()) })),
  );
  expect(blobs.map(([name]) => name).slice(0, 3)).toEqual(["model.onnx", "model.onnx_data", "model.onnx_data_1"]);
  for (const { data } of externalData) expect(data.length).toBeLessThanOrEqual(maxFileBytes);
  const { logits } = await runInOrt(model!.data, feeds, { session: { externalData } });
  expectClose(logits, (await session.predict(feeds)).logits);

  const path = temporary("export/model.onnx");
  mkdirSync(dirname(path));
  for (const file of [model!, ...externalData]) writeFileSync(join(dirname(path), file.path), file.data);
  expect(await bitsOf(await open({ model: path }))).toBe(await bitsOf(session));
});
