// The one protocol between the caller's side and the core, whether they share a thread or not.
import { type ErrorCode, messageOf, OntrainError } from "../errors.js";

/** An argument as it travels. Callbacks and abort signals stay behind, and the other side gets stand-ins. */
export type Argument = { value: unknown } | { callback: true } | { signal: true };

/** An error as it travels. */
export interface Failure {
  code: ErrorCode;
  message: string;
  /** Marks what a callback threw or a signal carried: that argument's position, where the original is kept. */
  argument?: number;
  /** The module trapped, so its memory cannot be trusted. */
  fatal?: boolean;
  /** What caused the error, if that can travel. */
  cause?: unknown;
}

/** How a call or a callback ended. */
export type Outcome = { value: unknown } | { failure: Failure };

/** From the caller's side to the core's. */
export type Request =
  | { type: "call"; call: number; method: string; args: Argument[] }
  | { type: "abort"; call: number; argument: number }
  | { type: "answer"; question: number; outcome: Outcome };

/** From the core's side to the caller's. */
export type Reply =
  | { type: "result"; call: number; outcome: Outcome }
  | { type: "callback"; call: number; argument: number; question: number; args: unknown[] };

/** One end of a connection. */
export interface Port<Out, In> {
  post(message: Out, transfer: ArrayBuffer[]): void;
  listen(receive: (message: In) => void): void;
}

const moves = new WeakMap<object, ArrayBuffer[]>();

/**
 * Marks an argument or a result, of a call or of a callback, so that these buffers inside it are handed over instead
 * of copied. The sender must not use them afterwards.
 */
export function move<T extends object>(value: T, buffers: readonly ArrayBufferLike[]): T {
  moves.set(
    value,
    buffers.filter((buffer) => buffer instanceof ArrayBuffer),
  );
  return value;
}

/** The buffers that `move` marked in these values. */
export function movedBuffers(values: readonly unknown[]): ArrayBuffer[] {
  const buffers: ArrayBuffer[] = [];
  for (const value of values) {
    const marked = typeof value === "object" && value ? moves.get(value) : undefined;
    if (marked) for (const buffer of marked) buffers.push(buffer);
  }
  return buffers.length > 1 ? [...new Set(buffers)] : buffers;
}

/** Describes anything thrown. */
export function toFailure(error: unknown): Failure {
  if (error instanceof OntrainError) return { code: error.code, message: error.message, cause: error.cause };
  if (error instanceof WebAssembly.RuntimeError) {
    return { code: "RUNTIME", message: `The core crashed (${error.message}).`, fatal: true, cause: error };
  }
  // What Emscripten throws on the calling thread once another has trapped.
  if (error === "unwind") return { code: "RUNTIME", message: "The core crashed, in one of its threads.", fatal: true };
  return { code: "RUNTIME", message: messageOf(error), cause: error };
}

/** The error that a failure describes. */
export function toError({ code, message, cause }: Failure): OntrainError {
  return new OntrainError(code, message, cause === undefined ? undefined : { cause });
}

/**
 * Runs `action` and sends how it ended, exactly once. A value that cannot be copied to another thread becomes a
 * failure, and a cause that cannot is left out.
 */
export async function sendOutcome(
  action: () => unknown,
  send: (outcome: Outcome, transfer: ArrayBuffer[]) => void,
  describe: (error: unknown) => Failure,
): Promise<void> {
  try {
    const value = await action();
    send({ value }, movedBuffers([value]));
  } catch (error) {
    const failure = describe(error);
    try {
      send({ failure }, []);
    } catch {
      send({ failure: { ...failure, cause: undefined } }, []);
    }
  }
}
