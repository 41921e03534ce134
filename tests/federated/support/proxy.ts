// A proxy for the Fleet API that counts what passes, and can be told to misbehave.
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { type Route, serve } from "../../browser/support/server.js";

const CALLS = [
  ..."register activate deactivate unregister".split(" ").map((verb) => `${verb}-node`),
  ..."pull-messages pull-object push-messages push-object send-node-heartbeat confirm-message-received".split(" "),
];
const PASSED = ["content-type", "flwr-public-key", "flwr-signature", "flwr-timestamp"];

export interface Exchange {
  call: string;
  request: IncomingMessage;
  sent: Buffer;
  status: number;
  answer: Buffer;
}

export class FleetProxy {
  readonly exchanges: Exchange[] = [];
  /** Whether calls are cut off before they reach the server. */
  isDown = false;
  /** May change the server's answer, or return "cut" to lose it. */
  tamper: (exchange: Exchange) => unknown = () => undefined;
  readonly routes: Record<string, Route>;
  readonly #target: () => string;

  constructor(target: () => string) {
    this.#target = target;
    const route =
      (call: string): Route =>
      (request, response) =>
        this.#pass(call, request, response).catch(() => response.writeHead(502).end());
    this.routes = Object.fromEntries(CALLS.map((call) => [`/v1/fleet/${call}`, route(call)]));
  }

  /** Serves the routes by themselves until the test ends, and gives the address. */
  async listen(headers: Record<string, string> = {}): Promise<string> {
    const server = await serve("/nonexistent", { routes: this.routes, headers });
    onTestFinished(() => server.close());
    return server.url;
  }

  async #pass(call: string, request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    if (this.isDown) return response.destroy();
    if (request.method === "OPTIONS") return response.writeHead(204).end();
    const sent = await buffer(request);
    const headers = Object.fromEntries(PASSED.map((name) => [name, String(request.headers[name])]));
    // A kept connection may be closed just as it is used again.
    headers.connection = "close";
    const answered = await fetch(`${this.#target()}/v1/fleet/${call}`, { method: "POST", headers, body: sent });
    const exchange = {
      call,
      request,
      sent,
      status: answered.status,
      answer: Buffer.from(await answered.arrayBuffer()),
    };
    this.exchanges.push(exchange);
    if ((await this.tamper(exchange)) === "cut") return response.destroy();
    response.setHeader("Content-Type", answered.headers.get("content-type") ?? "");
    response.statusCode = exchange.status;
    return response.end(exchange.answer);
  }
}
