import { inspect, type ModelReport, OntrainError, TrainingSession } from "ontrain";
import { backendField, chosenBackend, placeOf } from "../shared/backend.js";
import { element, find, table } from "../shared/dom.js";
import { onFiles, type PickedFile } from "../shared/files.js";
import { byteSize } from "../shared/format.js";
import { act, onAction } from "../shared/page.js";
import { codeOf, Problem } from "../shared/problem.js";
import { Progress } from "../shared/progress.js";
import { type Sizes, sizesToTry } from "./axes.js";
import { guessTask, optionsFor, starterCode, type Task, TASKS } from "./recipe.js";
import { showReport, verdictOf } from "./report.js";
import { type Trial, tryTraining } from "./trial.js";

interface Checked {
  model: File;
  externalData: Record<string, File>;
  report: ModelReport;
}

const progress = new Progress();
const taskField = find("select", "task");
const sizeFields = find("div", "sizes");
let checked: Checked | undefined;

function conclude(words: string, tone = ""): void {
  Object.assign(find("p", "verdict"), { textContent: words, className: `headline ${tone}` });
  progress.say("");
}

/** A later check stops an earlier one and waits for it, so the page never mixes two files. */
function check(task: (signal: AbortSignal) => Promise<void>): Promise<boolean> {
  return progress.run(task).catch((cause: unknown) => {
    // This page's visitors write code, and the library's message is what they came for.
    const advice = codeOf(cause) === "NOT_FOUND" ? " Here, drop the model and its data together." : "";
    throw cause instanceof OntrainError ? new Problem(cause.message + advice, { cause }) : cause;
  });
}

function showSizes(sizes: Sizes): void {
  const field = (name: string, size: number): HTMLElement =>
    element(
      "label",
      {},
      name,
      element("input", { type: "number", min: "1", required: true, name, value: String(size) }),
    );
  sizeFields.replaceChildren(...Object.entries(sizes).map(([name, size]) => field(name, size)));
}

function showCost({ memory, milliseconds }: Trial, place: string): void {
  const rows = [
    ["Weights", byteSize(memory.parameterBytes)],
    ["Gradients and optimizer", byteSize(memory.optimizerBytes)],
    ["Activations", byteSize(memory.activationBytes)],
    ["Memory in all", byteSize(memory.totalBytes)],
    ["Time", `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms a step, ${place}`],
  ];
  find("div", "cost").replaceChildren(table(["Needs", "At these sizes"], rows));
}

/** The first sizes that the model takes. If there are none, it throws what was wrong with the first. */
async function firstToWork(candidates: Sizes[], attempt: (sizes: Sizes) => Promise<Trial>): Promise<Trial> {
  const errors: unknown[] = [];
  for (const sizes of new Map(candidates.map((each) => [JSON.stringify(each), each])).values()) {
    try {
      return await attempt(sizes);
    } catch (error) {
      if (!codeOf(error)) throw error;
      errors.push(error);
    }
  }
  throw errors[0];
}

async function measure({ report, ...files }: Checked, signal: AbortSignal, typed?: Sizes): Promise<void> {
  const [{ name }, task] = [files.model, taskField.value as Task];
  const options = optionsFor(task, report);
  conclude("");
  find("div", "cost").replaceChildren();
  find("section", "starter").hidden = true;
  progress.say(`Training ${name} for a few steps…`);
  try {
    await using session = await TrainingSession.create({ ...files, ...options, backend: chosenBackend(), signal });
    const { description } = session;
    showReport(report, description);
    const isPlain = (input: string): boolean =>
      description.inputs.some((it) => it.name === input && it.role === "plain");
    const inputs = report.inputs.filter((input) => isPlain(input.name));
    const candidates = sizesToTry(inputs, description).map((usual) => ({ ...usual, ...typed }));
    showSizes(candidates[0]!);
    const trial = await firstToWork(candidates, (sizes) => tryTraining(session, { task, inputs, sizes }, signal));
    showSizes(trial.sizes);
    showCost(trial, placeOf(session));
    find("pre", "code").textContent = starterCode(name, options, trial.shapes);
    find("section", "starter").hidden = false;
    const [words, tone] = verdictOf(description, "lora" in options);
    conclude(`${name} ${words}`, tone);
  } catch (error) {
    if (!signal.aborted) conclude(`${name} did not train with these settings.`, "bad");
    throw error;
  }
}

async function read(picked: [PickedFile, ...PickedFile[]], signal: AbortSignal): Promise<void> {
  const { file: model } = picked.find(({ file }) => /^[^.].*\.onnx$/i.test(file.name)) ?? picked[0];
  const externalData = Object.fromEntries(
    picked.filter(({ file }) => file !== model).map(({ file }) => [file.name, file]),
  );
  checked = undefined;
  find("div", "report").hidden = find("section", "starter").hidden = true;
  conclude("");
  progress.say(`Reading ${model.name}…`);
  const report = await inspect(model, { externalData, signal });
  showReport(report);
  const hasWeights = report.tensors.some(({ role }) => role === "weight") || report.loraTargets.length > 0;
  find("section", "trial").hidden = report.unsupported.length > 0 || !hasWeights;
  if (report.unsupported.length > 0) return conclude(`${model.name} cannot be trained whole.`, "bad");
  if (!hasWeights) return conclude(`${model.name} has nothing to train.`, "bad");
  taskField.value = guessTask(report);
  sizeFields.replaceChildren();
  return measure((checked = { model, externalData, report }), signal);
}

taskField.append(...Object.entries(TASKS).map(([task, title]) => new Option(title, task)));
find("button", "measure").after(progress.stopButton, backendField);
find("p", "verdict").before(progress.view);
taskField.addEventListener("change", () => find("form", "settings").requestSubmit());
onFiles(find("input", "file"), (picked) => act(() => check((signal) => read(picked, signal))));
onAction(find("form", "settings"), () => {
  const typed = Array.from(sizeFields.querySelectorAll("input"), (field) => [field.name, field.valueAsNumber] as const);
  return check(async (signal) => checked && measure(checked, signal, Object.fromEntries(typed)));
});
