import { mkdir, open, readdir, realpath, rename, rm, statfs, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { messageOf, OntrainError } from "../errors.js";
import { invalid } from "../util/check.js";
import { uniqueId } from "../util/hash.js";
import { ignore } from "../util/tasks.js";
import { isRunning, tryLockFile } from "./file-lock.node.js";
import { type ByteSink, CHUNK_BYTES, type Chunks, type FilePlace, type Files, type Place } from "./place.js";

function systemCode(error: unknown): string | undefined {
  return error instanceof Error && "syscall" in error ? (error as NodeJS.ErrnoException).code : undefined;
}

/** Turns the operating system's errors into ours, and lets those of sinks and chunks through. */
async function attempt<T>(verb: "read" | "write" | "remove", path: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (cause) {
    const code = systemCode(cause);
    if (code === undefined) throw cause;
    const missing = code === "ENOENT" || code === "ENOTDIR";
    if (missing && verb === "read") throw new OntrainError("NOT_FOUND", `There is no file at ${path}.`, { cause });
    const reason = missing ? "its folder does not exist. Create it first." : messageOf(cause);
    throw new OntrainError("STORAGE", `Could not ${verb} ${path}: ${reason}`, { cause });
  }
}

function locate(text: string): Place {
  // A scheme of one letter is a Windows drive.
  if (!/^([a-z][a-z\d+.-]+:\/\/|data:|blob:)/i.test(text)) return { kind: "file", path: resolve(text) };
  try {
    const url = new URL(text);
    return url.protocol === "file:" ? { kind: "file", path: fileURLToPath(url) } : { kind: "url", url: url.href };
  } catch (error) {
    throw invalid(`${JSON.stringify(text)} is not a usable URL: ${messageOf(error)}`);
  }
}

async function adviceOnFolder(path: string): Promise<string> {
  const names = await readdir(path).catch(() => []);
  if (!names.some((name) => name.endsWith(".pbseq"))) return "Give the path of a file.";
  return (
    "Its .pbseq files are a checkpoint of ONNX Runtime 1.15 or earlier. " +
    "Generate the artifacts again with a later release, which writes the checkpoint as one file."
  );
}

async function read(path: string, sink: ByteSink): Promise<void> {
  const file = await open(path);
  try {
    const status = await file.stat();
    if (status.isDirectory()) throw invalid(`${path} is a folder. ${await adviceOnFolder(path)}`);
    if (status.isFile()) sink.expect?.(status.size);
    const buffer = new Uint8Array(Math.min(status.size || CHUNK_BYTES, CHUNK_BYTES));
    for (;;) {
      const { bytesRead } = await file.read(buffer, 0, buffer.length, null);
      if (bytesRead === 0) return;
      sink.write(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}

/** Removes the partial files of saves whose process died. */
async function sweep(path: string): Promise<void> {
  const prefix = `${basename(path)}.`;
  for (const name of await readdir(dirname(path))) {
    const pid = name.startsWith(prefix) ? /^(\d+)-[\da-f]+\.partial$/.exec(name.slice(prefix.length))?.[1] : undefined;
    if (pid !== undefined && !isRunning(Number(pid))) await rm(join(dirname(path), name), { force: true });
  }
}

async function syncFolder(path: string): Promise<void> {
  const folder = await open(path);
  await folder.sync().finally(() => folder.close());
}

async function write(link: string, chunks: Chunks): Promise<void> {
  const path = await realpath(link).catch(() => link);
  await sweep(path).catch(ignore);
  const partial = `${path}.${String(process.pid)}-${uniqueId()}.partial`;
  const file = await open(partial, "wx");
  try {
    try {
      await writeFile(file, chunks);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    throw error;
  }
  // Makes the rename outlast a power cut. Windows cannot sync a folder.
  await syncFolder(dirname(path)).catch(ignore);
}

function contains(folder: string, path: string): boolean {
  const route = relative(folder, path);
  return route.split(sep)[0] !== ".." && !isAbsolute(route);
}

async function beside(path: string, segments: string[]): Promise<FilePlace | undefined> {
  const target = await realpath(join(dirname(path), ...segments));
  // In Hugging Face's cache a model and its data are both links into one other folder.
  const folders = [await realpath(dirname(path)), dirname(await realpath(path))];
  return folders.some((folder) => contains(folder, target)) ? { kind: "file", path: target } : undefined;
}

/** In Node a string is a path, unless it starts like a URL. */
export const files: Files = {
  locate,
  moduleUrl: (place) => (place.kind === "file" ? pathToFileURL(place.path).href : undefined),
  read: (path, sink) => attempt("read", path, read(path, sink)),
  write: (path, chunks) => attempt("write", path, write(path, chunks)),
  room: (path) => statfs(dirname(path)).then(({ bavail, bsize, blocks }) => (blocks > 0 ? bavail * bsize : Infinity)),
  makeWay: (path) => attempt("write", path, mkdir(dirname(path), { recursive: true })),
  remove: (path) => attempt("remove", path, rm(path, { force: true })),
  tryLock: (path) => attempt("write", path, Promise.resolve(`${path}.lock`).then(tryLockFile)),
  beside: (path, segments) => attempt("read", join(dirname(path), ...segments), beside(path, segments)),
};
