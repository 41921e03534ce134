import wasm from "onnxruntime-web/ort-wasm-simd-threaded.wasm?url";
import { TrainingSession } from "ontrain";
import * as nn from "ontrain/nn";
import { find } from "../shared/dom.js";
import type { Download } from "../shared/downloads.js";
import { percent } from "../shared/format.js";
import { type Run, TrainingPanel } from "../shared/training-panel.js";
import { BEST_CLASS, literal } from "../shared/usage.js";
import { CLASSES, datasetOf, type Garment, loadGarments, SIDE } from "./data.js";
import { Grid } from "./grid.js";
import testUrl from "./test.bin?url";
import trainUrl from "./train.bin?url";

interface Result {
  model: Uint8Array<ArrayBuffer>;
  accuracy: number;
  guesses: string[];
}

const USAGE = `
import * as ort from "onnxruntime-web";

const classes = ${literal(CLASSES)};
const session = await ort.InferenceSession.create("fashion.onnx");

// pixels: ${SIDE} rows of ${SIDE} numbers, from 0 for the background to 1
export async function classify(pixels) {
  const { logits } = await session.run({ input: new ort.Tensor("float32", pixels.flat(), [1, ${SIDE}, ${SIDE}, 1]) });
  return ${BEST_CLASS};
}`;

const network = nn.sequential(
  [SIDE, SIDE, 1],
  [
    nn.conv2d({ filters: 32, kernelSize: 3, padding: "same", activation: "relu" }),
    nn.maxPooling2d({ poolSize: 2 }),
    nn.conv2d({ filters: 64, kernelSize: 3, padding: "same", activation: "relu" }),
    nn.maxPooling2d({ poolSize: 2 }),
    nn.flatten(),
    nn.dense({ units: 128, activation: "relu" }),
  ],
);

async function accuracyInOrt(model: Uint8Array, garments: Garment[]): Promise<number> {
  const ort = await import("onnxruntime-web/wasm");
  Object.assign(ort.env.wasm, { wasmPaths: { wasm }, numThreads: 1 });
  const session = await ort.InferenceSession.create(model);
  let right = 0;
  for (const { image, label } of garments) {
    const input = new ort.Tensor(
      Float32Array.from(image.data, (grey) => grey / 255),
      [1, SIDE, SIDE, 1],
    );
    const logits = (await session.run({ input })).logits!.data as Float32Array;
    if (CLASSES[logits.indexOf(Math.max(...logits))] === label) right++;
  }
  await session.release();
  return right / garments.length;
}

async function train(_: string, { backend, signal, progress, tracking }: Run): Promise<Result> {
  progress.say("Loading the pictures…");
  const [training, test] = await Promise.all([loadGarments(trainUrl, signal), loadGarments(testUrl, signal)]);
  await using session = await TrainingSession.create({
    model: network,
    head: { classes: CLASSES },
    loss: "crossEntropy",
    optimizer: { type: "adamw", learningRate: 0.003 },
    backend,
    signal,
  });
  const [options, grid] = [tracking("the network", session), new Grid(test)];
  await session.fit(datasetOf(training), {
    ...options,
    epochs: 5,
    batchSize: 64,
    schedule: "linear",
    validation: datasetOf(test),
    onStep: (event) => Promise.all([options.onStep?.(event), event.step % 5 === 0 && grid.guess(session)]),
  });

  progress.say("Running the exported model in onnxruntime-web…");
  const model = await session.exportModelForInferencing(["logits"]);
  return { model, accuracy: await accuracyInOrt(model, test), guesses: await grid.guess(session) };
}

async function show(result: Result | undefined): Promise<Download[]> {
  new Grid(await loadGarments(testUrl)).show(result?.guesses ?? []);
  find("p", "verdict").textContent = result
    ? `In onnxruntime-web, the exported model gets ${percent(result.accuracy)} of 1,000 right.`
    : "Its guesses appear under them as it learns.";
  const usage = { title: "Run it in onnxruntime-web", code: USAGE };
  return result ? [{ fileName: "fashion.onnx", contents: () => result.model, usage }] : [];
}

export const panel = new TrainingPanel({ name: "fashion", input: () => "Fashion-MNIST", train, show });
