/** Runs tasks one at a time, in the order given. A task that fails does not stop those behind it. */
export class Queue {
  #tail: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    // The caller gets a promise of its own, so that a failure which nobody awaits is still reported as unhandled.
    return new Promise((resolve, reject) => {
      this.#tail = this.#tail.then(task).then(resolve, reject);
    });
  }
}

const SLICE_MILLISECONDS = 16;

/** Lets a long loop of already settled promises share its thread with events, timers and painting. */
export class Pacer {
  #resumedAt = performance.now();

  /** Waits for a turn of the event loop, if the last one was a while ago. */
  async breathe(): Promise<void> {
    if (performance.now() - this.#resumedAt < SLICE_MILLISECONDS) return;
    // A hidden tab throttles timers, but not messages.
    const { port1, port2 } = new MessageChannel();
    await new Promise((resolve) => {
      port1.onmessage = resolve;
      port2.postMessage(null);
    });
    port1.close();
    this.#resumedAt = performance.now();
  }
}

/** Settles as `work` does, unless the signal aborts first. Then it rejects with its reason, and `work` is left behind. */
export async function unlessAborted<T>(work: T | Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  let check = (): void => undefined;
  const aborted = new Promise<never>((_, reject) => {
    check = () => {
      if (signal?.aborted) reject(signal.reason as Error);
    };
  });
  signal?.addEventListener("abort", check);
  check();
  try {
    return await Promise.race([aborted, work]);
  } finally {
    signal?.removeEventListener("abort", check);
  }
}

/** For `.catch(ignore)`, where a failure has no consequence or is reported elsewhere. */
export function ignore(): undefined {
  return undefined;
}
