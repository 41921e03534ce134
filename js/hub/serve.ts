// Makes transformers.js find a model under a name. It asks its cache for each file, and then the network.
import { files } from "#files";

/** As much of the `env` of transformers.js as is used here. */
export interface TransformersEnv {
  /** Where models come from. */
  remoteHost: string;
  /** A model's path at that host. */
  remotePathTemplate: string;
  /** Where it looks first. */
  localModelPath: string;
  /** Whether other models are kept in the browser's cache. */
  useBrowserCache: boolean;
  /** That cache's name. */
  cacheKey?: string;
  /** Whether they are kept on disk, in Node. */
  useFSCache: boolean;
  /** That folder. */
  cacheDir: string | null;
  /** `useInTransformers` sets it to true. */
  useCustomCache: boolean;
  /** Is wrapped, so that other models still reach the cache that was in use. */
  customCache: object | null;
  /** Is wrapped, so that other models still reach it. */
  fetch?(input: string | URL, init?: unknown): Promise<unknown>;
}

/** Gives a model's file by its path, or undefined if it has none. */
export type Folder = (path: string) => Promise<Response | undefined>;

interface FileCache {
  match(key: string): Promise<unknown>;
  put(key: string, response: Response, ...rest: unknown[]): Promise<unknown>;
}

interface Hooks {
  folders: Map<string, Folder>;
  cache?: FileCache;
  fetch?: TransformersEnv["fetch"];
}

const installed = new WeakMap<TransformersEnv, Hooks>();

const withSlash = (path: string): string => path.replace(/\/?$/, "/");

/** The files that transformers.js keeps in Node, in its own layout. It does not export the class that reads them. */
function diskCache(env: TransformersEnv): FileCache {
  const pathOf = (key: string): string =>
    `${env.cacheDir}/${key.slice(withSlash(env.remoteHost).length).replace(/\/resolve\/(main\/)?/, "/")}`;
  return {
    async match(key) {
      if (!key.startsWith(env.remoteHost)) return undefined;
      const parts: Blob[] = [];
      const write = (chunk: Uint8Array): number => parts.push(new Blob([chunk as Uint8Array<ArrayBuffer>]));
      return files.read(pathOf(key), { write }).then(
        () => new Response(new Blob(parts)),
        () => undefined,
      );
    },
    async put(key, response) {
      await files.makeWay(pathOf(key));
      await files.write(pathOf(key), [new Uint8Array(await response.arrayBuffer())]);
    },
  };
}

/** A custom cache displaces all others, so this gives the one that transformers.js would have chosen. */
async function usualCache(env: TransformersEnv): Promise<FileCache | undefined> {
  if (env.useBrowserCache) return caches.open(env.cacheKey ?? "transformers-cache").catch(() => undefined);
  return env.useFSCache ? diskCache(env) : undefined;
}

/** The file at a URL, if that lies in a folder which is served. */
function find(env: TransformersEnv, folders: Hooks["folders"], url: string): ReturnType<Folder> | undefined {
  for (const [name, folder] of folders) {
    const path = env.remotePathTemplate.replaceAll("{model}", name).replaceAll("{revision}", "main");
    const remote = withSlash(withSlash(env.remoteHost) + path.replace(/^\//, ""));
    const local = `${withSlash(env.localModelPath)}${name}/`;
    if (url.startsWith(remote)) return folder(url.slice(remote.length));
    // The local path of "me" begins that of the model "me/other" too.
    if (url.startsWith(local) && /^(onnx\/)?[^/]+$/.test(url.slice(local.length)))
      return folder(url.slice(local.length));
  }
  return undefined;
}

/**
 * From now on `name` is this folder, and nothing else. As a cache, it comes before any stored file of that name and is
 * never stored itself. A cache cannot say that a file is missing, or why, so `fetch` does that.
 */
export function serve(env: TransformersEnv, name: string, folder: Folder): void {
  const hooks: Hooks = installed.get(env) ?? { folders: new Map() };
  installed.set(env, hooks);
  hooks.folders.set(name, folder);

  if (env.customCache !== hooks.cache) {
    const custom = env.useCustomCache ? (env.customCache as FileCache | null) : null;
    const others = async (): Promise<FileCache | undefined> => custom ?? usualCache(env);
    env.customCache = hooks.cache = {
      match: async (key) => find(env, hooks.folders, key) ?? (await others())?.match(key),
      put: async (...entry) => (await others())?.put(...entry),
    };
  }
  env.useCustomCache = true;
  if (env.fetch && env.fetch !== hooks.fetch) {
    const others = env.fetch.bind(undefined);
    env.fetch = hooks.fetch = async (input, init) => {
      const file = find(env, hooks.folders, String(input));
      return file ? ((await file) ?? new Response(null, { status: 404 })) : others(input, init);
    };
  }
}
