// Signed calls to a SuperLink, over a network that comes and goes.
import { messageOf, OntrainError } from "../../errors.js";
import { ignore } from "../../util/tasks.js";
import { backOff } from "../async.js";
import { type Bytes, concat, jsonOf } from "./bytes.js";
import type { Identity } from "./identity.js";
import type { MessageType } from "./protobuf.js";
import { type Call, CALLS, type RequestOf, type ResponseOf } from "./schema.js";

/** Flower takes a timestamp that is up to five minutes old. The middle of that leaves room for error on both sides. */
const BACKDATE_MILLISECONDS = 150_000;
const SIGNATURE_MILLISECONDS = 60_000;
const STALL_SECONDS = 30;
/** An upload shows no progress, so it is given time by its size. */
const SLOWEST_BYTES_PER_SECOND = 10_000;
const LONGEST_BACK_OFF_SECONDS = 15;
const MAX_ANSWER_BYTES = 16 << 20;
const MAX_REFUSAL_BYTES = 1 << 16;
const CONTENT_TYPE = "application/protobuf";

/** No answer came, or only a proxy's. The server may have acted on the call all the same. */
class Unreachable extends OntrainError {}

/** The answer is larger than its caller has room for. */
export class TooLarge extends OntrainError {}

/** A browser hides a redirect's status. */
const isRedirect = (status: number): boolean => status === 0 || (status >= 300 && status < 400);

function adviceFor(status: number): string {
  if (isRedirect(status)) return "If it leads to a login, renew that. Otherwise give the final address as url.";
  if (status === 401 || status === 403)
    return "Check the login in headers, and that the proxy exposes Date, by which a wrong clock is corrected.";
  if (status === 413) return "Let the proxy pass bodies of 6 MB.";
  return "Check that url is where the /v1/fleet/ of Flower 1.40 or later is served.";
}

export class Refused extends OntrainError {
  readonly status: number;
  /** Flower's code, unless a proxy has refused. */
  readonly reason: unknown;

  constructor(url: string, status: number, body: Bytes | undefined) {
    const { code, detail } = (body && jsonOf(body)) ?? {};
    const said = typeof detail === "string" ? ` (${detail.slice(0, 200)})` : "";
    const answer = isRedirect(status) ? "a redirect" : `status ${status}${said}`;
    super(
      status === 404 ? "NOT_FOUND" : "STORAGE",
      `${url} answered with ${answer}, and not with a Flower message. ${adviceFor(status)}`,
    );
    [this.status, this.reason] = [status, code];
  }
}

export interface LinkOptions {
  /** Ends in /v1/fleet/. */
  url: string;
  headers: Record<string, string>;
  /** Hears when the server is lost, and without an error when it is back. */
  onOutage: (error?: OntrainError) => void;
}

export interface CallOptions {
  signal: AbortSignal;
  /** The most bytes to read of the answer. */
  limit?: number;
}

/** The body, or nothing if it goes past `limit`. */
async function readUpTo({ body }: Response, limit: number, onProgress: () => void): Promise<Bytes | undefined> {
  const pieces = [];
  for (const reader = body?.getReader(); reader; onProgress()) {
    const { done, value } = await reader.read();
    if (done) break;
    if ((limit -= value.length) < 0) return reader.cancel().then(ignore);
    pieces.push(value);
  }
  return concat(pieces);
}

export class Link {
  /** How many calls have gone unanswered. */
  losses = 0;
  readonly #options: LinkOptions;
  #identity: Identity | undefined;
  #signed = { at: -Infinity, headers: {} };
  /** How far the server's clock is ahead of this one. */
  #skew = 0;
  #isDown = false;
  #hasAnswered = false;

  constructor(options: LinkOptions) {
    this.#options = options;
  }

  signAs(identity: Identity): void {
    this.#identity = identity;
    this.#signed = { at: -Infinity, headers: {} };
  }

