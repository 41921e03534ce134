import { Tokenizer } from "@huggingface/tokenizers";
import { type Dataset, type SessionOptions, TrainingSession } from "ontrain";
import { texts } from "ontrain/data";
import { element, find } from "../shared/dom.js";
import type { Download } from "../shared/downloads.js";
import { epochsFor, split } from "../shared/examples.js";
import { count } from "../shared/format.js";
import { loadModel, loadTokenizer, type TokenizerFiles } from "../shared/hub.js";
import { countCut, CUT, MAX_TOKENS, MINILM, minilmCode } from "../shared/minilm.js";
import { onAction } from "../shared/page.js";
import { rankingView, score, type Scores, scoresView, tally } from "../shared/scores.js";
import { type Run, TrainingPanel } from "../shared/training-panel.js";
import { BEST_CLASS, literal } from "../shared/usage.js";
import { currentExamples, pickExamples } from "./picker.js";
import type { Example } from "./reading.js";

interface Result {
  model: Uint8Array<ArrayBuffer>;
  tokenizerFiles: TokenizerFiles;
  scores: Scores;
  frozenScores: Scores;
  cutTexts: number;
}

const BATCH_SIZE = 16;

const usageOf = ({ classes }: Scores): string => `${minilmCode("classifier.onnx")}

export async function classify(text) {
  const classes = ${literal(classes)};
  const { logits } = await run(text);
  return ${BEST_CLASS};
}`;

let classifier: { session: TrainingSession; tokenizer: Tokenizer } | undefined;

async function train(examples: Example[], run: Run): Promise<Result> {
  const base = await loadModel(MINILM, run);
  const [tokenizer, tokenizerFiles] = await loadTokenizer(base, run);
  // Texts are the same if the model reads the same, but for punctuation.
  const parts = split(examples, ({ text }) =>
    tokenizer.encode(text.replaceAll(/\p{P}/gu, " ")).ids.slice(0, MAX_TOKENS).join(),
  );
  const { classes, training, heldOut } = parts;
  const datasetOf = (some: Example[]): Dataset => texts(some, { tokenizer, maxLength: MAX_TOKENS, classes });
  const [data, validation] = [datasetOf(training), heldOut.length > 0 ? datasetOf(heldOut) : undefined];

  async function tune(stage: string, learningRate: number, options: Partial<SessionOptions>) {
    await using session = await TrainingSession.create({
      model: base.model,
      head: { classes },
      loss: "crossEntropy",
      optimizer: { type: "adamw", learningRate },
      backend: run.backend,
      signal: run.signal,
      ...options,
    });
    const epochs = Math.min(25, epochsFor(48, data, BATCH_SIZE));
    await session.fit(data, { ...run.tracking(stage, session), epochs, batchSize: BATCH_SIZE, validation });
    return {
      scores: await score(session, validation, parts),
      model: await session.exportModelForInferencing(["logits"]),
    };
  }
  const { scores: frozenScores } = await tune("only a head", 0.03, { trainable: "none" });
  const tuned = await tune("LoRA and a head", 0.002, { lora: { rank: 8, alpha: 16 } });
  return {
    ...tuned,
    tokenizerFiles,
    frozenScores,
    cutTexts: countCut(
      tokenizer,
      examples.map(({ text }) => text),
    ),
  };
}

async function show(result: Result | undefined): Promise<Download[]> {
  await classifier?.session.release();
  classifier = result && {
    session: await TrainingSession.create({ model: result.model }),
    tokenizer: new Tokenizer(...result.tokenizerFiles),
  };
  for (const stale of [find("ol", "ranking"), find("p", "cut")]) stale.replaceChildren();
  find("section", "result").hidden = !result;
  if (!result) return [];
  const { scores, frozenScores, cutTexts, model } = result;
  const notes = [
    scores.confusion && `With only a head, and no LoRA, it got ${tally(frozenScores)}.`,
    cutTexts > 0 && `Of ${count(cutTexts, "text")}, ${CUT}.`,
  ];
  const note = element("p", { className: "note" }, notes.filter(Boolean).join(" "));
  find("div", "scores").replaceChildren(...scoresView(scores, "text"), note);
  const usage = { title: "Run it in onnxruntime-web", code: usageOf(scores) };
  return [{ fileName: "classifier.onnx", contents: () => model, usage }];
}

const panel = new TrainingPanel({ name: "text", input: currentExamples, train, show });
pickExamples(() => panel.inputChanged());

onAction(find("form", "try"), async () => {
  if (!classifier) return;
  const [{ session, tokenizer }, text] = [classifier, find("input", "sentence").value];
  const [ranking] = await session.classify(texts([{ text }], { tokenizer, maxLength: MAX_TOKENS }));
  find("ol", "ranking").replaceChildren(...rankingView(ranking));
  find("p", "cut").textContent = countCut(tokenizer, [text]) > 0 ? `Of this text, ${CUT}.` : "";
});
