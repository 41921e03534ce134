// A file in IndexedDB is an entry, which points at a generation of chunks. A save writes a new generation, then
// switches the entry and drops the old generation in one transaction. A load reads within one transaction, so that no
// save can change what it sees.
import { type DBSchema, type IDBPDatabase, type IDBPTransaction, openDB } from "idb";

import { messageOf, OntrainError } from "../errors.js";
import { classOf } from "../util/check.js";
import { within } from "../util/deadline.js";
import { Hash, uniqueId } from "../util/hash.js";
import { ignore } from "../util/tasks.js";
import { heldLocks, tryLock } from "./locks.js";
import { type ByteSink, type Chunks, INDEXEDDB_PREFIX } from "./place.js";

/** Something saved in this origin's IndexedDB. */
export interface StoredEntry {
  /** `indexeddb://name`, to load or remove it by. */
  location: string;
  /** The size of the file. */
  bytes: number;
  /** When the save completed, in milliseconds since 1970, as from `Date.now()`. */
  savedAt: number;
}

interface Entry {
  name: string;
  /** The time at which the save began, a dash and a unique id. */
  generation: string;
  /** One for each chunk. */
  checksums: string[];
  bytes: number;
  savedAt: number;
}

interface Schema extends DBSchema {
  entries: { key: string; value: Entry };
  chunks: { key: [generation: string, index: number]; value: ArrayBuffer };
}

type Database = IDBPDatabase<Schema>;
type Update = IDBPTransaction<Schema, ["entries", "chunks"], "readwrite">;

/** Without Web Locks, a save is taken for dead once it is this old. */
const ABANDONED_AFTER_MILLISECONDS = 60 * 60 * 1000;

/** A request waits without end behind another connection's deletion, upgrade or transaction. */
const OPEN_SECONDS = 10;
const REQUEST_SECONDS = 60;

const saveLock = (generation: string): string => `ontrain.save:${generation}`;
const chunksOf = (generation: string): IDBKeyRange => IDBKeyRange.bound([generation, 0], [generation, Infinity]);
const checksum = (chunk: Uint8Array): string => new Hash().update(chunk).digest();

function isBrowserError(error: unknown): error is DOMException {
  return error instanceof DOMException && error.name !== "AbortError";
}

function unlessBlocked<T>(request: Promise<T>, seconds = REQUEST_SECONDS): Promise<T> {
  return within(request, seconds, () => new DOMException(`no answer in ${String(seconds)} seconds`, "TimeoutError"));
}

const isBlocked = (error: unknown): boolean => error instanceof DOMException && error.name === "TimeoutError";

async function connect(version?: number): Promise<Database> {
  const opening = openDB<Schema>("ontrain", version, {
    upgrade(database) {
      if (!database.objectStoreNames.contains("entries")) database.createObjectStore("entries", { keyPath: "name" });
      if (!database.objectStoreNames.contains("chunks")) database.createObjectStore("chunks");
    },
  });
  const database = await unlessBlocked(opening, OPEN_SECONDS).catch((error: unknown) => {
    // The request cannot be withdrawn.
    opening.then((late) => {
      late.close();
    }, ignore);
    throw error;
  });
  if (database.objectStoreNames.contains("entries") && database.objectStoreNames.contains("chunks")) return database;
  // Other code created it, if only by looking. Stores can be added only by a new version.
  database.close();
  return connect(database.version + 1);
}

function reasonOf(error: DOMException): string {
  if (error.name === "QuotaExceededError") {
    return (
      "this site's storage quota is full. What was saved before is intact. " +
      "Free space with CheckpointState.remove, or save with includeFrozen: false."
    );
  }
  return isBlocked(error)
    ? `IndexedDB is blocked (${error.message}). Close other connections to the database "ontrain", in this tab or another.`
    : `IndexedDB failed (${error.name}: ${messageOf(error)}). Reloading the page may help.`;
}

/** Opens a connection for one operation: a kept one can be lost while a tab is in the background. */
async function withDatabase<T>(action: string, work: (database: Database) => Promise<T>): Promise<T> {
  if (typeof indexedDB === "undefined") {
    throw new OntrainError("UNSUPPORTED", `Could not ${action}: there is no IndexedDB here. In Node, use a file path.`);
  }
  let database: Database | undefined;
  try {
    database = await connect();
    return await work(database);
  } catch (cause) {
    if (!(cause instanceof DOMException)) throw cause;
    throw new OntrainError("STORAGE", `Could not ${action}: ${reasonOf(cause)}`, { cause });
  } finally {
    database?.close();
  }
}

/** All of `work` is on disk when this resolves, or none of it happened. */
async function update(database: Database, work: (transaction: Update) => Promise<unknown>): Promise<void> {
  const transaction = database.transaction(["entries", "chunks"], "readwrite", { durability: "strict" });
  const working = unlessBlocked((async () => work(transaction))());
  // A request that throws, unlike one that fails, would let the earlier ones commit.
  working
    .catch(() => {
      transaction.abort();
    })
    .catch(ignore);
  const outcomes = await Promise.allSettled([working, unlessBlocked(transaction.done)]);
  const errors = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason as Error] : []));
  // A failure also aborts the other requests, whose errors say nothing.
  const error = errors.find(isBrowserError) ?? errors[0];
  if (error) throw error;
}

