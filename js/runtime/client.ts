// The caller's end of the protocol.
import { messageOf, OntrainError } from "../errors.js";
import type { Argument, Port, Reply, Request } from "./protocol.js";
import { movedBuffers, sendOutcome, toError, toFailure } from "./protocol.js";

/** A connection to a core, as a platform provides it. */
export interface Connection extends Port<Request, Reply> {
  /** Whether the process should stay alive for a reply. */
  keepAlive?(waiting: boolean): void;
  /** Reports that the other end is gone. */
  onDeath?(report: (reason: string) => void): void;
  /** Frees the other end. `crashed` says that its module must not be entered again. */
  close(crashed: boolean): void | Promise<void>;
}

interface PendingCall {
  args: unknown[];
  /** What callbacks threw and signals carried, by argument, so that the caller gets back the very same value. */
  thrown: Map<number, unknown>;
  /** Removes the listeners on the call's signals. */
  listening: (() => void)[];
  resolve: (value: unknown) => void;
  reject: (error: unknown) => void;
}

function toArgument(value: unknown): Argument {
  if (typeof value === "function") return { callback: true };
  return value instanceof AbortSignal ? { signal: true } : { value };
}

/** Calls the methods at the other end of a connection. */
export class Client {
  readonly #connection: Connection;
  readonly #pending = new Map<number, PendingCall>();
  #nextCall = 0;
  #closed: { error: OntrainError; done: Promise<void> } | undefined;

  /** Told once, if the core dies by itself. */
  onDeath: ((error: OntrainError) => void) | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
    connection.listen((reply) => {
      this.#receive(reply);
    });
    connection.onDeath?.((reason) => {
      this.#die(new OntrainError("RUNTIME", reason));
    });
  }

  call(method: string, args: unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw this.#closed.error;
      for (const arg of args) if (arg instanceof AbortSignal) arg.throwIfAborted();
      const call = this.#nextCall++;
      try {
        this.#connection.post({ type: "call", call, method, args: args.map(toArgument) }, movedBuffers(args));
      } catch (cause) {
        const message = `An argument cannot be sent to the worker: ${messageOf(cause)} Pass plain data only.`;
        throw new OntrainError("INVALID_ARGUMENT", message, { cause });
      }
      const pending: PendingCall = { args, thrown: new Map(), listening: [], resolve, reject };
      this.#pending.set(call, pending);
      this.#forwardAborts(call, pending);
      this.#connection.keepAlive?.(true);
    });
  }

  /** Rejects every pending and later call with `error`, and frees the core. */
  close(error: OntrainError, crashed = false): Promise<void> {
    if (!this.#closed) {
      for (const call of this.#pending.keys()) this.#finish(call)?.reject(error);
      this.#closed = { error, done: Promise.resolve(this.#connection.close(crashed)) };
    }
    return this.#closed.done;
  }

  #die(error: OntrainError): void {
    if (this.#closed) return;
    this.onDeath?.(error);
    void this.close(error, true);
  }

  #forwardAborts(call: number, pending: PendingCall): void {
    pending.args.forEach((signal, argument) => {
      if (!(signal instanceof AbortSignal)) return;
      const forward = (): void => {
        pending.thrown.set(argument, signal.reason);
        this.#connection.post({ type: "abort", call, argument }, []);
      };
      signal.addEventListener("abort", forward);
      pending.listening.push(() => {
        signal.removeEventListener("abort", forward);
      });
    });
  }

  #finish(call: number): PendingCall | undefined {
    const pending = this.#pending.get(call);
    this.#pending.delete(call);
    for (const stop of pending?.listening ?? []) stop();
    this.#connection.keepAlive?.(this.#pending.size > 0);
    return pending;
  }

  #receive(reply: Reply): void {
    if (this.#closed) return;
    if (reply.type === "callback") {
      this.#answer(reply);
      return;
    }
    const { outcome } = reply;
    if ("value" in outcome) {
      this.#finish(reply.call)?.resolve(outcome.value);
    } else if (outcome.failure.fatal) {
      this.#die(toError(outcome.failure));
    } else {
      const { argument } = outcome.failure;
      const pending = this.#finish(reply.call);
      pending?.reject(argument === undefined ? toError(outcome.failure) : pending.thrown.get(argument));
    }
  }

  #answer({ call, argument, question, args }: Extract<Reply, { type: "callback" }>): void {
    const pending = this.#pending.get(call);
    const callback = pending?.args[argument] as ((...args: unknown[]) => unknown) | undefined;
    void sendOutcome(
      () => callback?.(...args),
      (outcome, transfer) => {
        if (!this.#closed) this.#connection.post({ type: "answer", question, outcome }, transfer);
      },
      (error) => {
        pending?.thrown.set(argument, error);
        return { ...toFailure(error), fatal: false, argument };
      },
    );
  }
}
