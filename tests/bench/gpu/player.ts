// One contestant, in a process of its own that looks to it like the benchmark's page.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { create, globals } from "webgpu";
import { bench } from "../page/main.js";

/** Those of a step after the first. They are not run, which a software adapter would take minutes over. */
async function dispatches(): Promise<number> {
  let count = 0;
  Object.assign(GPUComputePassEncoder.prototype, { dispatchWorkgroups: () => (count += 1) });
  await bench.time(1);
  count = 0;
  await bench.time(1);
  return count;
}

const methods = { ...bench, dispatches };

export type Methods = typeof methods;
export type Request = { [K in keyof Methods]: { method: K; args: Parameters<Methods[K]> } }[keyof Methods];
export type Reply = { value: unknown } | { failure: string };

const [folder = ""] = process.argv.slice(2);
const gpu = create(["disable-dawn-features=timestamp_quantization"]);
const fetch = async (url: string) => new Response(await readFile(join(folder, url.split("/").at(-1)!)));
Object.assign(globalThis, globals, { fetch });
Object.defineProperty(globalThis, "navigator", { value: { gpu, userAgent: "node" } });

async function answer({ method, args }: Request): Promise<Reply> {
  try {
    return { value: await (methods[method] as (...given: unknown[]) => unknown)(...args) };
  } catch (error) {
    return { failure: String(error) };
  }
}

process.on("message", (request: Request) => void answer(request).then((reply) => process.send!(reply)));
