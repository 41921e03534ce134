// A connection to a core on the caller's own thread. Values pass by reference.
import { platform } from "#platform";
import type { Connection } from "./client.js";
import type * as Engine from "./engine.js";
import type { Reply, Request } from "./protocol.js";

/** A loop of awaited calls would otherwise keep timers, input and painting waiting until it ends. */
const YIELD_EVERY_MS = 8;

export async function connectInPlace(script: string): Promise<Connection> {
  const engine = (await import(/* webpackIgnore: true */ /* @vite-ignore */ script)) as typeof Engine;
  let toCore: ((request: Request) => void) | undefined;
  let toCaller: ((reply: Reply) => void) | undefined;
  let stop: Engine.Stop | undefined = engine.serve({
    post: (reply) => toCaller?.(reply),
    listen: (receive) => (toCore = receive),
  });

  let queue = Promise.resolve();
  let yieldedAt = performance.now();
  async function deliver(request: Request): Promise<void> {
    if (performance.now() - yieldedAt > YIELD_EVERY_MS) {
      await platform.nextTask();
      yieldedAt = performance.now();
    }
    toCore?.(request);
  }

  return {
    post(request) {
      queue = queue.then(() => deliver(request));
    },
    listen(receive) {
      toCaller = receive;
    },
    close(crashed) {
      try {
        stop?.(crashed);
      } catch {
        // A thread had died unnoticed.
        stop?.(true);
      }
      // Released objects still refer to this connection, and must not keep the heap alive through it.
      stop = toCore = toCaller = undefined;
    },
  };
}
