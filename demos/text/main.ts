import { type Feeds, type SessionOptions, tensor, TrainingSession } from "ontrain";
import { bestClasses, splitExamples } from "../shared/classes.js";
import { find, table } from "../shared/dom.js";
import { count, percent } from "../shared/format.js";
import { fromHub } from "../shared/hub.js";
import { type ExportedModel, openInOrt } from "../shared/ort.js";
import { onAction } from "../shared/page.js";
import { loadTokenizer, tokenFeeds } from "../shared/tokens.js";
import { TrainingPanel } from "../shared/training-panel.js";
import type { Example } from "./examples.js";
import { pickExamples } from "./picker.js";

const MODEL = "Xenova/all-MiniLM-L6-v2";
const MAX_TOKENS = 64;
const STAGES: [name: string, epochs: number, options: Partial<SessionOptions>][] = [
  ["a head on the frozen model", 20, { trainable: "none", optimizer: { type: "adamw", learningRate: 0.02 } }],
  ["LoRA and a head", 6, { lora: { rank: 8, alpha: 16 }, optimizer: { type: "adamw", learningRate: 0.002 } }],
];

const result = find("section", "result");
let classifier: { model: ExportedModel; classify: (text: string) => Promise<string | undefined> } | undefined;

async function train(signal: AbortSignal): Promise<void> {
  const { classes, training, heldOut } = splitExamples(await currentExamples());
  panel.say("Loading the tokenizer…");
  const tokenizer = await loadTokenizer(MODEL);
  const encode = (texts: string[]): Feeds =>
    tokenFeeds(texts.map((text) => tokenizer.encode(text).ids.slice(0, MAX_TOKENS)));
  const feedsOf = (examples: Example[]): Feeds => ({
    ...encode(examples.map(({ text }) => text)),
    labels: tensor(Int32Array.from(examples, ({ label }) => classes.indexOf(label))),
  });
  const validation = feedsOf(heldOut);

  const scores: string[][] = [];
  let tuned = new Uint8Array();
  for (const [name, epochs, options] of STAGES) {
    const session = await TrainingSession.create({
      ...options,
      onProgress: panel.loading("MiniLM"),
      model: await fromHub(MODEL, "onnx/model.onnx", signal),
      head: { classes: classes.length },
      loss: "crossEntropy",
      signal,
    });
    try {
      await session.fit(feedsOf(training), { ...panel.tracking(name), epochs, batchSize: 16, validation });
      const { accuracy = NaN } = await session.evaluate(validation);
      scores.push([name, percent(accuracy)]);
      if (options.lora) tuned = await session.exportModelForInferencing(["logits"]);
    } finally {
      await session.release();
    }
  }

  panel.say("Loading the exported model in onnxruntime-web…");
  const model = await openInOrt(tuned);
  classifier = { model, classify: async (text) => classes[bestClasses(await model.run(encode([text])))[0] ?? 0] };
  find("div", "scores").replaceChildren(table(["Trained", `Right, of ${count(heldOut.length, "example")}`], scores));
  result.hidden = false;
  panel.offer("classifier.onnx", () => tuned);
  panel.offer("classes.json", () => JSON.stringify(classes));
}

async function clear(): Promise<void> {
  result.hidden = true;
  find("p", "verdict").textContent = "";
  await classifier?.model.release();
  classifier = undefined;
}

const panel = new TrainingPanel({ name: "text", train, clear, inputs: find("section", "inputs") });
const currentExamples = pickExamples(() => panel.startOver());

onAction(find("form", "try"), async () => {
  const label = await classifier?.classify(find("input", "sentence").value);
  find("p", "verdict").textContent = `onnxruntime-web says: ${label}`;
});
