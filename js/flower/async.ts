// Waiting, and making several calls at once.

/** A browser opens six connections to a host. This leaves room for heartbeats and the page. */
const CONCURRENT_CALLS = 4;

/** Rejects with the signal's reason as soon as that aborts. */
export function sleep(seconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const end = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      if (signal.aborted) reject(signal.reason as Error);
      else resolve();
    };
    const timer = setTimeout(end, 1000 * seconds);
    signal.addEventListener("abort", end);
  });
}

/** Waits twice as long after each attempt, up to `longest` seconds. Chance keeps many nodes from coming back at once. */
export function backOff(attempt: number, longest: number, signal: AbortSignal): Promise<void> {
  return sleep(Math.min(0.25 * 2 ** attempt, longest) * (1 - Math.random() / 4), signal);
}

/** After a failure it starts no more tasks, and rejects once those under way have ended. */
export async function mapConcurrently<T, U>(items: T[], task: (item: T) => Promise<U>): Promise<U[]> {
  const results: U[] = [];
  const failures: unknown[] = [];
  const queue = items.entries();
  const work = async (): Promise<void> => {
    for (const [index, item] of queue) if (failures.length === 0) results[index] = await task(item);
  };
  await Promise.all(Array.from({ length: CONCURRENT_CALLS }, () => work().catch((error) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
  return results;
}
