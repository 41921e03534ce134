/** A file on disk, in Node. */
export interface FilePlace {
  kind: "file";
  path: string;
}

/** Something to download. */
export interface UrlPlace {
  kind: "url";
  url: string;
  /** Another address, for a server that forbids the first. */
  ifRefused?: string;
}

/** Somewhere that can be written as well as read. */
export type StoragePlace = FilePlace | { kind: "indexeddb"; name: string };

/** Where a string or URL points, in a form that means the same in every thread. */
export type Place = StoragePlace | UrlPlace;

/** Takes a file's bytes in order. A chunk is only valid during the call. */
export interface ByteSink {
  /** Called before the first chunk, where the size is known, if only roughly. */
  expect?(totalBytes: number, exact?: boolean): void;
  write(chunk: Uint8Array): void;
}

/** Gives a file's bytes in order. Each chunk fills its ArrayBuffer, and is valid until the next is asked for. */
export type Chunks = Iterable<Uint8Array<ArrayBuffer>>;

/** Gives a lock back. */
export type Unlock = () => Promise<void>;

/** Files are moved in pieces of this size, far below what any browser allows for one IndexedDB value. */
export const CHUNK_BYTES = 4 << 20;

export const INDEXEDDB_PREFIX = "indexeddb://";

/** A place as a message names it. */
export function nameOf(place: Place): string {
  if (place.kind === "indexeddb") return INDEXEDDB_PREFIX + place.name;
  if (place.kind === "file") return place.path;
  return place.url.startsWith("data:") ? "a data: URL" : place.url;
}

/** What differs between Node and the web. `#files` is files.node.ts or files.web.ts. */
export interface Files {
  /** Resolves a URL, or in Node a path. */
  locate(text: string): Place;
  /** The URL from which `import()` loads a place, if it can. */
  moduleUrl(place: Place): string | undefined;
  read(path: string, sink: ByteSink): Promise<void>;
  /** Replaces the file atomically. */
  write(path: string, chunks: Chunks): Promise<void>;
  /** How many more bytes the disk of a file can take. */
  room(path: string): Promise<number>;
  /** Makes the folders that lead to a file. */
  makeWay(path: string): Promise<unknown>;
  remove(path: string): Promise<void>;
  /** Gives undefined if somebody else holds the lock. */
  tryLock(path: string): Promise<Unlock | undefined>;
  /** The file at `segments` below the folder of `path`, or undefined if a link leads out of that folder. */
  beside(path: string, segments: string[]): Promise<FilePlace | undefined>;
}
