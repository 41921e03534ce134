// One contestant, in a process of its own that looks to it like the benchmark's page.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { create, globals } from "webgpu";
import "../page/main.js";
import type { Bench } from "../page/main.js";

declare const bench: Bench;

export type Request = { [K in keyof Bench]: { method: K; args: Parameters<Bench[K]> } }[keyof Bench];
export type Reply = { value: unknown } | { failure: string };

const [folder = ""] = process.argv.slice(2);
const gpu = create(["disable-dawn-features=timestamp_quantization"]);
const fetch = async (url: string) => new Response(await readFile(join(folder, url.split("/").at(-1)!)));
Object.assign(globalThis, globals, { fetch });
Object.defineProperty(globalThis, "navigator", { value: { gpu, userAgent: "node" } });

async function answer({ method, args }: Request): Promise<Reply> {
  try {
    return { value: await (bench[method] as (...given: unknown[]) => unknown)(...args) };
  } catch (error) {
    return { failure: String(error) };
  }
}

process.on("message", (request: Request) => void answer(request).then((reply) => process.send!(reply)));
