// Checkpoints and exports past 2 GiB, at their real size.
import { createWriteStream, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { shutdown, TrainingSession } from "ontrain";
import { afterEach, expect, test } from "vitest";

import { expectFailure, temporary } from "../node/api/support.js";
import { buildModel, floats, int64s, node, readModel, writeModel } from "../node/support/index.js";

const WIDTH = 1024;
const batch = (rows: number) => ({ ids: int64s([0, 7, rows - 1]), labels: int64s([1, 2, 3]) });

afterEach(() => shutdown());

/** The sum of rows of several tables, which all read the same external bytes. */
function tables(count: number, rows: number) {
  const names = Array.from({ length: count }, (_, index) => `table${index}.weight`);
  const model = readModel(
    buildModel({
      inputs: { ids: { type: "int64", dims: ["batch"] } },
      outputs: { logits: ["batch", WIDTH] },
      initializers: Object.fromEntries(names.map((name) => [name, floats([])])),
      nodes: [
        ...names.map((name) => node("Gather", [name, "ids"], `${name}/rows`)),
        node(
          "Sum",
          names.map((name) => `${name}/rows`),
          "logits",
        ),
      ],
    }),
  );
  const location = { $typeName: "onnx.StringStringEntryProto", key: "location", value: "table" };
  for (const stored of model.graph.initializer) {
    Object.assign(stored, { dims: [BigInt(rows), BigInt(WIDTH)], dataLocation: 1, externalData: [location] });
  }
  const values = new Float32Array(rows * WIDTH).map((_, index) => (index % 1009) / 1009);
  const options = { model: writeModel(model), externalData: { table: new Uint8Array(values.buffer) } };
  return { ...options, loss: "crossEntropy", optimizer: { type: "adam", sparse: true } } as const;
}

test("a run whose checkpoint is past 2 GiB resumes to the same bits", async () => {
  const rows = 60_000;
  const [options, checkpoint] = [tables(3, rows), temporary()];
  const losses = async (epochs: number, more: object) => {
    const session = await TrainingSession.create(options);
    const history = await session.fit(batch(rows), { epochs, shuffle: false, ...more });
    await shutdown();
    return history.map(({ loss }) => loss);
  };
  await losses(2, { checkpoint });
  expect(statSync(checkpoint).size).toBeGreaterThan(2 ** 31);
  let resumedAt;
  const resumed = await losses(4, { checkpoint, onResume: ({ step }: { step: number }) => (resumedAt = step) });
  expect(resumedAt).toBe(2);
  expect(resumed).toEqual(await losses(4, {}));
});

test("a model past 2 GiB is exported with external data, and a run that cannot be saved does not begin", async () => {
  const rows = 110_000;
  const session = await TrainingSession.create(tables(5, rows));
  const { ids } = batch(rows);
  const expected = await session.predict({ ids });
  await expectFailure(session.exportModelForInferencing(), "UNSUPPORTED", "exportModelFiles");
  await expectFailure(session.fit(batch(rows), { checkpoint: temporary() }), "UNSUPPORTED", "This run's checkpoint");

  const files = await session.exportModelFiles();
  await shutdown();
  expect(Object.keys(files)).toEqual(["model.onnx", "model.onnx_data", "model.onnx_data_1"]);
  const model = temporary("model.onnx");
  for (const [name, blob] of Object.entries(files)) {
    await pipeline(blob.stream(), createWriteStream(join(dirname(model), name)));
  }
  expect(await (await TrainingSession.create({ model })).predict({ ids })).toEqual(expected);
});
