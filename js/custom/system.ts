// What the C and C++ libraries ask of a host. A library can print, and reach nothing else.
import type { Memory } from "./abi.js";

const WASI = "wasi_snapshot_preview1";
const NO_SUCH_FILE = 8;
const NOT_IMPLEMENTED = 52;

type SystemCall = (...args: number[]) => number;

function printer(memory: () => Memory): SystemCall {
  const decoder = new TextDecoder();
  let line = "";
  return (file, vectors, count, written) => {
    if (file !== 1 && file !== 2) return NO_SUCH_FILE;
    const heap = memory();
    let total = 0;
    for (const bytes of heap.list(vectors, count, 8, (at) => heap.bytes(heap.word(at), heap.word(at + 4)))) {
      const lines = (line + decoder.decode(bytes, { stream: true })).split("\n");
      line = lines.pop() ?? "";
      for (const text of lines) console[file === 1 ? "log" : "error"](text);
      total += bytes.length;
    }
    heap.setWord(written, total);
    return 0;
  };
}

/** Throws if the module needs anything else. */
export function importsFor(module: WebAssembly.Module, memory: () => Memory): WebAssembly.Imports {
  const system: Record<string, SystemCall> = {
    fd_write: printer(memory),
    environ_get: () => 0,
    environ_sizes_get(count, bytes) {
      for (const at of [count, bytes]) memory().setWord(at, 0);
      return 0;
    },
    proc_exit(status) {
      throw new Error(`it called exit(${String(status)})`);
    },
  };
  const env = { emscripten_notify_memory_growth: () => undefined };
  for (const { module: from, name } of WebAssembly.Module.imports(module)) {
    if (from === WASI) system[name] ??= () => NOT_IMPLEMENTED;
    else if (from !== "env" || !Object.hasOwn(env, name)) throw new Error(`it imports ${from}.${name}`);
  }
  return { [WASI]: system, env };
}
