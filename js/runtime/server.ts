// The core's end of the protocol.
import { OntrainError } from "../errors.js";
import type { Argument, Failure, Port, Reply, Request } from "./protocol.js";
import { movedBuffers, sendOutcome, toError, toFailure } from "./protocol.js";

/** Runs the method of this name. */
export type Dispatch = (method: string, args: unknown[]) => unknown;

interface Question {
  resolve: (value: unknown) => void;
  reject: (error: unknown) => void;
}

/** Answers the calls that arrive at a port. They start in order, and may overlap. */
export class Server {
  readonly #port: Port<Reply, Request>;
  readonly #dispatch: Dispatch;
  /** The stand-ins for the signals of each running call, by argument. */
  readonly #signals = new Map<number, Map<number, AbortController>>();
  readonly #questions = new Map<number, Question>();
  /** Errors that stand for something on the caller's side, and the argument that it came from. */
  readonly #standIns = new WeakMap<object, number>();
  #nextQuestion = 0;
  #closed: OntrainError | undefined;

  constructor(port: Port<Reply, Request>, dispatch: Dispatch) {
    this.#port = port;
    this.#dispatch = dispatch;
    port.listen((request) => {
      if (!this.#closed) this.#receive(request);
    });
  }

  /** Makes the running calls unwind at their next callback or look at a signal. */
  close(): void {
    const error = (this.#closed = new OntrainError("RELEASED", "The runtime was shut down."));
    for (const signals of this.#signals.values()) for (const signal of signals.values()) signal.abort(error);
    for (const question of this.#questions.values()) question.reject(error);
  }

  #receive(request: Request): void {
    if (request.type === "call") {
      void this.#run(request.call, request.method, request.args);
    } else if (request.type === "abort") {
      const { call, argument } = request;
      const reason = this.#toError({ code: "RELEASED", message: "The call was aborted.", argument });
      this.#signals.get(call)?.get(argument)?.abort(reason);
    } else {
      const { question, outcome } = request;
      if ("value" in outcome) this.#questions.get(question)?.resolve(outcome.value);
      else this.#questions.get(question)?.reject(this.#toError(outcome.failure));
      this.#questions.delete(question);
    }
  }

  #toError(failure: Failure): OntrainError {
    const error = toError(failure);
    if (failure.argument !== undefined) this.#standIns.set(error, failure.argument);
    return error;
  }

  async #run(call: number, method: string, args: Argument[]): Promise<void> {
    const signals = new Map<number, AbortController>();
    this.#signals.set(call, signals);
    const values = args.map((arg, argument) => {
      if ("value" in arg) return arg.value;
      if ("callback" in arg) return (...asked: unknown[]) => this.#ask(call, argument, asked);
      const controller = new AbortController();
      signals.set(argument, controller);
      return controller.signal;
    });
    await sendOutcome(
      () => this.#dispatch(method, values),
      (outcome, transfer) => {
        this.#port.post({ type: "result", call, outcome }, transfer);
      },
      (error) => {
        const argument = error instanceof OntrainError ? this.#standIns.get(error) : undefined;
        return argument === undefined ? toFailure(error) : { ...toFailure(error), argument };
      },
    );
    this.#signals.delete(call);
  }

  #ask(call: number, argument: number, args: unknown[]): Promise<unknown> {
    const answer = new Promise((resolve, reject) => {
      if (this.#closed) throw this.#closed;
      const question = this.#nextQuestion++;
      this.#port.post({ type: "callback", call, argument, question, args }, movedBuffers(args));
      this.#questions.set(question, { resolve, reject });
    });
    // The core need not wait for a mere report, and one that fails must not count as unhandled.
    answer.catch(() => undefined);
    return answer;
  }
}
