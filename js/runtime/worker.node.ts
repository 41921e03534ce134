// Node's worker threads: starting one, and the core's side of one.
import { parentPort, Worker, workerData } from "node:worker_threads";
import { CORE_WORKER, type EnginePlatform, THREAD_WORKER } from "./platform.js";

export function startWorker(script: string, name: string): Worker {
  // The process's own options, such as --input-type or a loader, would slow the worker down or stop it.
  return new Worker(new URL(script), { workerData: name, execArgv: [] });
}

/** Until the "exit" event, only a worker's load shows that it has stopped. Bun and Deno do not measure it. */
function hasDied(worker: Worker): boolean {
  if ("Bun" in globalThis || "Deno" in globalThis) return worker.threadId === -1;
  const { idle, active } = worker.performance.eventLoopUtilization();
  return idle < 0 || (idle === 0 && active === 0);
}

export const enginePlatform: EnginePlatform = {
  portToCaller() {
    const port = parentPort;
    if (!port || workerData !== CORE_WORKER) return undefined;
    return {
      post(reply, transfer) {
        port.postMessage(reply, transfer);
      },
      listen(receive) {
        port.on("message", receive);
      },
    };
  },

  startThread(script, onError) {
    const worker = startWorker(script, THREAD_WORKER).on("error", onError);
    return Object.assign(worker, { hasDied: () => hasDied(worker) });
  },
};
