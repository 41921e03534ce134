// The classes of wasm/bindings, as JavaScript sees them.
import type { NativeCustomOp } from "../custom/bridge.js";
import { type ErrorCode, OntrainError } from "../errors.js";
import type { AdapterContents } from "../lora/peft.js";
import type {
  ClassScore,
  ArtifactRequest,
  DataClasses,
  EvaluationSums,
  ExportFilesOptions,
  Fingerprints,
  KernelProfile,
  MemoryEstimate,
  Metrics,
  ModelReport,
  SaveContents,
  SessionInfo,
  StepOptions,
  StepOutcome,
  WeightsOptions,
} from "../messages.js";
import type { FileDecoder } from "../storage/source-reader.js";
import type { Tensor } from "../tensor.js";
import { anyJobEnds } from "./gpu/job.js";

export type Named<T> = [name: string, value: T][];

/** Passed on unread: js/session/options.ts checks them, and wasm/bindings/options.cpp reads them. */
export type NativeOptions = Record<string, unknown> & { seed: bigint | undefined };

export interface NativeObject {
  delete(): void;
}

/** A call whose work is on a device, or one that has ended already. Pass it to `finish`. */
export type PendingCall<T> = (NativeObject & { isReady(): boolean; finish(): T }) | { result: T };

/** Shares the tensors that it encodes: nothing may change them until it has been read. */
export interface NativeEncoder extends NativeObject {
  size(): number;
  /** Fills `chunk` with the next bytes. */
  read(chunk: Uint8Array): void;
}

/** Decodes the model first, and then each external file after a `selectExternal`. */
export interface NativeModelReader extends NativeObject, FileDecoder {
  externalLocations(): string[];
  selectExternal(location: string): void;
  /** Takes its own model for the encoder, and consumes the decoder's. */
  joinDecoder(decoder: NativeModelReader): void;
  /** Consumes the model. */
  inspect(customOps: NativeCustomOp[]): ModelReport;
}

/** With "properties", the tensors are checked but not kept. */
export type CheckpointContents = "all" | "properties";

/** Decodes the checkpoint first, and then its side file if it needs one. */
export interface NativeCheckpointReader extends NativeObject, FileDecoder {
  needsExternalData(): boolean;
  /** Consumes the checkpoint. */
  toState(): NativeState;
}

export interface NativeState extends NativeObject {
  isAliasOf(other: NativeState): boolean;
  encode(contents: SaveContents): PendingCall<NativeEncoder>;
  /** Strings cross as UTF-8 bytes, since embind does not check the allocation for one. */
  addProperty(name: string, value: bigint | number | Uint8Array): void;
  getProperty(name: string): bigint | number | Uint8Array;
  propertyNames(): string[];
  getParameter(name: string): PendingCall<Tensor>;
  updateParameter(name: string, value: Tensor): void;
  parameterNames(): string[];
  progress(): string;
  revision(): number;
  allFinite(): PendingCall<boolean>;
  keepBestWeights(): PendingCall<void>;
  restoreBestWeights(): void;
  dropBestWeights(): void;
}

export interface NativeAdapter extends NativeObject {
  contents(): AdapterContents;
  encode(): NativeEncoder;
}

export interface NativeGenerateOptions {
  maxNewTokens: number;
  temperature: number | undefined;
  topK: number | undefined;
  topP: number | undefined;
  repetitionPenalty: number | undefined;
  stopTokens: number[];
  feeds: Named<Tensor>;
  adapter: NativeAdapter | null | undefined;
}

export interface NativeGeneration extends NativeObject {
  /** One run of the decoder, which may give no token although more follow. */
  advance(): PendingCall<{ token: number | undefined; ended: boolean }>;
}

export type NativeExportOptions = ExportFilesOptions & DataClasses & { outputs: string[] | undefined };

