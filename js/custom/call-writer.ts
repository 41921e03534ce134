// Lays out an OntrainCall, with all that it points to, in one block of a library's memory.
import { bytesOf, type Tensor } from "../tensor.js";
import { ATTRIBUTE, CALL, type Memory, TENSOR } from "./abi.js";
import type { CustomAttributes, TensorType } from "./types.js";

type Tensors = readonly (Tensor | TensorType | null)[];

/** In a shape rule, `outputs` is the room for them: all null. */
export interface CallContents {
  inputs: Tensors;
  outputs: Tensors;
  outputGradients?: Tensors;
  inputGradients?: Tensors;
  attributes: CustomAttributes;
}

const ALIGNMENT = 16;

/** Without a memory, it only measures. */
export class CallWriter {
  /** Where each tensor's elements went. */
  readonly addresses = new Map<Tensor, number>();
  readonly #memory: Memory | undefined;
  #end: number;

  constructor(memory?: Memory, start = 0) {
    this.#memory = memory;
    this.#end = start;
  }

  /** Writes the call at the start, and gives the end. */
  write({ inputs, outputs, outputGradients, inputGradients, attributes }: CallContents): number {
    const given = Object.entries(attributes).flatMap(([name, value]) => (value === undefined ? [] : [{ name, value }]));
    this.#setWords(this.#take(CALL.bytes), CALL, {
      inputCount: inputs.length,
      outputCount: outputs.filter(Boolean).length,
      attributeCount: given.length,
      inputs: this.#tensors(inputs),
      outputs: this.#tensors(outputs),
      outputGradients: outputGradients ? this.#tensors(outputGradients) : 0,
      inputGradients: inputGradients ? this.#tensors(inputGradients) : 0,
      attributes: this.#list(given, ATTRIBUTE.bytes, (at, { name, value }) => {
        this.#setWords(at, ATTRIBUTE, { name: this.#text(name), ...this.#attribute(value) });
      }),
    });
    return this.#end;
  }

  #attribute(value: NonNullable<CustomAttributes[string]>): Partial<typeof ATTRIBUTE> {
    if (typeof value === "object" && "dims" in value) return { count: 1, tensor: this.#tensors([value]) };
    const items = [value].flat();
    const list = { isList: Number(Array.isArray(value)), count: items.length };
    if (typeof items[0] !== "string") return { ...list, numbers: this.#copy(Float64Array.from(items as number[])) };
    return { ...list, strings: this.#copy(Uint32Array.from(items as string[], (item) => this.#text(item))) };
  }

  #tensors(tensors: Tensors): number {
    return this.#list(tensors, TENSOR.bytes, (at, tensor) => {
      if (!tensor) return;
      const address = "data" in tensor ? this.#copy(tensor.data) : 0;
      if ("data" in tensor) this.addresses.set(tensor, address);
      this.#memory?.setTensor(at, tensor, address);
    });
  }

  #list<T>(items: readonly T[], size: number, write: (at: number, item: T) => void): number {
    const first = this.#take(items.length * size);
    this.#memory?.bytes(first, items.length * size).fill(0);
    for (const [index, item] of items.entries()) write(first + index * size, item);
    return first;
  }

  #setWords<Field extends string>(
    at: number,
    offsets: Record<Field, number>,
    words: Partial<Record<Field, number>>,
  ): void {
    for (const [field, word] of Object.entries(words) as [Field, number][])
      this.#memory?.setWord(at + offsets[field], word);
  }

  #text(text: string): number {
    return this.#copy(new TextEncoder().encode(`${text}\0`));
  }

  #copy(data: ArrayBufferView): number {
    const at = this.#take(data.byteLength);
    this.#memory?.bytes(at, data.byteLength).set(bytesOf(data));
    return at;
  }

  #take(bytes: number): number {
    const at = this.#end;
    this.#end += Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;
    return at;
  }
}
