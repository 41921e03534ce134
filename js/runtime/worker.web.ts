// Web workers: starting one, and the core's side of one.
import { CORE_WORKER, type EnginePlatform, THREAD_WORKER } from "./platform.js";
import type { Request } from "./protocol.js";

export function startWorker(script: string, name: string): Worker {
  return new Worker(script, /* @vite-ignore */ { type: "module", name });
}

export function describeError(event: ErrorEvent): string {
  return event.message || "its script is missing, or the page's security policy or headers refuse it.";
}

/** Whether a message is the worker's word that it holds a lock for as long as it lives. */
export function holdsLock(message: unknown): message is { lock: string } {
  return typeof message === "object" && message !== null && "lock" in message;
}

async function holdLock(): Promise<void> {
  const lock = `ontrain-worker-${crypto.randomUUID()}`;
  await navigator.locks.request(lock, () => {
    postMessage({ lock });
    return new Promise(() => undefined);
  });
}

export const enginePlatform: EnginePlatform = {
  portToCaller() {
    if (!("WorkerGlobalScope" in globalThis) || self.name !== CORE_WORKER) return undefined;
    // Insecure and sandboxed pages have no locks. There, only a worker that throws is noticed.
    holdLock().catch(() => undefined);
    return {
      post(reply, transfer) {
        postMessage(reply, { transfer });
      },
      listen(receive) {
        addEventListener("message", ({ data }: MessageEvent<Request>) => {
          receive(data);
        });
        addEventListener("messageerror", () => {
          throw new Error("A message to the worker could not be read.");
        });
      },
    };
  },

  startThread(script, onError) {
    const worker = startWorker(script, THREAD_WORKER);
    worker.addEventListener("error", (event) => {
      event.preventDefault();
      onError(new Error(describeError(event)));
    });
    return worker;
  },
};
