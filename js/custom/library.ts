// A .wasm library of operators. It has a memory of its own, and sees only copies of a node's tensors.
import { messageOf, OntrainError } from "../errors.js";
import { bytesOf, type Tensor } from "../tensor.js";
import { CALL, LIBRARY, MAX_OUTPUTS, Memory, OP, TENSOR, VERSION } from "./abi.js";
import { type CallContents, CallWriter } from "./call-writer.js";
import { importsFor } from "./system.js";
import type { CustomOp, TensorType } from "./types.js";

/** RegisterCustomOps is the author's. The rest come from wasm/custom/guest.cpp and the linker. */
interface Exports {
  memory: WebAssembly.Memory;
  _initialize?(): void;
  RegisterCustomOps(): number;
  ontrain_reserve(bytes: number): number;
  ontrain_invoke(pointer: number, call: number): number;
}

const REQUIRED: (keyof Exports)[] = ["RegisterCustomOps", "memory", "ontrain_reserve", "ontrain_invoke"];
const MAX_CALL_BYTES = 2 ** 31;

const confined = new WeakSet<CustomOp>();

/** Whether an operator cannot change or keep its arguments, and so needs no copies of them. */
export function isConfined(op: CustomOp): boolean {
  return confined.has(op);
}

class Library {
  readonly #module: WebAssembly.Module;
  readonly #name: string;
  /** None after a trap, which may have left the memory in any state. The next call starts afresh. */
  #running: { exports: Exports; table: number } | undefined;

  constructor(module: WebAssembly.Module, name: string) {
    this.#module = module;
    this.#name = name;
  }

  operators(): CustomOp[] {
    const { exports, table } = this.#start();
    if (table === 0) throw new Error("its RegisterCustomOps gave null");
    const memory = new Memory(exports.memory.buffer);
    const version = memory.word(table + LIBRARY.version);
    if (version !== VERSION) {
      throw new Error(`it was built for version ${String(version)} of ontrain_custom_op.h, not ${String(VERSION)}`);
    }
    const [first, count] = [memory.word(table + LIBRARY.ops), memory.word(table + LIBRARY.opCount)];
    return memory.list(first, count, OP.bytes, (at) => this.#operator(memory, at));
  }

  #operator(memory: Memory, at: number): CustomOp {
    const field = (name: keyof typeof OP): number => memory.word(at + OP[name]);
    const [rule, forward, backward] = [field("outputs"), field("forward"), field("backward")];
    if (field("name") === 0 || rule === 0 || forward === 0) {
      throw new Error("one of its operators lacks a name, `outputs` or `forward`");
    }
    const op: CustomOp = {
      domain: field("domain") === 0 ? "" : memory.text(field("domain")),
      name: memory.text(field("name")),
      outputs: (inputs, attributes) => {
        const types = inputs.map((input: TensorType | null) => input && { type: input.type, dims: input.dims });
        const outputs = Array.from({ length: MAX_OUTPUTS }, () => null);
        const { heap, call } = this.#call(rule, { inputs: types, outputs, attributes }, []);
        const count = Math.min(heap.word(call + CALL.outputCount), MAX_OUTPUTS);
        return heap.list(heap.word(call + CALL.outputs), count, TENSOR.bytes, (output) => {
          const type = heap.tensorType(output);
          if (!type) throw new Error(`${this.#name} gave an output without a type`);
          return type;
        });
      },
      forward: (inputs, outputs, attributes) => void this.#call(forward, { inputs, outputs, attributes }, outputs),
    };
    if (backward !== 0) op.backward = (args) => void this.#call(backward, args, args.inputGradients);
    confined.add(op);
    return op;
  }

  #start(): { exports: Exports; table: number } {
    if (this.#running) return this.#running;
    const imports = importsFor(this.#module, (): Memory => new Memory(exports.memory.buffer));
    const exports = new WebAssembly.Instance(this.#module, imports).exports as unknown as Exports;
    const missing = REQUIRED.find((name) => !(name in exports));
    if (missing) throw new Error(`it does not export ${missing}`);
    exports._initialize?.();
    return (this.#running = { exports, table: exports.RegisterCustomOps() >>> 0 });
  }

  /** Runs code of the library's. */
  #enter(run: (exports: Exports) => number): { result: number; heap: Memory } {
    try {
      const { exports } = this.#start();
      return { result: run(exports) >>> 0, heap: new Memory(exports.memory.buffer) };
    } catch (cause) {
      this.#running = undefined;
      throw new Error(`${this.#name} crashed: ${messageOf(cause)}`, { cause });
    }
  }

  /** Copies the call in, runs the function, and copies `results` out. */
  #call(pointer: number, contents: CallContents, results: (Tensor | null)[]): { heap: Memory; call: number } {
    const bytes = new CallWriter().write(contents);
    const room = this.#enter((exports) => (bytes < MAX_CALL_BYTES ? exports.ontrain_reserve(bytes) : 0));
    const call = room.result;
    if (call === 0) throw new Error(`${this.#name} has no room for ${String(bytes)} bytes of tensors`);
    const writer = new CallWriter(room.heap, call);
    writer.write(contents);
    const { result: message, heap } = this.#enter((exports) => exports.ontrain_invoke(pointer, call));
    if (message !== 0) throw new Error(`${heap.text(message)} (in ${this.#name})`);
    for (const [tensor, address] of writer.addresses) {
      if (results.includes(tensor)) bytesOf(tensor.data).set(heap.bytes(address, tensor.data.byteLength));
    }
    return { heap, call };
  }
}

/** The operators of a library, which messages call `name`. */
export async function loadLibrary(bytes: Uint8Array<ArrayBuffer>, name: string): Promise<CustomOp[]> {
  try {
    return new Library(await WebAssembly.compile(bytes), name).operators();
  } catch (cause) {
    const advice = "Build it with this package's `ontrain-compile`.";
    throw new OntrainError("CUSTOM_OP", `Could not load the library ${name}: ${messageOf(cause)}. ${advice}`, {
      cause,
    });
  }
}
