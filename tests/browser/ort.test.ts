// One program, run against onnxruntime-web 1.19.2 and against ontrain/ort with only the import changed.
import type { Page } from "playwright-core";
import { expect, test } from "vitest";

import { ortCase } from "../node/ort/cases.js";
import { expectClose, toNumbers } from "../node/support/index.js";
import { openPage } from "./support/index.js";

type Ort = typeof import("ontrain/ort");
declare const ort: Ort;

const THEIRS = "/node_modules/onnxruntime-web-training/dist/ort.training.wasm.min.mjs";
const OURS = "/dist/web/ort.js";

async function pageWith(entry: string): Promise<Page> {
  const { page } = await openPage();
  await page.evaluate(`import("${entry}").then((ort) => { globalThis.ort = ort; ort.env.wasm.numThreads = 1; })`);
  return page;
}

function job(name: string, checkpoint?: number[]) {
  const batches = [0, 1, 2, 3].map((step) =>
    Object.entries(ortCase(name).batch(step)).map(([input, { type, data, dims }]) => ({
      input,
      type,
      dims,
      values: toNumbers(data),
    })),
  );
  // The old API binds by position, so the model's input must come before the target.
  for (const batch of batches) batch.sort((a, b) => a.input.localeCompare(b.input));
  return { folder: `/tests/fixtures/ort/${name}`, batches, checkpoint };
}

async function program({ folder, batches, checkpoint }: ReturnType<typeof job>) {
  const session = await ort.TrainingSession.create({
    checkpointState: checkpoint ? new Uint8Array(checkpoint) : `${folder}/checkpoint`,
    trainModel: `${folder}/training_model.onnx`,
    evalModel: `${folder}/eval_model.onnx`,
    optimizerModel: `${folder}/optimizer_model.onnx`,
  });
  const feedsAt = (step: number) =>
    Object.fromEntries(
      (batches[step % batches.length] ?? []).map(({ input, type, values, dims }) => [
        input,
        new ort.Tensor(type, values, dims),
      ]),
    );
  const [lossName = ""] = session.trainingOutputNames;
  const losses = [];
  for (let step = 0; step < 20; step++) {
    losses.push(Number((await session.runTrainStep(feedsAt(step)))[lossName]?.data[0]));
    await session.runOptimizerStep();
    await session.lazyResetGrad();
  }
  losses.push(Number((await session.runEvalStep(feedsAt(0)))[lossName]?.data[0]));
  const buffer = async (trainableOnly: boolean) => [
    ...((await session.getContiguousParameters(trainableOnly)).data as Float32Array),
  ];
  const result = {
    losses,
    trainable: await buffer(true),
    all: await buffer(false),
    facts: [
      [session.trainingInputNames, session.trainingOutputNames, session.evalInputNames, session.evalOutputNames],
      [await session.getParametersSize(), await session.getParametersSize(false)],
    ],
  };
  await session.release();
  return result;
}

test("the same program gives the same losses and weights", async () => {
  const [theirPage, ourPage] = [await pageWith(THEIRS), await pageWith(OURS)];
  // The web release refuses its own SGD graph: tests/node/ort compares SGD with ONNX Runtime in Python.
  for (const label of ["mlp", "mlp-clipped", "cnn", "cnn-constant", "transformer", "lstm", "gru"]) {
    const theirs = await theirPage.evaluate(program, job(label));
    const ours = await ourPage.evaluate(program, job(label));
    expect(ours.facts, label).toEqual(theirs.facts);
    for (const key of ["losses", "trainable", "all"] as const) {
      expectClose(ours[key], theirs[key], { label: `${label} ${key}` });
    }
  }
});

test("a checkpoint of ours goes on in onnxruntime-web with the same losses", async () => {
  const { TrainingSession } = await import("ontrain");
  const page = await pageWith(THEIRS);
  for (const label of ["mlp", "cnn", "transformer"]) {
    const { files, batch, info } = ortCase(label);
    await using session = await TrainingSession.create(files);
    for (let step = 0; step < 20; step++) await session.step(batch(step));
    for (const value of [1n, 0.5, "text"]) await session.checkpointState.addProperty(typeof value, value);
    const checkpoint = await session.checkpointState.toBytes({ includeOptimizerState: true });
    const { losses } = await page.evaluate(program, job(label, [...checkpoint]));
    expectClose(losses.slice(0, 20), info.laterLosses.slice(0, 20), { label });
  }
});

test("images become the same tensors, and come back", async () => {
  const convert = async () => {
    const pixels = Uint8ClampedArray.from({ length: 24 }, (_, index) => (index % 4 === 3 ? 255 : index * 9));
    const image = new ImageData(pixels, 3, 2);
    const plain = await ort.Tensor.fromImage(image);
    const element = Object.assign(new Image(), { src: plain.toDataURL() });
    await element.decode();
    const tensors = [
      plain,
      await ort.Tensor.fromImage(image, { tensorFormat: "BGR", norm: { mean: [2, 4, 8], bias: [1, 2, 3] } }),
      await ort.Tensor.fromImage(image, { resizedWidth: 2, resizedHeight: 1 }),
      await ort.Tensor.fromImage(element),
      await ort.Tensor.fromImage(element.src),
      await ort.Tensor.fromImage(await createImageBitmap(image), {}),
    ];
    return [[...plain.toImageData().data], ...tensors.map(({ dims, data }) => [dims, [...data]])];
  };
  expect(await (await pageWith(OURS)).evaluate(convert)).toEqual(await (await pageWith(THEIRS)).evaluate(convert));
});
