import type { ModelReport } from "ontrain";
import { element, find, table } from "../shared/dom.js";
import { count } from "../shared/format.js";

function block(title: string, ...contents: Node[]): Node[] {
  return [element("h2", {}, title), element("div", { className: "scroll", tabIndex: 0 }, ...contents)];
}

function listBlock(title: string, items: readonly string[]): Node[] {
  return items.length > 0
    ? block(title, element("ul", { className: "note" }, ...items.map((item) => element("li", {}, item))))
    : [];
}

export function showReport({ inputs, outputs, parameters, loraTargets, unsupported, warnings }: ModelReport): void {
  const shape = (dims: readonly (number | string)[]): string => `[${dims.join(", ")}]`;
  const values = Object.entries({ Input: inputs, Output: outputs }).flatMap(([role, list]) =>
    list.map(({ name, type, dims }) => [role, name, `${type} ${shape(dims)}`]),
  );
  find("section", "findings").replaceChildren(
    ...listBlock(
      "What stands in the way",
      unsupported.map(({ op, node, reason }) => `${op} node “${node}”: ${reason}`),
    ),
    ...listBlock("Worth knowing", warnings),
    ...block("Inputs and outputs", table(["Role", "Name", "Type"], values)),
  );

  const trainable = parameters.filter((parameter) => parameter.trainable);
  const total = trainable.reduce((sum, { dims }) => sum + dims.reduce((a, b) => a * b, 1), 0);
  find("section", "weights").replaceChildren(
    ...block(
      `${count(total, "parameter")} in ${count(trainable.length, "tensor")}`,
      table(
        ["Name", "Shape"],
        trainable.map(({ name, dims }) => [name, shape(dims)]),
      ),
    ),
    ...listBlock(count(loraTargets.length, "LoRA target"), loraTargets),
  );
}