  /** Tries until the server answers. */
  async call<C extends Call>(name: C, request: RequestOf<C>, options: CallOptions): Promise<ResponseOf<C>> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.callOnce(name, request, options);
      } catch (error) {
        if (!(error instanceof Unreachable)) throw error;
        await backOff(attempt, LONGEST_BACK_OFF_SECONDS, options.signal);
      }
    }
  }

  async callOnce<C extends Call>(name: C, request: RequestOf<C>, options: CallOptions): Promise<ResponseOf<C>> {
    const url = this.#options.url + name;
    // After a long step the connection has often been closed, and a new one works.
    const send = () =>
      this.#exchange(name, request, options)
        .catch(() => this.#exchange(name, request, options))
        .catch((cause: unknown) => {
          options.signal.throwIfAborted();
          throw this.#lose(messageOf(cause), cause);
        });
    const signedAt = await this.#sign();
    let { response, body } = await send();
    // That answer has told the time, so a signature by the corrected clock may pass.
    if (response.status === 401 && !this.#isFresh(signedAt)) {
      await this.#sign();
      ({ response, body } = await send());
    }
    const { status } = response;
    // Once the address has proved right, a 404 is a proxy that is being redeployed.
    if (status >= 500 || status === 408 || status === 429 || (status === 404 && this.#hasAnswered)) {
      this.losses++;
      throw this.#lose(`status ${status}`);
    }
    if (this.#isDown) this.#options.onOutage();
    this.#isDown = false;
    if (!response.ok || !response.headers.get("content-type")?.includes("protobuf"))
      throw new Refused(url, status, body);
    this.#hasAnswered = true;
    if (!body) throw new TooLarge("UNSUPPORTED", `The answer of ${url} is too large.`);
    return CALLS[name][1].decode(body) as ResponseOf<C>;
  }

  /** For a page that is closing, and so can wait for nothing, not even for a signature. */
  sendAndForget<C extends Call>(name: C, request: RequestOf<C>): void {
    this.#post(name, this.#encode(name, request), { keepalive: true }).catch(ignore);
  }

  #isFresh(signedAt: number): boolean {
    return Math.abs(Date.now() + this.#skew - signedAt) < SIGNATURE_MILLISECONDS;
  }

  /** Calls share a signature for a while, which lets HTTP/2 leave it out. Gives its time. */
  async #sign(): Promise<number> {
    if (!this.#isFresh(this.#signed.at) && this.#identity) {
      const at = Date.now() + this.#skew;
      this.#signed = { at, headers: await this.#identity.sign(at - BACKDATE_MILLISECONDS) };
    }
    return this.#signed.at;
  }

  #encode<C extends Call>(name: C, request: RequestOf<C>): Bytes {
    return (CALLS[name][0] as MessageType<RequestOf<C>>).encode(request);
  }

  #post(name: Call, body: Bytes, init: RequestInit): Promise<Response> {
    const headers = { ...this.#options.headers, ...this.#signed.headers, "content-type": CONTENT_TYPE };
    // A redirect leads to a login page, if anywhere, and must not be given the node's weights.
    return fetch(this.#options.url + name, { method: "POST", headers, body, redirect: "manual", ...init });
  }

  async #exchange<C extends Call>(name: C, request: RequestOf<C>, { signal, limit = MAX_ANSWER_BYTES }: CallOptions) {
    signal.throwIfAborted();
    const encoded = this.#encode(name, request);
    const ending = new AbortController();
    const end = (): void => ending.abort(new Error("it has stalled"));
    let timer = setTimeout(end, 1000 * (STALL_SECONDS + encoded.length / SLOWEST_BYTES_PER_SECOND));
    signal.addEventListener("abort", end);
    try {
      const response = await this.#post(name, encoded, { signal: ending.signal });
      const serverTime = Date.parse(response.headers.get("date") ?? "");
      if (!Number.isNaN(serverTime)) this.#skew = serverTime - Date.now();
      const body = await readUpTo(response, response.ok ? limit : MAX_REFUSAL_BYTES, () => {
        clearTimeout(timer);
        timer = setTimeout(end, 1000 * STALL_SECONDS);
      });
      return { response, body };
    } catch (error) {
      this.losses++;
      throw error;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
    }
  }

  #lose(why: string, cause?: unknown): Unreachable {
    const mayLackCors = cause !== undefined && !this.#hasAnswered && "location" in globalThis;
    const advice = mayLackCors ? " From another origin, its proxy must send CORS headers." : "";
    const error = new Unreachable(
      "STORAGE",
      `${this.#options.url} cannot be reached (${why}). The node keeps trying.${advice}`,
      { cause },
    );
    if (!this.#isDown) this.#options.onOutage(error);
    this.#isDown = true;
    return error;
  }
}
