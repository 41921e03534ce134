import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { setImmediate } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { messageOf } from "../errors.js";
import type { Connection } from "./client.js";
import { CORE_WORKER, type Platform } from "./platform.js";
import { startWorker } from "./worker.node.js";

function connectToWorker(script: string): Connection {
  const worker = startWorker(script, CORE_WORKER);
  return {
    post(request, transfer) {
      worker.postMessage(request, transfer);
    },
    listen(receive) {
      worker.on("message", receive);
    },
    keepAlive(waiting) {
      if (waiting) worker.ref();
      else worker.unref();
    },
    onDeath(report) {
      worker.on("error", (error) => {
        report(`The worker failed: ${messageOf(error)}`);
      });
      worker.on("exit", () => {
        report("The worker was stopped.");
      });
    },
    async close() {
      await worker.terminate();
    },
  };
}

export const platform: Platform = {
  scripts: {
    relaxed: () => new URL("../assets/engine-relaxed.node.mjs", import.meta.url),
    threads: () => new URL("../assets/engine-threads.node.mjs", import.meta.url),
    single: () => new URL("../assets/engine-single.node.mjs", import.meta.url),
  },
  scriptSuffix: ".node.mjs",
  cores: availableParallelism,
  onPage: () => false,
  resolve: (location) => (/^[a-z]{2,}:/i.test(location) ? new URL(location) : pathToFileURL(location)),
  compile: async (url) => WebAssembly.compile(await readFile(new URL(url))),
  nextTask: () => setImmediate(),
  addressForWorkers: (script) => Promise.resolve(script),
  connectToWorker,
};
