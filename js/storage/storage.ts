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

async function roomAt(place: StoragePlace): Promise<number> {
  if (place.kind === "file") return files.room(place.path);
  const { quota = Infinity, usage = 0 } = await navigator.storage.estimate();
  return quota - usage;
}

/** Rejects if a save of so many bytes is known not to fit. What it replaces stays until it is whole. */
export async function requireRoom(place: StoragePlace, bytes: number): Promise<void> {
  const room = await roomAt(place).catch(() => Infinity);
  if (bytes <= room) return;
  const megabytes = (count: number): string => `${(count / 1e6).toFixed(1)} MB`;
  throw new OntrainError(
    "STORAGE",
    `This run's checkpoint takes ${megabytes(bytes)}, but there is room for only ${megabytes(room)} at ${nameOf(place)}. ` +
      "Free some space, or train fewer parameters.",
  );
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
