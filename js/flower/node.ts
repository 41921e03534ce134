// A node's life: it enters, answers messages, and enters again whenever the server may have lost track of it.
import { hasCode, messageOf, OntrainError } from "../errors.js";
import { invalid } from "../util/check.js";
import { ignore, unlessAborted } from "../util/tasks.js";
import { backOff } from "./async.js";
import type { NodeStatus, RoundEvent, Settings } from "./options.js";
import { arraysOf, perform, setArrays } from "./rounds.js";
import { Link, Refused } from "./wire/link.js";
import { Mailbox, type Message } from "./wire/mailbox.js";
import { Membership } from "./wire/membership.js";
import type { Content } from "./wire/records.js";
import { REFUSED } from "./wire/schema.js";

/** How long a node that leaves goes on with an upload, or waits for the server to take it. */
const GRACE_MILLISECONDS = 10_000;
const FAREWELL_MILLISECONDS = 3000;
const LONGEST_REENTRY_SECONDS = 5;
const FORGOTTEN = "The server no longer admits this node, as after a restart. The node enters again.";

interface Answer {
  /** A string is the reason for a failure. */
  reply: Content | string;
  event?: RoundEvent;
}

export class FlowerNode {
  readonly #settings: Settings;
  readonly #link: Link;
  readonly #stopping = new AbortController();
  readonly #grace = new AbortController();
  #graceTimer: ReturnType<typeof setTimeout> | undefined;
  #failure: { error: unknown } | undefined;
  #activity: NodeStatus = "offline";
  #isReachable = true;
  #status: NodeStatus | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
    const onOutage = (error?: OntrainError): void => {
      this.#isReachable = !error;
      this.#show(this.#activity);
      if (error) this.#report(error);
    };
    this.#link = new Link({ url: settings.url, headers: settings.headers, onOutage });
  }

  /** Resolves once it has left because of the caller's signal, and rejects once it has left for another reason. */
  async run(): Promise<void> {
    const { signal } = this.#settings;
    const stopped = this.#stopping.signal;
    const stop = (): void => this.#stop();
    signal?.addEventListener("abort", stop);
    if (signal?.aborted) stop();
    try {
      for (let attempt = 0; !stopped.aborted; attempt++) {
        await this.#stay();
        await backOff(attempt, LONGEST_REENTRY_SECONDS, stopped);
      }
    } catch (error) {
      if (!stopped.aborted) throw error;
    } finally {
      signal?.removeEventListener("abort", stop);
      clearTimeout(this.#graceTimer);
    }
    if (this.#failure) throw this.#failure.error;
  }

  #stop(failure?: { error: unknown }): void {
    this.#failure ??= failure;
    this.#stopping.abort();
    this.#graceTimer ??= setTimeout(() => this.#grace.abort(), GRACE_MILLISECONDS);
  }

  /** Calls one of the caller's functions. If that throws, the node leaves. */
  async #tell<T>(listener: ((value: T) => unknown) | undefined, value: T): Promise<void> {
    const stopped = this.#stopping.signal;
    try {
      await unlessAborted(listener?.(value), stopped);
    } catch (error) {
      if (error !== stopped.reason) this.#stop({ error });
    }
  }

  #show(activity: NodeStatus): void {
    this.#activity = activity;
    const status = this.#isReachable ? activity : "offline";
    if (status !== this.#status && !this.#stopping.signal.aborted)
      void this.#tell(this.#settings.onStatus, (this.#status = status));
  }

  #report(thrown: unknown): OntrainError {
    // Any other error comes from a function of the caller's.
    const error =
      thrown instanceof OntrainError
        ? thrown
        : new OntrainError("INVALID_ARGUMENT", messageOf(thrown), { cause: thrown });
    if (hasCode(error, "RELEASED")) this.#stop({ error });
    else if (!this.#stopping.signal.aborted) void this.#tell(this.#settings.onError, error);
    return error;
  }

  /** However it ends, the server is told, so that no round waits for a reply that will not come. */
  async #stay(): Promise<void> {
    const { key, heartbeat } = this.#settings;
    const { signal } = this.#stopping;
    const membership = await Membership.begin(this.#link, {
      key,
      heartbeat,
      signal,
      onError: (error) => this.#report(error),
    });
    const mailbox = new Mailbox(this.#link, membership.node, signal);
    try {
      for (;;) {
        this.#show("waiting");
        const message = await mailbox.next();
        if (!message) break;
        await this.#handle(message, mailbox, membership);
      }
    } catch (error) {
      if (!(error instanceof Refused)) this.#report(error);
      // If it is a login that has expired, entering again will tell.
      else if (error.status === 401) this.#report(new OntrainError("STORAGE", FORGOTTEN, { cause: error }));
      else throw error;
    } finally {
      await mailbox.flush(AbortSignal.timeout(GRACE_MILLISECONDS)).catch(ignore);
      await membership.end(AbortSignal.timeout(FAREWELL_MILLISECONDS));
      this.#show("offline");
    }
  }

  async #handle(message: Message, mailbox: Mailbox, membership: Membership): Promise<void> {
    try {
      const { reply, event } = await this.#answer(message, mailbox, membership);
      // The server app waits for minutes for an upload that has been cut.
      await mailbox.reply(message, reply, this.#grace.signal);
      if (event) await this.#tell(this.#settings.onRound, event);
    } catch (error) {
      const runHasEnded = error instanceof Refused && error.reason === REFUSED.run;
      if (!runHasEnded) throw error;
    }
  }

  async #answer(message: Message, mailbox: Mailbox, membership: Membership): Promise<Answer> {
    const { signal } = this.#stopping;
    const kind = message.metadata.type?.replace(/\.default$/, "") ?? "";
    let touchesData = false;
    try {
      const own = await arraysOf(this.#settings);
      if (kind === "query") return { reply: { arrays: own } };
      if (kind !== "train" && kind !== "evaluate") {
        throw new OntrainError(
          "UNSUPPORTED",
          `This node answers train, evaluate and query, but not "${kind.slice(0, 200)}".`,
        );
      }
      this.#show(kind === "train" ? "training" : "evaluating");
      const instruction = await mailbox.read(message, own);
      if (this.#settings.session.fitting)
        throw invalid("The session is busy with a fit of its own, so the node sits this round out.");
      await setArrays(this.#settings, instruction.arrays);
      touchesData = true;
      const round = { ...instruction, signal, beat: (seconds?: number) => membership.beat(seconds) };
      const { reply, metrics } = await perform(this.#settings, kind, round, own);
      return { reply, event: { round: Number(instruction.config["server-round"] ?? 0), kind, metrics } };
    } catch (thrown) {
      if (signal.aborted || thrown instanceof Refused) throw thrown;
      const { code, message: details } = this.#report(thrown);
      // The text of a failure in training may quote the data.
      return {
        reply: `${code}: ${touchesData ? `The node could not ${kind}. Its onError has the details.` : details}`,
      };
    }
  }
}
