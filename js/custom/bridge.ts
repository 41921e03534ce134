// Operators as the core calls them: see wasm/bindings/custom_ops.cpp.
import { messageOf } from "../errors.js";
import type { Tensor } from "../tensor.js";
import { CALL, MAX_OUTPUTS, Memory, TENSOR } from "./abi.js";
import { checkOutputTypes } from "./checks.js";
import { runBackward, runForward } from "./run.js";
import type { CustomOp, TensorType } from "./types.js";

/** Takes the address of an OntrainCall in the core's heap. It gives an error's message, and never throws. */
type NativeFunction = (heap: ArrayBufferLike, call: number) => string | undefined;

export interface NativeCustomOp {
  domain: string;
  name: string;
  outputs: NativeFunction;
  forward: NativeFunction;
  backward: NativeFunction | undefined;
}

type List = "inputs" | "outputs" | "inputGradients" | "outputGradients";

function read<T>(memory: Memory, call: number, list: List, item: (at: number) => T): T[] {
  const count = memory.word(call + (list.startsWith("input") ? CALL.inputCount : CALL.outputCount));
  return memory.list(memory.word(call + CALL[list]), count, TENSOR.bytes, item);
}

function tensors(memory: Memory, call: number, list: List): Tensor[] {
  return read(memory, call, list, (at) => memory.tensor(at)) as Tensor[];
}

function guarded(op: CustomOp, body: (op: CustomOp, memory: Memory, call: number) => void): NativeFunction {
  return (heap, call) => {
    try {
      body(op, new Memory(heap), call);
      return undefined;
    } catch (error) {
      try {
        return messageOf(error);
      } catch {
        return "it threw something that has no text";
      }
    }
  };
}

function outputs(op: CustomOp, memory: Memory, call: number): void {
  const inputs = read(memory, call, "inputs", (at) => memory.tensorType(at)) as TensorType[];
  const types = checkOutputTypes(op.outputs(inputs, memory.attributes(call)));
  if (types.length > MAX_OUTPUTS) throw new Error(`an operator can have at most ${String(MAX_OUTPUTS)} outputs`);
  const first = memory.word(call + CALL.outputs);
  for (const [index, type] of types.entries()) memory.setTensor(first + index * TENSOR.bytes, type, 0);
  memory.setWord(call + CALL.outputCount, types.length);
}

function forward(op: CustomOp, memory: Memory, call: number): void {
  runForward(op, tensors(memory, call, "inputs"), tensors(memory, call, "outputs"), memory.attributes(call));
}

function backward(op: CustomOp, memory: Memory, call: number): void {
  runBackward(op, {
    inputs: tensors(memory, call, "inputs"),
    outputs: tensors(memory, call, "outputs"),
    outputGradients: tensors(memory, call, "outputGradients"),
    inputGradients: tensors(memory, call, "inputGradients"),
    attributes: memory.attributes(call),
  });
}

export function toNative(op: CustomOp): NativeCustomOp {
  return {
    domain: op.domain,
    name: op.name,
    outputs: guarded(op, outputs),
    forward: guarded(op, forward),
    backward: op.backward === undefined ? undefined : guarded(op, backward),
  };
}
