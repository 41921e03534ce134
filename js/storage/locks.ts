// Web Locks, which a browser frees when their tab dies. Pages served over plain HTTP have none.
import { ignore } from "../util/tasks.js";
import type { Unlock } from "./place.js";

/** Stands in where there are no Web Locks. It only knows this thread. */
const heldHere = new Set<string>();

function lockManager(): LockManager | undefined {
  return (globalThis as { navigator?: { locks?: LockManager } }).navigator?.locks;
}

/** Takes the lock, or gives undefined if somebody else holds it. */
export function tryLock(name: string): Promise<Unlock | undefined> {
  const manager = lockManager();
  if (manager) {
    return new Promise((resolve, reject) => {
      const released: Promise<void> = manager
        .request(name, { ifAvailable: true }, (lock) => {
          return new Promise<void>((release) => {
            const unlock = (): Promise<void> => {
              release();
              return released;
            };
            if (!lock) release();
            resolve(lock ? unlock : undefined);
          });
        })
        .then(ignore, reject);
    });
  }
  if (heldHere.has(name)) return Promise.resolve(undefined);
  heldHere.add(name);
  return Promise.resolve(() => {
    heldHere.delete(name);
    return Promise.resolve();
  });
}

/** The locks that any tab holds, or undefined where that cannot be known. */
export async function heldLocks(): Promise<Set<string | undefined> | undefined> {
  const snapshot = await lockManager()?.query();
  return snapshot && new Set(snapshot.held?.map((lock) => lock.name));
}
