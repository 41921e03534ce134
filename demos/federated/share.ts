// Which part of the pictures this tab has.
import { CLASSES } from "../fashion/data.js";

const PAIRS = CLASSES.length / 2;

/** The two classes that the fewest open tabs have. A lock stands for each tab's, until it closes. */
export async function claimClasses(): Promise<string[]> {
  for (let place = 0; ; place++) {
    const isFree = await new Promise((resolve) => {
      void navigator.locks.request(`federated-${place}`, { ifAvailable: true }, (lock) => {
        resolve(lock !== null);
        return lock && new Promise(() => undefined);
      });
    });
    if (isFree) return CLASSES.slice(2 * (place % PAIRS)).slice(0, 2);
  }
}
