// A static server on a free local port.
import { createReadStream, readdirSync, statSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";

export const ISOLATION_HEADERS = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

const TYPES: Record<string, string> = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".json": "application/json",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** Answers a request in place of the folder. If it returns false, the folder answers after all. */
export type Route = (request: IncomingMessage, response: ServerResponse) => unknown;

export interface ServerOptions {
  headers?: Record<string, string>;
  /** By path: a body, whose type follows from the extension (HTML if none), or a handler. */
  routes?: Record<string, string | Uint8Array | Route>;
}

export interface Server {
  /** Without a final slash. */
  url: string;
  /** The path of every request so far. */
  requests: string[];
  close(): Promise<void>;
}

function sendFile(file: string, response: ServerResponse): void {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (stats?.isFile()) createReadStream(file).pipe(response.writeHead(200, { "Content-Length": stats.size }));
  else response.writeHead(404).end();
}

/** Routes that serve the files of another folder, if there is one, under `path`. */
export function routesOf(path: string, folder: string | undefined): Record<string, Route> {
  const routes: Record<string, Route> = {};
  if (folder === undefined) return routes;
  for (const name of readdirSync(folder, { recursive: true, encoding: "utf8" })) {
    routes[`${path}/${name}`] = (_, to) => sendFile(join(folder, name), to);
  }
  return routes;
}

export async function serve(folder: string, { headers = {}, routes = {} }: ServerOptions = {}): Promise<Server> {
  const requests: string[] = [];
  const server = createServer((request, response) => {
    const path = new URL(request.url ?? "/", "http://localhost").pathname;
    requests.push(path);
    response.setHeader("Content-Type", TYPES[extname(path) || ".html"] ?? "application/octet-stream");
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    const route = routes[path];
    if (typeof route === "function") {
      if (route(request, response) !== false) return;
    } else if (route !== undefined) {
      response.end(route);
      return;
    }
    sendFile(join(folder, path.endsWith("/") ? `${path}index.html` : path), response);
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    async close() {
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
