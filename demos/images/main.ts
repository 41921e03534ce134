import { type Feeds, inspect, type Source, tensor, TrainingSession } from "ontrain";
import { bestClasses, splitExamples } from "../shared/classes.js";
import { element, find } from "../shared/dom.js";
import { onFiles } from "../shared/files.js";
import { fromHub } from "../shared/hub.js";
import { kept } from "../shared/kept.js";
import { openInOrt } from "../shared/ort.js";
import { attempt, onAction } from "../shared/page.js";
import { TrainingPanel } from "../shared/training-panel.js";
import { collectPictures } from "./collector.js";
import { confusionMatrix } from "./confusion.js";
import { type Picture, toTensor } from "./pictures.js";

const DEFAULT_BACKBONE = "Xenova/resnet-18";
const ownBackbone = kept<{ name: string; bytes: ArrayBuffer }>("backbone");
const result = find("section", "result");

async function backbone(signal: AbortSignal): Promise<Source> {
  return (await ownBackbone.get())?.bytes ?? fromHub(DEFAULT_BACKBONE, "onnx/model.onnx", signal);
}

async function train(signal: AbortSignal): Promise<void> {
  const { classes, training, heldOut } = splitExamples(await currentPictures());
  const session = await TrainingSession.create({
    onProgress: panel.loading("the backbone"),
    model: await backbone(signal),
    head: { classes: classes.length },
    trainable: "none",
    loss: "crossEntropy",
    optimizer: { type: "adamw", learningRate: 0.005 },
    signal,
  });
  try {
    panel.say("Preparing the pictures…");
    const [input] = (await inspect(await session.exportModelForInferencing())).inputs;
    if (!input) throw new Error("This model has no input.");
    const feedsOf = async (pictures: Picture[]): Promise<Feeds> => ({
      [input.name]: await toTensor(pictures, input),
      labels: tensor(Int32Array.from(pictures, ({ label }) => classes.indexOf(label))),
    });
    const [data, validation] = [await feedsOf(training), await feedsOf(heldOut)];
    await session.fit(data, { ...panel.tracking("the head"), epochs: 15, batchSize: 16, validation });

    panel.say("Running the exported model in onnxruntime-web…");
    const tuned = await session.exportModelForInferencing(["logits"]);
    const exported = await openInOrt(tuned);
    const outcomes = [];
    for (const picture of heldOut) {
      const [guess = 0] = bestClasses(await exported.run(await feedsOf([picture])));
      outcomes.push({ label: classes.indexOf(picture.label), guess });
    }
    await exported.release();

    const right = outcomes.filter(({ label, guess }) => label === guess).length;
    find("p", "verdict").textContent =
      `In onnxruntime-web, the exported model gets ${right} of ${outcomes.length} right.`;
    find("div", "matrix").replaceChildren(confusionMatrix(classes, outcomes));
    result.hidden = false;
    panel.offer("classifier.onnx", () => tuned);
    panel.offer("classes.json", () => JSON.stringify(classes));
  } finally {
    await session.release();
  }
}

async function showBackbone(): Promise<void> {
  const own = await ownBackbone.get();
  const reset = element("button", {}, "Use ResNet-18");
  onAction(reset, () => setBackbone(undefined));
  find("p", "backbone").replaceChildren(
    ...(own ? [`${own.name} `, reset] : [`${DEFAULT_BACKBONE}, from huggingface.co`]),
  );
}

async function setBackbone(file: File | undefined): Promise<void> {
  await panel.startOver();
  await ownBackbone.set(file && { name: file.name, bytes: await file.arrayBuffer() });
  await showBackbone();
}

const panel = new TrainingPanel({
  name: "images",
  train,
  clear: () => (result.hidden = true),
  inputs: find("section", "inputs"),
});
const currentPictures = collectPictures(() => panel.startOver());
onFiles(find("input", "model"), ([{ file }]) => setBackbone(file));
attempt(showBackbone);
