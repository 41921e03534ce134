import { type Data, TrainingSession } from "ontrain";
import { type ImageOptions, images } from "ontrain/data";
import { find } from "../shared/dom.js";
import type { Download } from "../shared/downloads.js";
import { checkClasses, epochsFor, split } from "../shared/examples.js";
import { onFiles } from "../shared/files.js";
import { quote } from "../shared/format.js";
import { loadModel } from "../shared/hub.js";
import { attempt } from "../shared/page.js";
import { Problem } from "../shared/problem.js";
import { rankingView, score, type Scores, scoresView } from "../shared/scores.js";
import { type Run, TrainingPanel } from "../shared/training-panel.js";
import { BEST_CLASS, literal } from "../shared/usage.js";
import { type Backbone, blame, DEFAULT_BACKBONE, imageOptionsOf, keptBackbone, pickBackbone } from "./backbone.js";
import { cameraView, turnCameraOff } from "./camera.js";
import { collectPictures, keptPictures } from "./collector.js";
import { blobOf, draw, findOriginals, type Picture } from "./pictures.js";

interface Input {
  pictures: Picture[];
  backbone: Backbone | undefined;
}

interface Result {
  model: Uint8Array<ArrayBuffer>;
  options: ImageOptions & { input: string };
  scores: Scores;
}

const BATCH_SIZE = 16;
/** So many pictures take 240 MB as tensors of 224 × 224. */
const MOST_IN_MEMORY = 400;

const usageOf = ({ options, scores }: Result): string => `
import * as ort from "onnxruntime-web";
import { images } from "ontrain/data";

const classes = ${literal(scores.classes)};
const session = await ort.InferenceSession.create("classifier.onnx");

// image: a file, a canvas or a video
export async function classify(image) {
  const picture = images([{ image }], ${literal(options)});
  const [{ data, dims }] = Object.values(await picture.batch([0], { training: false, random: Math.random }));
  const { logits } = await session.run({ [session.inputNames[0]]: new ort.Tensor(data, dims) });
  return ${BEST_CLASS};
}`;

let classifier: { session: TrainingSession; options: ImageOptions } | undefined;

async function input(): Promise<Input> {
  return { pictures: checkClasses((await keptPictures.get()) ?? []), backbone: await keptBackbone.get() };
}

async function train({ pictures, backbone }: Input, run: Run): Promise<Result> {
  const { backend, signal } = run;
  const originals = await findOriginals(pictures, signal);
  const parts = split(pictures, (_, index) => originals[index]);
  const [{ classes, training, heldOut }, options] = [parts, await imageOptionsOf(backbone)];
  await using session = await TrainingSession.create({
    model: backbone?.bytes ?? (await loadModel(DEFAULT_BACKBONE, run)).model,
    head: { classes },
    trainable: "none",
    loss: "crossEntropy",
    optimizer: { type: "adamw", learningRate: 0.005 },
    backend,
    signal,
  });

  // Of pictures in one tensor, `fit` keeps what the backbone makes, and later epochs cost next to nothing.
  const isInMemory = pictures.length <= MOST_IN_MEMORY;
  async function dataOf(some: Picture[]): Promise<Data> {
    const records = some.map((picture) => ({ image: blobOf(picture), label: picture.label }));
    const dataset = images(records, { ...options, classes });
    return isInMemory ? dataset.batch([...some.keys()], { training: false, random: Math.random }) : dataset;
  }
  const [data, validation] = [await dataOf(training), heldOut.length > 0 ? await dataOf(heldOut) : undefined];
  const epochs = Math.min(30, epochsFor(isInMemory ? 150 : 60, training, BATCH_SIZE));
  await session.fit(data, { ...run.tracking("the head", session), epochs, batchSize: BATCH_SIZE, validation });
  const scores = await score(session, validation, parts);
  return { model: await session.exportModelForInferencing(["logits"]), options, scores };
}

async function show(result: Result | undefined): Promise<Download[]> {
  await classifier?.session.release();
  classifier = result && { session: await TrainingSession.create({ model: result.model }), options: result.options };
  for (const stale of [find("div", "seen"), find("ol", "ranking")]) stale.replaceChildren();
  find("section", "result").hidden = !result;
  if (!result) return [];
  find("div", "scores").replaceChildren(...scoresView(result.scores, "picture"));
  const usage = { title: "Run it in onnxruntime-web", code: usageOf(result) };
  return [{ fileName: "classifier.onnx", contents: () => result.model, usage }];
}

async function classify(source: ImageBitmapSource): Promise<HTMLCanvasElement> {
  const { canvas } = await draw(source);
  const [ranking] = (await classifier?.session.classify(images([{ image: canvas }], classifier.options))) ?? [];
  find("ol", "ranking").replaceChildren(...rankingView(ranking));
  return canvas;
}

/** The camera's last frame, while it is being classified. */
let watching: Promise<unknown> = Promise.resolve();

async function watchCamera(): Promise<void> {
  const view = cameraView();
  if (view && classifier && !document.hidden) {
    find("div", "seen").replaceChildren();
    // The camera may have been turned off by the time that its picture is read.
    await (watching = attempt(() => classify(view).catch((error: unknown) => cameraView() && Promise.reject(error))));
  }
  setTimeout(() => void watchCamera(), 200);
}

const panel = new TrainingPanel({
  name: "images",
  input,
  train: (given, run) =>
    train(given, run).catch((error: unknown) => {
      throw given.backbone ? blame(given.backbone, error) : error;
    }),
  show,
});
collectPictures(() => panel.inputChanged());
pickBackbone(() => panel.inputChanged());
onFiles(find("input", "photo"), async ([{ file }]) => {
  const picture = await createImageBitmap(file).catch(() => {
    throw new Problem(`This browser cannot read ${quote(file.name)} as a picture.`);
  });
  turnCameraOff();
  await watching;
  find("div", "seen").replaceChildren(await classify(picture));
});
void watchCamera();
