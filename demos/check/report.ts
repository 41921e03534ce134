// What the library has decided about a model, with its reasons.
import type { ModelDescription, ModelReport, TensorInfo } from "ontrain";
import { element, find, table } from "../shared/dom.js";
import { count, percent } from "../shared/format.js";

const shape = (dims: readonly (number | string)[]): string => `[${dims.join(", ")}]`;

function elementsIn(tensors: readonly TensorInfo[]): number {
  return tensors.reduce((sum, { dims }) => sum + dims.reduce((a, b) => a * b, 1), 0);
}

function block(title: string, { length }: readonly unknown[], contents: Node): HTMLElement[] {
  const body = element("div", { className: "scroll", tabIndex: 0 }, contents);
  return length > 0 ? [element("section", {}, element("h2", {}, title), body)] : [];
}

function list(title: string, items: readonly string[]): HTMLElement[] {
  return block(title, items, element("ul", { className: "note" }, ...items.map((item) => element("li", {}, item))));
}

function tensorTable(title: string, tensors: readonly TensorInfo[]): HTMLElement[] {
  const rows = tensors.map(({ name, dims, role, reason }) => [`${name} ${shape(dims)}`, `${role}: ${reason}`]);
  const amount = `${count(elementsIn(tensors), "number")} in ${count(tensors.length, "tensor")}`;
  return block(`${title}: ${amount}`, rows, table(["Tensor", "Role, and why"], rows));
}

function decisions({ losses, head, backendReason }: ModelDescription): string[] {
  return [
    ...losses.map(({ output, takes }) => `The loss scores “${output}”${takes ? `, which holds ${takes}` : ""}.`),
    head && `The head reads ${count(head.features, "feature")} of “${head.from}”, with the pooling “${head.pool}”.`,
    backendReason,
  ].filter((line) => line !== undefined);
}

/** Without a session's `description`, it shows what the file alone tells. */
export function showReport(report: ModelReport, description?: ModelDescription): void {
  const useOf = (input: string): string => {
    const { role = "plain", batchAxis } = description?.inputs.find(({ name }) => name === input) ?? {};
    if (role !== "plain") return `Input: ${role}, filled in`;
    return typeof batchAxis === "number" ? `Input, batched along axis ${batchAxis}` : "Input";
  };
  const values = [
    ...report.inputs.map(({ name, type, dims }) => [name, `${type} ${shape(dims)}`, useOf(name)]),
    ...report.outputs.map(({ name, type, dims }) => [name, `${type} ${shape(dims)}`, "Output"]),
  ];
  const tensors =
    description?.tensors ?? report.tensors.map((info) => ({ ...info, trainable: info.role === "weight" }));
  find("div", "findings").replaceChildren(
    ...list(
      "What stands in the way",
      report.unsupported.map(({ op, node, reason }) => `${op} node “${node}”: ${reason}`),
    ),
    ...list("Warnings", [...new Set([...report.warnings, ...(description?.warnings ?? [])])]),
    ...list("Decisions", description ? decisions(description) : []),
    ...block("Inputs and outputs", values, table(["Name", "Type", "Use"], values)),
    ...tensorTable(
      "Trained",
      tensors.filter(({ trainable }) => trainable),
    ),
    ...tensorTable(
      "Not trained",
      tensors.filter(({ trainable }) => !trainable),
    ),
    ...list(count(report.loraTargets.length, "LoRA target"), report.loraTargets),
  );
  find("div", "report").hidden = false;
}

/** How much of a model learns, once a step has worked. */
export function verdictOf({ tensors }: ModelDescription, hasLora: boolean): [words: string, tone: string] {
  const share = elementsIn(tensors.filter(({ trainable }) => trainable)) / elementsIn(tensors);
  if (hasLora) return ["trains through LoRA adapters. Its own weights stay frozen.", "good"];
  if (share >= 0.9) return ["trains.", "good"];
  const amount = share < 0.001 ? "under 0.1%" : percent(share);
  return [`trains only in part: ${amount} of its numbers. “Not trained” says why.`, ""];
}
