// What differs between browsers and Node. `#platform` resolves to platform.web.ts or platform.node.ts.
import type { Connection } from "./client.js";
import type { Binary } from "./probe.js";
import type { Port, Reply, Request } from "./protocol.js";

/** An engine script serves calls when it runs in a worker of this name. */
export const CORE_WORKER = "ontrain-core";
/** Emscripten's glue runs as a thread in a worker of this name. */
export const THREAD_WORKER = "em-pthread";

/** The host's own worker object, which Emscripten's glue drives. */
export interface ThreadWorker {
  terminate(): unknown;
  /** Lets Node exit while the worker lives. */
  unref?(): void;
  /** Needs no turn of the event loop, so that a thread that is waiting for this one can ask. */
  hasDied?(): boolean;
}

/** What the caller's side needs of its host. */
export interface Platform {
  scripts: Record<Binary, () => URL>;
  scriptSuffix: string;
  cores(): number;
  /** Whether this is a page's main thread, which must not block. */
  onPage(): boolean;
  resolve(location: string): URL;
  /** Where the file of dist/assets with this name is. Next.js gives a path on the site as its `bundled` address. */
  findAsset(bundled: string, name: string): URL;
  compile(url: string, signal: AbortSignal): Promise<WebAssembly.Module>;
  /** Lets the event loop turn once, without a timer, which a hidden tab would slow down. */
  nextTask(): Promise<void>;
  /** An address of this script from which a worker may start. */
  addressForWorkers(script: string, signal: AbortSignal): Promise<string>;
  connectToWorker(script: string): Connection;
}

/** What the core's side needs of its host. */
export interface EnginePlatform {
  /** The way to the caller, if this is the core's own worker. */
  portToCaller(): Port<Reply, Request> | undefined;
  startThread(script: string, onError: (error: Error) => void): ThreadWorker;
}
