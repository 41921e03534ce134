// One stay of a node in a federation: from its activation, through its heartbeats, to its leaving.
import { OntrainError } from "../../errors.js";
import { ignore } from "../../util/tasks.js";
import { backOff, sleep } from "../async.js";
import { identityOf } from "./identity.js";
import { type Link, Refused } from "./link.js";
import { REFUSED } from "./schema.js";

export const HEARTBEAT_SECONDS = { least: 10, most: 1800 };
/** A server app looks at its nodes every three seconds. An absence of this length is noticed. */
const NOTICED_SECONDS = 8;
/** The longest that a heartbeat holds up training. */
const SENDING_SECONDS = 5;

export interface MembershipOptions {
  key: CryptoKeyPair | undefined;
  heartbeat: number;
  signal: AbortSignal;
  onError: (error: OntrainError) => void;
}

/** Gives a refusal with this HTTP status, and does not throw it. */
function unless<T>(status: number, call: Promise<T>): Promise<T | Refused> {
  return call.catch((error: unknown) => {
    if (error instanceof Refused && error.status === status) return error;
    throw error;
  });
}

/** Gives the node's id. */
async function activate(link: Link, options: MembershipOptions): Promise<bigint> {
  const { key, heartbeat: seconds, signal } = options;
  let refusedSince: number | undefined;
  for (let attempt = 0; ; attempt++) {
    const identity = await identityOf(key);
    const { publicKey } = identity;
    link.signAs(identity);
    const registered = await unless(412, link.call("register-node", { publicKey }, { signal }));
    if (!key && registered instanceof Refused && registered.reason === REFUSED.registration) {
      throw new OntrainError(
        "INVALID_ARGUMENT",
        "The server admits only the nodes that it knows. Give a registered key.",
      );
    }
    const activated = await unless(412, link.call("activate-node", { publicKey, seconds }, { signal }));
    if (!(activated instanceof Refused)) {
      const { id = 0n } = activated;
      if (!key || !(registered instanceof Refused)) return id;
      // A message is handed out once. If this key's last holder lost one, only an absence makes the server answer for it.
      await unless(412, link.call("deactivate-node", { id }, { signal }));
      await sleep(NOTICED_SECONDS, signal);
      return id;
    }
    const problem = "The server does not admit this key: it is not registered, or another node is online with it.";
    if (refusedSince === undefined && key)
      options.onError(new OntrainError("INVALID_ARGUMENT", `${problem} The node waits for that one to lapse.`));
    refusedSince ??= performance.now();
    if (performance.now() - refusedSince > 1000 * (2 * seconds + NOTICED_SECONDS))
      throw new OntrainError("INVALID_ARGUMENT", problem);
    await backOff(attempt, 5, signal);
  }
}

export class Membership {
  readonly node: { id: bigint };
  readonly #link: Link;
  readonly #options: MembershipOptions;
  /** A key that has been unregistered never comes back, so the caller's own stays registered. */
  readonly #farewell: "deactivate-node" | "unregister-node";
  readonly #ended = new AbortController();
  readonly #onPageHide = (): void => this.#link.sendAndForget(this.#farewell, this.node);
  #last: { at: number; seconds: number; sent?: Promise<unknown> } = { at: -Infinity, seconds: 0 };
  #stepSeconds = 0;

  private constructor(link: Link, id: bigint, options: MembershipOptions) {
    this.node = { id };
    this.#link = link;
    this.#options = options;
    this.#farewell = options.key ? "deactivate-node" : "unregister-node";
    globalThis.addEventListener?.("pagehide", this.#onPageHide);
    this.#keepBeating().catch(ignore);
  }

  static async begin(link: Link, options: MembershipOptions): Promise<Membership> {
    return new Membership(link, await activate(link, options), options);
  }

  /** Sends a heartbeat if one is due. Steps on this thread keep timers from firing, so it is also called between them. */
  async beat(stepSeconds = this.#stepSeconds): Promise<void> {
    this.#stepSeconds = stepSeconds;
    const { heartbeat } = this.#options;
    // The server waits for twice this.
    const seconds = Math.min(Math.max(heartbeat, stepSeconds), HEARTBEAT_SECONDS.most);
    if (performance.now() - this.#last.at > (1000 * heartbeat) / 2 || seconds > this.#last.seconds) {
      const { signal } = this.#ended;
      const call = this.#link.callOnce("send-node-heartbeat", { node: this.node, seconds }, { signal });
      // Whatever makes it fail also meets the next call for a message, which deals with it.
      const sent = Promise.race([call, sleep(SENDING_SECONDS, signal)]).catch(ignore);
      this.#last = { at: performance.now(), seconds, sent };
    }
    await this.#last.sent;
  }

  /** Makes the server answer for whatever this node has not. If the server cannot be told, the missing heartbeats will. */
  async end(signal: AbortSignal): Promise<void> {
    this.#ended.abort();
    globalThis.removeEventListener?.("pagehide", this.#onPageHide);
    await this.#link.call(this.#farewell, this.node, { signal }).catch(ignore);
  }

  /** The first beat also brings a node back from its absence. */
  async #keepBeating(): Promise<void> {
    for (;;) {
      await this.beat();
      await sleep(this.#options.heartbeat / 8, this.#ended.signal);
    }
  }
}
