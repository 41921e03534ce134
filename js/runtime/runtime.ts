import type { createCore } from "../core/index.js";
import { OntrainError } from "../errors.js";
import type { Usage } from "./engine.js";
import { launch, type Launched, type RuntimeInfo } from "./launch.js";
import type { RuntimeOptions } from "./options.js";

type Core = ReturnType<typeof createCore>;

/** Hears the revision of a state's weights after every call on it. */
export interface RevisionWatcher {
  observe(revision: number): void;
}

/** Work of many calls, such as a `fit`. Between them it waits for the caller's code, which may never answer. */
export interface Activity {
  /** The caller's. Once it has aborted, the work is saving what it has, and a shutdown lets it. */
  readonly signal: AbortSignal | undefined;
  /** Aborted when the runtime ends. */
  readonly stopping: AbortController;
  /** Never rejects. */
  readonly ended: Promise<void>;
}

/** One life of the core, from its start to a shutdown or a crash. The core's handles mean nothing outside it. */
export class Runtime {
  readonly #launched: Promise<Launched>;
  /** Aborted when the runtime ends, with the error that later calls get. */
  readonly #life = new AbortController();
  /** By the id of a session or a state. */
  readonly #watchers = new Map<unknown, RevisionWatcher>();
  readonly #activities = new Set<Activity>();
  #closing = false;
  #gpu: Promise<unknown> | undefined;

  constructor(options: RuntimeOptions) {
    this.#launched = launch(options, this.#life.signal);
    this.#launched.then(
      ({ client }) => {
        client.onDeath = (error) => {
          const advice = "Create a new session, from the last checkpoint if there is one.";
          this.#end(error, new OntrainError("RELEASED", `This object was lost. ${error.message} ${advice}`));
        };
      },
      (error: unknown) => {
        this.#end(error);
      },
    );
  }

  /** Whether it was shut down, crashed or failed to start. */
  get closed(): boolean {
    return this.#closing || this.#life.signal.aborted;
  }

  /**
   * Calls a method of the core. Calls start in the order made. Arguments that are functions or abort signals reach
   * the core as stand-ins; `move` marks buffers to hand over.
   */
  async call<Method extends keyof Core>(
    method: Method,
    ...args: Parameters<Core[Method]>
  ): Promise<Awaited<ReturnType<Core[Method]>>> {
    type Result = Awaited<ReturnType<Core[Method]>>;
    const watcher = this.#watchers.get(args[0]);
    if (!watcher) return (await this.#send(method, args)) as Result;
    const reply = (await this.#send("withRevision", [method, ...args])) as { value: Result; revision: number };
    watcher.observe(reply.revision);
    return reply.value;
  }

  watch(id: number, watcher: RevisionWatcher): void {
    this.#watchers.set(id, watcher);
  }

  unwatch(id: number): void {
    this.#watchers.delete(id);
  }

  attend(activity: Activity): void {
    if (this.#life.signal.aborted) activity.stopping.abort(this.#life.signal.reason);
    this.#activities.add(activity);
    void activity.ended.then(() => this.#activities.delete(activity));
  }

  /** Must have settled before a session asks for WebGPU. After a failure, the next call tries again. */
  addGpu(): Promise<unknown> {
    return (this.#gpu ??= this.#launched
      .then(({ addGpu }) => addGpu())
      .catch((error: unknown) => {
        this.#gpu = undefined;
        throw error;
      }));
  }

  async inWorker(): Promise<boolean> {
    return (await this.#launched).info.worker;
  }

  async info(): Promise<RuntimeInfo> {
    const usage = (await this.#send("$usage", [])) as Usage;
    return { ...(await this.#launched).info, ...usage };
  }

  async close(): Promise<void> {
    const error = new OntrainError("RELEASED", "shutdown() released this object. Create it again.");
    this.#closing = true;
    for (const { signal, ended } of this.#activities) if (signal?.aborted) await ended;
    this.#end(error);
    const launched = await this.#launched.catch(() => undefined);
    await launched?.client.close(error);
    // So that their locks are free by now.
    for (const { ended } of this.#activities) await ended;
  }

  /** Work that is under way gets `error`, and later calls `afterwards`. */
  #end(error: unknown, afterwards = error): void {
    this.#life.abort(afterwards);
    for (const { stopping } of this.#activities) stopping.abort(error);
  }

  async #send(method: string, args: unknown[]): Promise<unknown> {
    const { client } = await this.#launched;
    this.#life.signal.throwIfAborted();
    return client.call(method, args);
  }
}
