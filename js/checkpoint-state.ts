import { Provenance } from "./fit/provenance.js";
import { lastSaves, stoppingFits } from "./fit/running.js";
import { asyncDispose, Handle, type CallContext, newContext } from "./handle.js";
import type { PropertyValue, SaveContents } from "./messages.js";
import { currentRuntime } from "./runtime/index.js";
import { move } from "./runtime/protocol.js";
import { checkLocation, type Source, Sources } from "./source.js";
import { listEntries, type StoredEntry } from "./storage/indexeddb.js";
import { remove } from "./storage/storage.js";
import { checkTensor, copyTensor, type Tensor } from "./tensor.js";
import { flag, options, satisfying, text, withDefault } from "./util/check.js";

/** What goes into a checkpoint besides the trainable weights and the properties. */
export interface SaveOptions {
  /**
   * The moments, the learning rate, the schedule, the random state and the position in `fit`: all that resuming needs.
   * By default true for `save`, and false for `toBytes`.
   */
  includeOptimizerState?: boolean;
  /** With `false`, leaves out the frozen tensors that still equal the model file's. By default, true. */
  includeFrozen?: boolean;
}

function checkSaveOptions(value: unknown, includeOptimizerState: boolean): Required<SaveOptions> {
  const checks = {
    includeOptimizerState: withDefault(flag, includeOptimizerState),
    includeFrozen: withDefault(flag, true),
  };
  return options(checks)(value, "options");
}

const checkProperty = satisfying(
  "a string, a number that fits float32 or a bigint that fits int64",
  (value): value is PropertyValue =>
    typeof value === "string" ||
    (typeof value === "number" && Number.isFinite(Math.fround(value)) === Number.isFinite(value)) ||
    (typeof value === "bigint" && BigInt.asIntN(64, value) === value),
);

/** @internal What a session and its state share on the caller's side. */
export interface StateLink {
  readonly context: CallContext;
  readonly provenance: Provenance;
}

/**
 * The weights, the optimizer's state and properties of your own. Get one from `session.checkpointState`, or from
 * {@link CheckpointState.load}.
 *
 * A state and its sessions share one queue: calls run in the order made, whether they are awaited or not.
 */
export class CheckpointState implements AsyncDisposable {
  /** @internal */
  readonly handle: Handle;
  /** @internal */
  readonly link: StateLink;

  private constructor(handle: Handle, link: StateLink) {
    this.handle = handle;
    this.link = link;
    link.context.runtime.watch(handle.id, link.provenance);
  }

  /** @internal A further hold on the state of a session, which may outlive it. */
  static of(session: Handle, link: StateLink): CheckpointState {
    const handle = new Handle(link.context, "CheckpointState");
    if (session.released.aborted) void handle.release();
    else handle.run((runtime, id) => runtime.call("shareState", session.id, id)).catch(() => handle.release());
    return new CheckpointState(handle, link);
  }

  /**
   * Reads a checkpoint of this library or of ONNX Runtime, from bytes, a URL, a file or IndexedDB.
   *
   * @throws `NOT_FOUND` if there is none, and `INVALID_CHECKPOINT` if it is damaged.
   */
  static load(source: Source): Promise<CheckpointState> {
    return Sources.use(async (sources) => {
      const checked = sources.check(source, "source");
      const context = newContext(currentRuntime());
      const handle = new Handle(context, "CheckpointState");
      const loaded = await handle.create(async (runtime, id) => {
        await lastSaves();
        return runtime.call("loadState", id, checked, sources.pull);
      });
      return new CheckpointState(handle, { context, provenance: new Provenance(loaded) });
    });
  }

  /** What is saved in this origin's IndexedDB, sorted by name. */
  static list(): Promise<StoredEntry[]> {
    return listEntries();
  }

  /** Deletes what is saved at `indexeddb://name` or, in Node, in a file. It does nothing if there is nothing. */
  static async remove(location: string | URL): Promise<void> {
    const place = checkLocation(location, "location");
    // The last save of an aborted fit would bring it back.
    await Promise.all(stoppingFits({ place }));
    await remove(place);
  }

  /** The state as an ONNX Runtime checkpoint. */
  async toBytes(options?: SaveOptions): Promise<Uint8Array<ArrayBuffer>> {
    const checked = checkSaveOptions(options, false);
    return this.handle.run((runtime, id) => runtime.call("stateToBytes", id, this.#contents(checked)));
  }

  /**
   * Writes the state as of this call to `indexeddb://name` or, in Node, to a file. What was there stays whole until the
   * new checkpoint is complete.
   *
   * @throws `STORAGE` if the quota or the disk is full.
   */
  async save(location: string | URL, options?: SaveOptions): Promise<void> {
    const place = checkLocation(location, "location");
    const checked = checkSaveOptions(options, true);
    await this.handle.run((runtime, id) => runtime.call("saveState", id, place, this.#contents(checked)));
  }

  /** Sets a property, replacing any of that name. Names that begin with `ontrain.` are reserved. */
  async addProperty(name: string, value: PropertyValue): Promise<void> {
    text(name, "name");
    checkProperty(value, "value");
    await this.handle.run((runtime, id) => runtime.call("addProperty", id, name, value));
  }

  /** @throws `NOT_FOUND` if there is no property of that name. */
  async getProperty(name: string): Promise<PropertyValue> {
    text(name, "name");
    return this.handle.run((runtime, id) => runtime.call("getProperty", id, name));
  }

  /** The names of your properties. */
  propertyNames(): Promise<string[]> {
    return this.handle.run((runtime, id) => runtime.call("propertyNames", id));
  }

  /** A copy of a parameter, in its initializer's shape and layout. */
  async getParameter(name: string): Promise<Tensor> {
    text(name, "name");
    return this.handle.run((runtime, id) => runtime.call("getParameter", id, name));
  }

  /** Sets a parameter to a copy of `value`, which must have its type and shape. The next step uses it. */
  async updateParameter(name: string, value: Tensor): Promise<void> {
    text(name, "name");
    const copy = copyTensor(checkTensor(value, "value"));
    await this.handle.run((runtime, id) => runtime.call("updateParameter", id, name, move(copy, [copy.data.buffer])));
  }

  /** The names of all parameters, trainable or frozen. */
  parameterNames(): Promise<string[]> {
    return this.handle.run((runtime, id) => runtime.call("parameterNames", id));
  }

  /**
   * Lets go of the state once the earlier calls have run; later ones reject with `RELEASED`. A session that uses it
   * carries on. Releasing twice is harmless.
   */
  release(): Promise<void> {
    return this.handle.release();
  }

  /** Calls {@link CheckpointState.release}, for `await using`. */
  [asyncDispose](): Promise<void> {
    return this.release();
  }

  #contents(options: Required<SaveOptions>): SaveContents {
    return { ...options, run: this.link.provenance.stored };
  }
}
