import { LoraAdapter, TrainingSession } from "ontrain";
import { element, find } from "../shared/dom.js";
import type { Download } from "../shared/downloads.js";
import { onFiles, readText } from "../shared/files.js";
import { count } from "../shared/format.js";
import { keepText } from "../shared/kept.js";
import { onAction } from "../shared/page.js";
import { Problem } from "../shared/problem.js";
import { Progress } from "../shared/progress.js";
import { type Run, TrainingPanel } from "../shared/training-panel.js";
import { Chat, MAX_TOKENS } from "./chat.js";
import { formatPairs, type Pair, parsePairs, readPairs } from "./pairs.js";
import sample from "./sample.txt?raw";
import { ADAPTER_USAGE, MODEL_USAGE } from "./usage.js";

interface Result {
  adapter: Uint8Array<ArrayBuffer>;
  firstQuestion: string;
}

const MAX_PAIRS = 500;
/** Without the adapter, the model tends to ramble. */
const MAX_BASE_TOKENS = 96;

const editor = find("textarea", "pairs");
const question = find("input", "question");
const answering = new Progress();
let shown: { result: Result; loaded?: { session: TrainingSession; chat: Chat } } | undefined;

function checkCount(pairs: Pair[]): Pair[] {
  if (pairs.length > 0 && pairs.length <= MAX_PAIRS) return pairs;
  throw new Problem(`This demo takes from 1 to ${count(MAX_PAIRS, "question")}, and these are ${pairs.length}.`);
}

async function train(pairs: Pair[], run: Run): Promise<Result> {
  const [chat, { model }] = await Chat.load(run);
  const data = chat.dataset(pairs);
  await using session = await TrainingSession.create({
    model,
    lora: { rank: 8, alpha: 16 },
    loss: "causalLm",
    optimizer: { type: "adamw", learningRate: 0.001, maxGradNorm: 1 },
    backend: run.backend,
    signal: run.signal,
  });
  await session.fit(data, { ...run.tracking("the adapter", session), epochs: 10, batchSize: 2 });
  await using adapter = await session.exportAdapter();
  return { adapter: await adapter.toBytes(), firstQuestion: pairs[0]!.question };
}

/** The model with the adapter that is shown. It is loaded only when it is needed. */
async function tuned(signal: AbortSignal): Promise<{ session: TrainingSession; chat: Chat }> {
  if (shown!.loaded) return shown!.loaded;
  const [chat, { model }] = await Chat.load({ progress: answering, signal });
  await using lora = await LoraAdapter.create(shown!.result.adapter);
  return (shown!.loaded = { chat, session: await TrainingSession.create({ model, lora, signal }) });
}

async function answer(text: string, signal: AbortSignal): Promise<void> {
  const answers = [
    { place: find("dd", "tuned"), adapter: undefined, maxNewTokens: MAX_TOKENS },
    { place: find("dd", "base"), adapter: null, maxNewTokens: MAX_BASE_TOKENS },
  ];
  for (const { place } of answers) place.replaceChildren();
  const { session, chat } = await tuned(signal);
  find("dl", "answers").hidden = false;
  answering.say("Answering…");
  for (const { place, ...options } of answers) {
    const tokens: number[] = [];
    const onToken = (token: number): unknown => (tokens.push(token), (place.textContent = chat.decode(tokens)));
    await session.generate(chat.prompt(text), { ...options, stopTokens: [chat.endToken], onToken, signal });
    if (tokens.at(-1) !== chat.endToken) place.append(element("small", {}, ` … cut off after ${tokens.length} tokens`));
  }
  answering.say("");
}

async function exportModel(): Promise<BlobPart | undefined> {
  let model: BlobPart | undefined;
  await answering.run(async (signal) => {
    model = await (await tuned(signal)).session.exportModelForInferencing(undefined, { lora: "inputs" });
    answering.say("");
  });
  return model;
}

async function show(result: Result | undefined): Promise<Download[]> {
  find("section", "result").hidden = find("dl", "answers").hidden = true;
  await answering.run(async () => shown?.loaded?.session.release());
  answering.say("");
  shown = result && { result };
  if (!result) return [];
  question.value = result.firstQuestion;
  find("section", "result").hidden = false;
  return [
    { fileName: "answers.onnx_adapter", contents: () => result.adapter, usage: ADAPTER_USAGE },
    { fileName: "smollm2.onnx", contents: exportModel, usage: MODEL_USAGE },
  ];
}

const input = (): Pair[] => checkCount(parsePairs(editor.value));
const panel = new TrainingPanel({ name: "language", input, train, show, hasAccuracy: false });
const replaceText = keepText(editor, "demo/language/pairs", sample, () => panel.inputChanged());
onFiles(find("input", "file"), async ([{ file }]) => {
  const text = formatPairs(checkCount(readPairs(await readText(file))));
  const isOwn = ![sample, text, ""].includes(editor.value);
  if (!isOwn || confirm("Replace your questions and answers with those of this file?")) replaceText(text);
});

const form = find("form", "ask");
form.append(answering.stopButton);
form.after(answering.view);
// A new question stops the answer to the last.
onAction(form, () => answering.run(answer.bind(undefined, question.value)));
