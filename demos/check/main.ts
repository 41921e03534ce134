import { inspect } from "ontrain";
import { element, find, table } from "../shared/dom.js";
import { onFiles } from "../shared/files.js";
import { byteSize } from "../shared/format.js";
import { onAction } from "../shared/page.js";
import { type Recipe, starterCode, suggestRecipe, usualSize } from "./recipe.js";
import { showReport } from "./report.js";
import { tryTraining } from "./trial.js";

const status = find("p", "status");
const sizes = find("form", "sizes");
let checked: { model: File; externalData: Record<string, File>; recipe: Recipe } | undefined;

function say(text: string, tone = ""): void {
  status.textContent = text;
  status.className = `headline ${tone}`;
}

function showSizeFields({ inputs }: Recipe): void {
  const fields = new Map<string, HTMLElement>();
  for (const { dims } of inputs) {
    for (const [axis, name] of dims.entries()) {
      if (typeof name === "number" || fields.has(name)) continue;
      const value = String(usualSize(name, axis, dims.length));
      fields.set(
        name,
        element(
          "label",
          {},
          name,
          element("input", { type: "number", min: "1", required: true, name: `size ${name}`, value }),
        ),
      );
    }
  }
  sizes.replaceChildren(...fields.values(), element("button", {}, "Measure again"));
}

async function measure(): Promise<void> {
  if (!checked) return;
  const { recipe, ...files } = checked;
  const typed = new FormData(sizes);
  const sizeOf = (dim: number | string): number => (typeof dim === "number" ? dim : Number(typed.get(`size ${dim}`)));
  const shapes = Object.fromEntries(recipe.inputs.map(({ name, dims }) => [name, dims.map(sizeOf)]));
  const rows: string[][] = [];
  const show = (...more: string[][]): void => {
    rows.push(...more);
    find("div", "cost").replaceChildren(table(["Needs", "At these sizes"], rows));
  };
  show();
  say(`Training ${files.model.name} for a few steps…`);
  try {
    const milliseconds = await tryTraining(files, recipe, shapes, (memory) =>
      show(
        ["Weights", byteSize(memory.parameterBytes)],
        ["Gradients and optimizer", byteSize(memory.optimizerBytes)],
        ["Activations", byteSize(memory.activationBytes)],
        ["Memory in all", byteSize(memory.totalBytes)],
      ),
    );
    show(["Time", `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms a step`]);
    say(`${files.model.name} trains.`, "good");
  } catch (error) {
    say(`${files.model.name} did not train with these sizes and options.`, "bad");
    throw error;
  }
}

onFiles(find("input", "file"), async (picked) => {
  const { file: model } = picked.find(({ file }) => /\.onnx$/i.test(file.name)) ?? picked[0];
  const others = picked.filter(({ file }) => file !== model);
  const externalData = Object.fromEntries(others.map(({ file }) => [file.name, file]));
  find("div", "report").hidden = true;
  say(`Reading ${model.name}…`);
  const report = await inspect(model, { externalData }).finally(() => say(""));

  showReport(report);
  const blocked = report.unsupported.length > 0;
  find("div", "report").hidden = false;
  find("div", "trial").hidden = blocked;
  if (blocked) return say(`${model.name} cannot be trained whole.`, "bad");

  const recipe = suggestRecipe(report);
  checked = { model, externalData, recipe };
  find("p", "summary").textContent = recipe.summary;
  find("pre", "code").textContent = starterCode(model.name, recipe);
  showSizeFields(recipe);
  return measure();
});
onAction(sizes, measure);
