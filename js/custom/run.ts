// Calls an operator so that it can fill its results, and change nothing else.
import { bytesOf, copyTensor, type Tensor } from "../tensor.js";
import { classOf, isRecord } from "../util/check.js";
import { ignore } from "../util/tasks.js";
import { isConfined } from "./library.js";
import type { BackwardArguments, CustomAttributes, CustomOp } from "./types.js";

function copies<T extends Tensor | null>(tensors: T[]): T[] {
  return tensors.map((tensor) => tensor && { ...tensor, ...copyTensor(tensor), dims: [...tensor.dims] });
}

/** Lets `fill` work on copies of `results`, and then takes over their elements. */
function fillThrough<T extends Tensor | null>(results: T[], fill: (copies: T[]) => unknown): void {
  const filled = copies(results);
  const returned = fill(filled);
  if (returned instanceof Promise) {
    returned.catch(ignore);
    throw new Error("it gave a promise, but must be synchronous");
  }
  // Tensors that are given back, not filled, would otherwise count as zeros.
  const isForeignTensor = (item: unknown): boolean => isRecord(item) && "data" in item && !filled.includes(item as T);
  if ([returned].flat().some(isForeignTensor)) throw new Error("it returned tensors, but must fill those it is given");
  for (const [index, result] of results.entries()) {
    if (!result) continue;
    const data = filled[index]?.data;
    if (classOf(data) !== classOf(result.data) || data?.length !== result.data.length) {
      const expected = `${classOf(result.data)} of ${String(result.data.length)} elements`;
      throw new Error(`the data of result ${String(index)} must stay a ${expected}`);
    }
    bytesOf(result.data).set(bytesOf(data));
  }
}

export function runForward(op: CustomOp, inputs: Tensor[], outputs: Tensor[], attributes: CustomAttributes): void {
  if (isConfined(op)) op.forward(inputs, outputs, attributes);
  else
    fillThrough(outputs, (filled) =>
      (op.forward as (...args: unknown[]) => unknown)(copies(inputs), filled, attributes),
    );
}

export function runBackward(op: CustomOp, args: BackwardArguments): void {
  if (isConfined(op)) {
    op.backward?.(args);
    return;
  }
  const [inputs, outputs, outputGradients] = [copies(args.inputs), copies(args.outputs), copies(args.outputGradients)];
  fillThrough(args.inputGradients, (inputGradients) =>
    op.backward?.({ inputs, outputs, outputGradients, inputGradients, attributes: args.attributes }),
  );
}