async function listGenerations(database: Database): Promise<Set<string>> {
  return new Set((await database.getAllKeys("chunks")).map(([generation]) => generation));
}

/** Drops the chunks of saves that died. */
async function sweep(database: Database): Promise<void> {
  // A save holds its lock from before its first chunk until after its commit. So a generation that had chunks, then no
  // lock, and then no entry will never be committed: the order of these three looks matters.
  const generations = await listGenerations(database);
  const locks = await heldLocks();
  for (const entry of await database.getAll("entries")) generations.delete(entry.generation);
  const dead = [...generations].filter((generation) =>
    locks ? !locks.has(saveLock(generation)) : Date.now() - parseInt(generation) > ABANDONED_AFTER_MILLISECONDS,
  );
  for (const generation of dead) await database.delete("chunks", chunksOf(generation));
}

async function dropEntry(transaction: Update, name: string): Promise<void> {
  const entry = await transaction.objectStore("entries").get(name);
  if (!entry) return;
  await transaction.objectStore("chunks").delete(chunksOf(entry.generation));
  await transaction.objectStore("entries").delete(name);
}

async function writeGeneration(database: Database, name: string, generation: string, chunks: Chunks): Promise<void> {
  const checksums: string[] = [];
  let bytes = 0;
  for (const chunk of chunks) {
    const key: [string, number] = [generation, checksums.length];
    checksums.push(checksum(chunk));
    bytes += chunk.length;
    await update(database, (transaction) => transaction.objectStore("chunks").put(chunk.buffer, key));
  }
  await update(database, async (transaction) => {
    if ((await transaction.objectStore("chunks").count(chunksOf(generation))) !== checksums.length) {
      throw new OntrainError("STORAGE", `Part of ${INDEXEDDB_PREFIX}${name} was cleared during its save. Save again.`);
    }
    await dropEntry(transaction, name);
    await transaction.objectStore("entries").put({ name, generation, checksums, bytes, savedAt: Date.now() });
  });
}

/** Replaces the entry atomically. */
export function writeEntry(name: string, chunks: Chunks): Promise<void> {
  return withDatabase(`save ${INDEXEDDB_PREFIX}${name}`, async (database) => {
    await unlessBlocked(sweep(database));
    const generation = `${String(Date.now())}-${uniqueId()}`;
    const unlock = await tryLock(saveLock(generation));
    try {
      await writeGeneration(database, name, generation, chunks);
    } catch (error) {
      // Otherwise the next save clears them.
      if (!isBlocked(error)) await unlessBlocked(database.delete("chunks", chunksOf(generation))).catch(ignore);
      throw error;
    } finally {
      await unlock?.();
    }
  });
}

/** Passes the entry's chunks to `sink`. `damaged` makes the error for a chunk that is missing or has changed. */
export function readEntry(name: string, sink: ByteSink, damaged: (problem: string) => Error): Promise<void> {
  const location = INDEXEDDB_PREFIX + name;
  return withDatabase(`read ${location}`, async (database) => {
    const transaction = database.transaction(["entries", "chunks"]);
    transaction.done.catch(ignore);
    const entry = await unlessBlocked(transaction.objectStore("entries").get(name));
    if (!entry) {
      throw new OntrainError("NOT_FOUND", `Nothing is saved at ${location}. CheckpointState.list() shows what is.`);
    }
    sink.expect?.(entry.bytes);
    for (const [index, expected] of entry.checksums.entries()) {
      const stored = await transaction.objectStore("chunks").get([entry.generation, index]);
      const chunk = stored && classOf(stored) === "ArrayBuffer" ? new Uint8Array(stored) : undefined;
      if (!chunk || checksum(chunk) !== expected) {
        const part = `part ${String(index + 1)} of ${String(entry.checksums.length)}`;
        throw damaged(`is damaged: ${part} ${chunk ? "does not match its checksum" : "is missing"}. Use another save.`);
      }
      sink.write(chunk);
      // Frees it now, in browsers that can.
      (stored as { transfer?(length: number): unknown }).transfer?.(0);
    }
  });
}

export function removeEntry(name: string): Promise<void> {
  return withDatabase(`remove ${INDEXEDDB_PREFIX}${name}`, async (database) => {
    await update(database, (transaction) => dropEntry(transaction, name));
    await unlessBlocked(sweep(database));
  });
}

/** Sorted by name. Where there is no IndexedDB, nothing is saved in it. */
export async function listEntries(): Promise<StoredEntry[]> {
  if (typeof indexedDB === "undefined") return [];
  const entries = await withDatabase("list what is saved", (database) => unlessBlocked(database.getAll("entries")));
  return entries.map(({ name, bytes, savedAt }) => ({ location: INDEXEDDB_PREFIX + name, bytes, savedAt }));
}
