// A hub on this machine. As the real one, it redirects small files within its origin and large ones to a store elsewhere,
// under a signed name that has no neighbours. It names its refusals in a header, and answers 401 for an unknown model.
import { createReadStream, readdirSync, statSync } from "node:fs";
import { createServer, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { onTestFinished } from "vitest";

/** A file's contents, or what the store does in place of sending them. */
export type HubFile = string | Uint8Array | ((response: ServerResponse) => unknown);
/** By name, with "@revision" for any but "main". */
export type Repositories = Record<string, Record<string, HubFile> | "gated">;

async function listen(listener: RequestListener): Promise<string> {
  const server = createServer((request, response) => {
    response.setHeader("Access-Control-Allow-Origin", "*").setHeader("Access-Control-Expose-Headers", "X-Error-Code");
    listener(request, response.setHeader("Cache-Control", "no-store"));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** It closes when the test ends. `asked` has the path of each file that was asked for. */
export async function standInHub(repositories: Repositories): Promise<{ host: string; asked: string[] }> {
  const asked: string[] = [];
  const signed = new Map<string, HubFile>();
  const store = await listen(({ url = "" }, response) => {
    const file = signed.get(url);
    if (typeof file === "function") file(response);
    else response.writeHead(file ? 200 : 403, { "Content-Length": file?.length ?? 0 }).end(file);
  });
  const host = await listen(({ url = "" }, response) => {
    const small = signed.get(url);
    if (typeof small === "string") {
      const packed = gzipSync(small);
      return void response.writeHead(200, { "Content-Encoding": "gzip", "Content-Length": packed.length }).end(packed);
    }
    const [, id = "", revision = "", path = ""] = (/^\/(.+?)\/resolve\/([^/]+)\/(.+)/.exec(url) ?? []).map(
      decodeURIComponent,
    );
    asked.push(path);
    const refuse = (status: number, code?: string) =>
      void response.writeHead(status, code ? { "X-Error-Code": code } : {}).end("No");
    if (!repositories[id]) return refuse(401);
    const files = repositories[revision === "main" ? id : `${id}@${revision}`];
    if (files === "gated") return refuse(401, "GatedRepo");
    if (!files) return refuse(404, "RevisionNotFound");
    const file = files[path];
    if (file === undefined) return refuse(404, "EntryNotFound");
    const isSmall = typeof file === "string";
    const location = isSmall ? `/api/resolve-cache/${signed.size}` : `/${signed.size}?Signature=1`;
    signed.set(location, file);
    response.writeHead(isSmall ? 307 : 302, { Location: isSmall ? location : store + location }).end();
  });
  return { host, asked };
}

/** The files of a folder, as a repository. */
export function filesIn(folder: string): Record<string, HubFile> {
  const streamed =
    (path: string): HubFile =>
    (response) =>
      createReadStream(path).pipe(response.writeHead(200, { "Content-Length": statSync(path).size }));
  const names = readdirSync(folder, { recursive: true, encoding: "utf8" });
  return Object.fromEntries(names.map((name) => [name, streamed(join(folder, name))]));
}

/** Promises all the bytes, and hangs up half-way. */
export const cut =
  (bytes: Uint8Array): HubFile =>
  (response) =>
    response
      .writeHead(200, { "Content-Length": bytes.length })
      .write(bytes.subarray(0, bytes.length / 2), () => response.destroy());

export const WEB_PAGE = `<!DOCTYPE html><title>Log in to this network</title>${" ".repeat(100_000)}`;