export interface NativeSession extends NativeObject {
  info(): SessionInfo;
  checkpointState(): NativeState;
  step(batches: Named<Tensor>[], resetsGradients: boolean, options: StepOptions): PendingCall<StepOutcome>;
  findNonFinite(batches: Named<Tensor>[]): PendingCall<string>;
  trainStep(
    feeds: Named<Tensor>,
    outputs: string[],
    aside: boolean,
  ): PendingCall<{ loss: number; outputs: Named<Tensor> }>;
  evalStep(feeds: Named<Tensor>, outputs: string[] | undefined): PendingCall<{ loss: number; outputs: Named<Tensor> }>;
  runFrozenPart(feeds: Named<Tensor>): PendingCall<Named<Tensor>>;
  isFrozenPartCostly(feeds: Named<Tensor>): boolean;
  evaluate(feeds: Named<Tensor>, options: WeightsOptions & { metrics: string[] }): PendingCall<EvaluationSums>;
  requireMetrics(metrics: string[]): void;
  predict(
    feeds: Named<Tensor>,
    options: WeightsOptions & { outputs: string[] | undefined; adapter: NativeAdapter | null | undefined },
  ): PendingCall<Named<Tensor>>;
  classify(
    feeds: Named<Tensor>,
    options: WeightsOptions & DataClasses & { adapter: NativeAdapter | null | undefined },
  ): PendingCall<ClassScore[][]>;
  startGeneration(prompt: number[], options: NativeGenerateOptions): NativeGeneration;
  exportAdapter(): PendingCall<NativeAdapter>;
  hasChangedFileWeights(): boolean;
  forward(feeds: Named<Tensor>, aside: boolean): PendingCall<Named<Tensor>>;
  backward(outputGradients: Named<Tensor>, inputs: string[]): PendingCall<Named<Tensor>>;
  optimizerStep(): PendingCall<void>;
  lazyResetGrad(): void;
  setLearningRate(rate: number): void;
  getLearningRate(): number;
  resetOptimizer(): void;
  registerLinearLRScheduler(warmupSteps: number, totalSteps: number, initialRate: number): void;
  registerCosineLRScheduler(warmupSteps: number, totalSteps: number, initialRate: number): void;
  schedulerStep(): void;
  getGradient(name: string): PendingCall<Tensor>;
  toBuffer(onlyTrainable: boolean): PendingCall<Tensor>;
  fromBuffer(buffer: Tensor, onlyTrainable: boolean | undefined): void;
  getWeights(): PendingCall<Named<Tensor>>;
  setWeights(weights: Named<Tensor>): void;
  /** The names of the parameters that this option `trainable` would train. */
  choose(trainable: unknown): string[];
  setTrainable(parameters: string[]): PendingCall<void>;
  /** Takes over the tensors of `saved`, or else gives how the session differs from `run`. */
  restore(saved: NativeState, run: Fingerprints | undefined): PendingCall<string[] | undefined>;
  makeRoomToRestore(): void;
  makeRoomToUpdate(): boolean;
  fingerprints(): Fingerprints;
  trainingStatus(): { seed: string; step: number; hasSchedule: boolean; scheduleHasEnded: boolean };
  exportModel(options: NativeExportOptions): PendingCall<NativeEncoder>;
  exportFiles(options: NativeExportOptions): PendingCall<Record<string, NativeEncoder>>;
  checkpointBytes(withBest: boolean): number;
  estimateMemory(shapes: Named<number[]>): MemoryEstimate;
  profile(feeds: Named<Tensor>): PendingCall<KernelProfile[]>;
}

export interface NativeModule {
  ModelReader: { create(): NativeModelReader };
  CheckpointReader: { create(contents: CheckpointContents): NativeCheckpointReader };
  AdapterReader: { create(): NativeObject & FileDecoder & { adapter(): NativeAdapter } };
  LoraAdapter: { fromContents(contents: AdapterContents): NativeAdapter };
  TrainingSession: {
    checkOptions(options: NativeOptions): void;
    differences(earlier: Fingerprints, present: Fingerprints): string[];
    metrics(names: string[], observations: Named<Tensor>): Metrics;
    /** Consumes the reader's model. */
    create(
      model: NativeModelReader,
      options: NativeOptions & { customOps: NativeCustomOp[]; adapter?: NativeAdapter | null | undefined },
      state: NativeState | undefined,
    ): PendingCall<NativeSession>;
    /** Consumes the three readers' models. */
    fromArtifacts(
      trainModel: NativeModelReader,
      options: NativeOptions & { customOps: NativeCustomOp[] } & Record<
          keyof ArtifactRequest,
          NativeModelReader | undefined
        >,
      state: NativeState | undefined,
    ): PendingCall<NativeSession>;
  };
}

/** Runs `allocate`, which makes JavaScript arrays. */
export function allocating<T>(allocate: () => T): T {
  try {
    return allocate();
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    const message = `There is no memory for the result (${cause.message}). Ask for less at a time, or release something.`;
    throw new OntrainError("OUT_OF_MEMORY", message, { cause });
  }
}

type Method = (this: unknown, ...args: unknown[]) => unknown;

function throwing(method: Method): Method {
  return function (...args) {
    const result = allocating(() => method.apply(this, args));
    if (result instanceof Error) throw new OntrainError((result as Error & { code: ErrorCode }).code, result.message);
    return result;
  };
}

/** Bound methods return their errors (wasm/bindings/guard.h says why). This makes those of every class throw them. */
export function throwReturnedErrors(module: NativeModule): void {
  for (const exported of Object.values(module) as unknown[]) {
    const prototype: unknown = typeof exported === "function" ? exported.prototype : undefined;
    if (typeof (prototype as Partial<NativeObject> | undefined)?.delete !== "function") continue;
    for (const owner of [exported, prototype] as Record<string, unknown>[]) {
      for (const [name, member] of Object.entries(owner)) {
        if (typeof member === "function") owner[name] = throwing(member as Method);
      }
    }
  }
}

/** Deletes `object` once `work` has ended, however it does. */
export async function using<T extends NativeObject, R>(object: T, work: (object: T) => R | Promise<R>): Promise<R> {
  try {
    return await work(object);
  } finally {
    object.delete();
  }
}

/** Awaits a call, finishes it and deletes it. The waiting is done here because no C++ frame can wait in a browser. */
export async function finish<T>(call: PendingCall<T>): Promise<T> {
  if ("result" in call) return call.result;
  try {
    while (!call.isReady()) await anyJobEnds();
    return call.finish();
  } finally {
    call.delete();
  }
}
