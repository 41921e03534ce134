import { TrainingSession } from "ontrain";
import { bestClasses } from "../shared/classes.js";
import { find } from "../shared/dom.js";
import { percent } from "../shared/format.js";
import { openInOrt } from "../shared/ort.js";
import { attempt } from "../shared/page.js";
import { TrainingPanel } from "../shared/training-panel.js";
import { loadExamples } from "./data.js";
import { drawGrid } from "./grid.js";
import modelUrl from "./model.onnx?url";
import testUrl from "./test.bin?url";
import trainUrl from "./train.bin?url";

const verdict = find("p", "verdict");
const shown = loadExamples(testUrl, 24);
const grid = shown.then(drawGrid);

async function train(signal: AbortSignal): Promise<void> {
  const onProgress = panel.loading("the model and the pictures");
  const [training, test] = await Promise.all([loadExamples(trainUrl), loadExamples(testUrl)]);
  const session = await TrainingSession.create({ model: modelUrl, loss: "crossEntropy", onProgress, signal });
  try {
    const guess = async (): Promise<void> => {
      const { logits } = await session.predict({ input: (await shown).input });
      if (logits) (await grid)(bestClasses(logits));
    };
    const tracking = panel.tracking("the network");
    await session.fit(training, {
      ...tracking,
      epochs: 5,
      batchSize: 64,
      validation: test,
      async onStep(event) {
        await tracking.onStep?.(event);
        if (event.step % 5 === 0) await guess();
      },
    });
    await guess();

    panel.say("Running the exported model in onnxruntime-web…");
    const tuned = await session.exportModelForInferencing();
    const exported = await openInOrt(tuned);
    const guesses = bestClasses(await exported.run({ input: test.input }).finally(() => exported.release()));
    const right = guesses.filter((label, index) => label === test.labels.data[index]).length;
    verdict.textContent = `In onnxruntime-web, the exported model gets ${percent(right / guesses.length)} of 1,000 right.`;
    panel.offer("fashion.onnx", () => tuned);
  } finally {
    await session.release();
  }
}

async function clear(): Promise<void> {
  verdict.textContent = "Its guesses appear under them as it learns.";
  (await grid)([]);
}

const panel = new TrainingPanel({ name: "fashion", train, clear });
attempt(clear);
