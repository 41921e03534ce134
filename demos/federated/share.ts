// Which part of the pictures this tab has.
import { tensor } from "ontrain";
import { CLASSES, type Examples, SIDE } from "../fashion/data.js";

const PAIRS = CLASSES.length / 2;

/** The two classes that the fewest open tabs have. A lock stands for each tab's, until it closes. */
export async function claimClasses(): Promise<number[]> {
  for (let place = 0; ; place++) {
    const isFree = await new Promise((resolve) => {
      void navigator.locks.request(`federated-${place}`, { ifAvailable: true }, (lock) => {
        resolve(lock !== null);
        return lock && new Promise(() => undefined);
      });
    });
    if (isFree) return [2 * (place % PAIRS), 2 * (place % PAIRS) + 1];
  }
}

export function examplesOf({ input, labels }: Examples, classes: number[]): Examples {
  const all = labels.data as Uint8Array;
  const rows = [...all.keys()].filter((row) => classes.includes(all[row] ?? -1));
  const pictures = rows.map((row) => input.data.subarray(row * SIDE * SIDE, (row + 1) * SIDE * SIDE));
  return {
    input: tensor(pictures, [rows.length, 1, SIDE, SIDE]),
    labels: tensor(all.filter((label) => classes.includes(label))),
  };
}
