import { TrainingSession } from "ontrain";
import { decodeText } from "../shared/csv.js";
import { find } from "../shared/dom.js";
import { onFiles } from "../shared/files.js";
import { fromHub } from "../shared/hub.js";
import { openInOrt } from "../shared/ort.js";
import { attempt, onAction } from "../shared/page.js";
import { loadTokenizer } from "../shared/tokens.js";
import { TrainingPanel } from "../shared/training-panel.js";
import { Chat, MAX_ANSWER_TOKENS } from "./chat.js";
import { asPairsText, parsePairs } from "./pairs.js";
import sample from "./sample.txt?raw";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const SAVED_PAIRS = "demo/language/pairs";

const editor = find("textarea", "pairs");
const question = find("input", "question");
const result = find("section", "result");
const answers = { tuned: find("dd", "tuned"), base: find("dd", "base"), exported: find("dd", "exported") };
let loaded: { session: TrainingSession; chat: Chat } | undefined;

async function train(signal: AbortSignal): Promise<void> {
  const pairs = parsePairs(editor.value);
  panel.say("Loading the tokenizer…");
  const chat = new Chat(await loadTokenizer(MODEL));
  const data = chat.trainingData(pairs);
  const session = await TrainingSession.create({
    onProgress: panel.loading("SmolLM2"),
    model: await fromHub(MODEL, "onnx/model_q4.onnx", signal),
    lora: { rank: 8, alpha: 16 },
    loss: "causalLm",
    optimizer: { type: "adamw", learningRate: 0.001, maxGradNorm: 1 },
    signal,
  });
  loaded = { session, chat };
  await session.fit(data, { ...panel.tracking("the adapter"), epochs: 10, batchSize: 2 });

  panel.offer("tuned.onnx", () => session.exportModelForInferencing(undefined, { lora: "keep" }));
  panel.offer("tuned.onnx_adapter", async () => {
    const adapter = await session.exportAdapter();
    return adapter.toBytes().finally(() => adapter.release());
  });
  question.value = pairs[0]?.question ?? "";
  result.hidden = false;
  panel.say("Answering…");
  await ask();
}

async function ask(): Promise<void> {
  if (!loaded) return;
  const { session, chat } = loaded;
  for (const answer of Object.values(answers)) answer.textContent = "";
  // `null` switches the adapter off.
  for (const [answer, adapter] of [
    [answers.tuned, undefined],
    [answers.base, null],
  ] as const) {
    const tokens: number[] = [];
    await session.generate(chat.prompt(question.value), {
      maxNewTokens: MAX_ANSWER_TOKENS,
      stopTokens: chat.stopTokens,
      adapter,
      onToken(token) {
        tokens.push(token);
        answer.textContent = chat.decode(tokens);
      },
    });
  }
}

async function askExported(): Promise<void> {
  if (!loaded) return;
  const { session, chat } = loaded;
  answers.exported.textContent = "Exporting…";
  const model = await openInOrt(await session.exportModelForInferencing(undefined, { lora: "keep" }));
  try {
    for await (const answer of chat.askExported(model, question.value)) {
      answers.exported.textContent = answer;
      // onnxruntime-web runs on this thread: let the page draw.
      await new Promise((resolve) => setTimeout(resolve));
    }
  } finally {
    await model.release();
  }
}

async function clear(): Promise<void> {
  result.hidden = true;
  await loaded?.session.release();
  loaded = undefined;
}

async function keepPairs(): Promise<void> {
  await panel.startOver();
  localStorage.setItem(SAVED_PAIRS, editor.value);
}

const panel = new TrainingPanel({ name: "language", train, clear, inputs: find("section", "inputs"), accuracy: false });
editor.value = localStorage.getItem(SAVED_PAIRS) ?? sample;
editor.addEventListener("input", () => attempt(keepPairs));
onFiles(find("input", "file"), async ([{ file }]) => {
  editor.value = asPairsText(decodeText(new Uint8Array(await file.arrayBuffer())));
  await keepPairs();
});
onAction(find("form", "ask"), ask);
onAction(find("button", "ask-exported"), askExported);
