// The two kinds of storage behind one set of functions.
import { files } from "#files";

import { messageOf, OntrainError } from "../errors.js";
import { removeEntry, writeEntry } from "./indexeddb.js";
import { tryLock } from "./locks.js";
import { type Chunks, nameOf, type StoragePlace, type Unlock } from "./place.js";

/** Replaces what is at `place` atomically. */
export function store(place: StoragePlace, chunks: Chunks): Promise<void> {
  return place.kind === "file" ? files.write(place.path, chunks) : writeEntry(place.name, chunks);
}

/** Does nothing if there is nothing at `place`. */
export function remove(place: StoragePlace): Promise<void> {
  return place.kind === "file" ? files.remove(place.path) : removeEntry(place.name);
}

/** Keeps every other `fit`, in any tab or process, away from `place`. */
export async function lockForFit(place: StoragePlace): Promise<Unlock> {
  const unlock = await (place.kind === "file"
    ? files.tryLock(place.path)
    : tryLock(`ontrain.fit:${place.name}`).catch((cause: unknown) => {
        throw new OntrainError("STORAGE", `Could not lock ${nameOf(place)}: ${messageOf(cause)}`, { cause });
      }));
  if (unlock) return unlock;
  const holder = place.kind === "file" ? `the process named in ${place.path}.lock` : "this tab or another";
  throw new OntrainError(
    "STORAGE",
    `${nameOf(place)} is locked by another fit, in ${holder}. Stop that one, or use another location.`,
  );
}
