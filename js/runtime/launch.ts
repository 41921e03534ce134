// Starts a core, and falls back until one runs. The caller's side keeps the time, since a core that hangs cannot.
import { platform } from "#platform";
import { messageOf, OntrainError } from "../errors.js";
import { withDeadline } from "../util/deadline.js";
import { ASSETS_ADVICE, checkBuild, compile, locate } from "./assets.js";
import { Client } from "./client.js";
import type { Started, StartOptions } from "./engine.js";
import { connectInPlace } from "./in-place.js";
import { type RuntimeOptions, withDefaults } from "./options.js";
import { type Binary, chooseBinary } from "./probe.js";

const SCRIPT_SECONDS = 30;
const DOWNLOAD_SECONDS = 180;
const START_SECONDS = 8;

/** How the runtime runs, and how much memory it holds. */
export interface RuntimeInfo {
  /** How many threads compute. */
  threads: number;
  /** The WebAssembly vector instructions in use. `relaxed` adds a fused multiply-add. */
  simd: "simd128" | "relaxed";
  /** Whether the core runs in a worker of its own. */
  worker: boolean;
  /** The size of the WebAssembly heap. It grows as needed, and only `shutdown` gives it back. */
  heapBytes: number;
  /** How much of the heap is in use. */
  usedBytes: number;
  /** Why the runtime has fewer threads, older instructions or less memory than it could, if it has. */
  fallbackReason?: string;
}

/** A core that answers calls. */
export interface Launched {
  client: Client;
  info: Omit<RuntimeInfo, "heapBytes" | "usedBytes">;
  /** Gives the core its WebGPU back end. */
  addGpu: () => Promise<unknown>;
}

/** An engine script that runs, but has no module yet. */
interface Greeted {
  client: Client;
  /** Where its threads start from. */
  address: string;
  build: unknown;
}

class Launcher {
  readonly #options: RuntimeOptions;
  readonly #signal: AbortSignal;
  readonly #reasons: string[] = [];
  #worker: boolean;
  #client: Client | undefined;

  constructor(options: RuntimeOptions, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
    this.#worker = withDefaults(options).worker;
  }

  async launch(): Promise<Launched> {
    const { binary, reason } = chooseBinary();
    if (reason) this.#reasons.push(reason);
    try {
      return await this.#start(binary);
    } catch (error) {
      await this.#abandon();
      throw error;
    }
  }

  async #start(binary: Binary, tries = 2): Promise<Launched> {
    const { threads, maxMemoryBytes, assetsUrl } = withDefaults(this.#options);
    const { script, wasm, gpu } = locate(binary, assetsUrl);
    const compiling = this.#compile(wasm);
    const connecting = this.#connect(script);
    // Both must end before either's failure is reported, or a worker could be left behind.
    await Promise.allSettled([compiling, connecting]);
    const module = await compiling;
    const { client, address } = await connecting;

    const mustNotBlock = !this.#worker && platform.onPage();
    if (mustNotBlock && threads > 1) this.#reasons.push("On a page's main thread there is one thread.");
    const shared = binary !== "single";
    const options: StartOptions = {
      module,
      script: address,
      shared,
      maxMemoryBytes,
      threads: shared && !mustNotBlock ? threads : 1,
    };
    let started;
    try {
      const starting = client.call("$start", [options]) as Promise<Started>;
      started = await withDeadline(starting, START_SECONDS, "Starting the core", this.#signal);
    } catch (error) {
      if (!shared || this.#signal.aborted) throw error;
      await this.#abandon();
      // Now and then, Firefox never returns from `new Worker` inside a worker.
      if (options.threads > 1 && tries > 1) return this.#start(binary, tries - 1);
      this.#reasons.push(`The threaded build did not start, so there is one thread: ${messageOf(error)}`);
      return this.#start("single");
    }

    const fallbackReason = [...this.#reasons, ...started.reasons].join(" ");
    const simd = binary === "relaxed" ? "relaxed" : "simd128";
    const info = { threads: started.threads, simd, worker: this.#worker } as const;
    const addGpu = async (): Promise<unknown> => client.call("$addGpu", [await this.#compile(gpu())]);
    return { client, info: fallbackReason ? { ...info, fallbackReason } : info, addGpu };
  }

  #compile(url: string): Promise<WebAssembly.Module> {
    return withDeadline(compile(url, this.#signal), DOWNLOAD_SECONDS, `Loading ${url}`, this.#signal);
  }

  async #greet(script: string): Promise<Greeted> {
    const address = await platform.addressForWorkers(script, this.#signal);
    const client = new Client(this.#worker ? platform.connectToWorker(address) : await connectInPlace(script));
    this.#client = client;
    return { client, address, build: await client.call("$build", []) };
  }

  async #connect(script: string): Promise<Greeted> {
    let greeted;
    try {
      greeted = await withDeadline(this.#greet(script), SCRIPT_SECONDS, "Loading it", this.#signal);
    } catch (cause) {
      this.#signal.throwIfAborted();
      const problem = `Could not run ${script}${this.#worker ? " in a worker" : ""}: ${messageOf(cause)}`;
      if (!this.#worker || this.#options.worker) {
        throw new OntrainError("RUNTIME", `${problem} ${ASSETS_ADVICE}`, { cause });
      }
      this.#reasons.push(`${problem} The core runs on the page's main thread instead.`);
      this.#worker = false;
      await this.#abandon();
      return this.#connect(script);
    }
    checkBuild(script, greeted.build);
    return greeted;
  }

  async #abandon(): Promise<void> {
    await this.#client?.close(new OntrainError("RUNTIME", "The core did not start."), true);
  }
}

/** Starts the fastest core that works here. Aborting `signal` stops it, and frees whatever had started. */
export function launch(options: RuntimeOptions, signal: AbortSignal): Promise<Launched> {
  return new Launcher(options, signal).launch();
}
