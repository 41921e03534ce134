import { OntrainError } from "./errors.js";
import type { Runtime } from "./runtime/index.js";
import { ignore, Queue, unlessAborted } from "./util/tasks.js";

/** Where an object lives, and the queue that orders its calls. Objects that share data share both. */
export interface CallContext {
  readonly runtime: Runtime;
  readonly queue: Queue;
}

/** One turn in the queue. Nothing else touches the object until the promise settles. */
export type Task<T> = (runtime: Runtime, id: number) => Promise<T>;

let lastId = 0;

/** Never rejects: once the runtime has ended, there is nothing left to free. */
function free({ runtime, queue }: CallContext, id: number): Promise<void> {
  const release = (): Promise<void> => {
    runtime.unwatch(id);
    return runtime.call("release", id);
  };
  return queue.run(release).catch(ignore);
}

let dropped: FinalizationRegistry<{ context: CallContext; id: number }> | undefined;

/** The caller's hold on an object in the core. The object is freed on `release`, or once its handle is collected. */
export class Handle {
  readonly id = ++lastId;
  readonly #context: CallContext;
  readonly #className: string;
  readonly #releasing = new AbortController();
  #freed: Promise<void> | undefined;

  constructor(context: CallContext, className: string) {
    this.#context = context;
    this.#className = className;
    dropped ??= new FinalizationRegistry((held) => void free(held.context, held.id));
    dropped.register(this, { context, id: this.id }, this);
  }

  /** Aborts on `release`, with a `RELEASED` error as its reason. Its listeners can still queue a last task. */
  get released(): AbortSignal {
    return this.#releasing.signal;
  }

  /** Queues the task that makes the object in the core. If it fails or is aborted, the handle is released. */
  async create<T>(task: Task<T>, signal?: AbortSignal): Promise<T> {
    try {
      return await unlessAborted(this.run(task), signal);
    } catch (error) {
      // The core may be busy for a while yet, and an abort should not wait for it.
      void this.release();
      throw error;
    }
  }

  /** Queues a task behind all earlier ones. */
  run<T>(task: Task<T>): Promise<T> {
    if (this.#freed) return Promise.reject(this.released.reason as Error);
    return this.#context.queue.run(() => task(this.#context.runtime, this.id));
  }

  /**
   * Does work of many turns. `stopped` aborts with the first of `signal`, a release and the end of the runtime, and
   * must end any wait for the caller's code.
   */
  async span<T>(signal: AbortSignal | undefined, work: (stopped: AbortSignal) => Promise<T>): Promise<T> {
    const sources = [signal, this.released];
    for (const source of sources) source?.throwIfAborted();
    const stopping = new AbortController();
    const stop = (): void => {
      stopping.abort(sources.find((source) => source?.aborted)?.reason);
    };
    for (const source of sources) source?.addEventListener("abort", stop);
    const result = work(stopping.signal);
    this.#context.runtime.attend({ signal, stopping, ended: result.then(ignore, ignore) });
    try {
      return await result;
    } catch (error) {
      // What stopped it first counts, and not a release that followed.
      throw stopping.signal.aborted && error === this.released.reason ? stopping.signal.reason : error;
    } finally {
      for (const source of sources) source?.removeEventListener("abort", stop);
    }
  }

  /** Earlier calls still run, and later ones reject. */
  release(): Promise<void> {
    if (!this.#freed) {
      dropped?.unregister(this);
      const message = `This ${this.#className} has been released, so it cannot be used. Create a new one.`;
      this.#releasing.abort(new OntrainError("RELEASED", message));
      this.#freed = free(this.#context, this.id);
    }
    return this.#freed;
  }
}

export function newContext(runtime: Runtime): CallContext {
  return { runtime, queue: new Queue() };
}

/**
 * `Symbol.asyncDispose`, also where the engine lacks it: compilers that lower `await using` fall back on this
 * registered symbol.
 */
export const asyncDispose: typeof Symbol.asyncDispose = ((Symbol as { asyncDispose?: symbol }).asyncDispose ??
  Symbol.for("Symbol.asyncDispose")) as typeof Symbol.asyncDispose;
