import { readCustomOps } from "../custom/load.js";
import { hasCode, OntrainError } from "../errors.js";
import type {
  ArtifactRequest,
  DataClasses,
  Fingerprints,
  LoadedCheckpoint,
  ModelReport,
  Pull,
  SessionInfo,
  SourceRef,
  StepOptions,
  StepResult,
  WeightsOptions,
} from "../messages.js";
import { move } from "../runtime/protocol.js";
import { type ReadHooks, SourceReader } from "../storage/source-reader.js";
import { buffersOf, type Feeds, type Tensor } from "../tensor.js";
import { isWorthKeeping } from "../util/spare-buffers.js";
import { type AdapterChoice, chooseAdapter } from "./adapters.js";
import { naming, withArtifacts } from "./artifacts.js";
import { encodeToBlobs, encodeToBytes } from "./encoding.js";
import type { DeviceKeeper } from "./gpu/device.js";
import { Driver } from "./gpu/driver.js";
import { type ModelRequest, readModel, readState } from "./loading.js";
import type { Named, NativeExportOptions, NativeModule, NativeOptions, NativeSession, PendingCall } from "./native.js";
import { finish, using } from "./native.js";
import { forwarder, type Objects } from "./objects.js";

export interface SessionRequest extends ModelRequest {
  /** A checkpoint to read, or the id of a live state. */
  checkpoint: SourceRef | number | undefined;
  adapter: AdapterChoice;
  options: NativeOptions;
  artifacts: ArtifactRequest | undefined;
  backend: SessionInfo["backend"] | "auto" | undefined;
  gpu: GPU | undefined;
  /** Leaves "auto" only the CPU. */
  whyNoGpu: string | undefined;
}

async function giveTensors(call: PendingCall<Named<Tensor>>): Promise<Feeds> {
  const record = Object.fromEntries(await finish(call));
  return move(record, buffersOf(record));
}

async function giveResult(call: PendingCall<{ loss: number; outputs: Named<Tensor> }>): Promise<StepResult> {
  const { loss, outputs } = await finish(call);
  const record = Object.fromEntries(outputs);
  return move({ loss, outputs: record }, buffersOf(record));
}

/**
 * Runs a call that updates the weights from `batches`. An earlier optimizer's moments stay until it succeeds, unless
 * they are what keeps it from fitting. If it fails with `NON_FINITE`, the error also says where that began.
 */
async function update<T>(session: NativeSession, batches: Named<Tensor>[], begin: () => PendingCall<T>): Promise<T> {
  try {
    return await finish(begin());
  } catch (error) {
    if (hasCode(error, "OUT_OF_MEMORY") && session.makeRoomToUpdate()) return update(session, batches, begin);
    if (!hasCode(error, "NON_FINITE")) throw error;
    let source: string;
    try {
      source = await finish(session.findNonFinite(batches));
    } catch (failure) {
      // The search may run out of memory, and the step's own failure matters more.
      throw failure instanceof OntrainError ? error : failure;
    }
    throw new OntrainError(error.code, `${error.message} ${source}`.trimEnd());
  }
}

/** The core's side of `TrainingSession` and `inspect`. */
export function sessionMethods(module: NativeModule, objects: Objects, devices: DeviceKeeper) {
  const session = (id: number): NativeSession => objects.get(id, "session");
  const forward = forwarder(session);
  const { entries } = Object;
  return {
    lazyResetGrad: forward("lazyResetGrad"),
    setLearningRate: forward("setLearningRate"),
    getLearningRate: forward("getLearningRate"),
    resetOptimizer: forward("resetOptimizer"),
    registerLinearLRScheduler: forward("registerLinearLRScheduler"),
    registerCosineLRScheduler: forward("registerCosineLRScheduler"),
    schedulerStep: forward("schedulerStep"),
    fingerprints: forward("fingerprints"),
    trainingStatus: forward("trainingStatus"),
    makeRoomToRestore: forward("makeRoomToRestore"),
    requireMetrics: forward("requireMetrics"),
    checkpointBytes: forward("checkpointBytes"),
    choose: forward("choose"),
    hasChangedFileWeights: forward("hasChangedFileWeights"),

    metrics: (names: string[], observations: Named<Tensor>) => module.TrainingSession.metrics(names, observations),

    differences: (earlier: Fingerprints, present: Fingerprints) => module.TrainingSession.differences(earlier, present),

    whyNoGpu: (gpu: GPU | undefined) => devices.whyNoHardware(gpu),

    /** If this fails, the caller's side releases `id`. */
    createSession(
      id: number,
      request: SessionRequest,
      pull: Pull,
      onProgress: ReadHooks["onProgress"],
      signal: AbortSignal | undefined,
    ): Promise<{ info: SessionInfo; loaded: LoadedCheckpoint | undefined; sharesState: boolean }> {
      // Before any download.
      module.TrainingSession.checkOptions(request.options);
      const reader = new SourceReader({ pull, onProgress, signal });
      return using(module.ModelReader.create(), async (model) => {
        const { checkpoint, artifacts, whyNoGpu } = request;
        const named = <T>(option: string, reading: Promise<T>): Promise<T> =>
          artifacts ? naming(option, reading) : reading;
        const backendIsOptional = request.backend === "auto";
        const wantsGpu = request.backend === "webgpu" || (backendIsOptional && !whyNoGpu);
        const device = wantsGpu ? await devices.open(request.gpu) : undefined;
        const customOps = await readCustomOps(reader, request.customOps);
        // The checkpoint comes first: if there is none, the caller learns so before a long download.
        const read =
          typeof checkpoint === "object"
            ? await named("checkpointState", readState(module, reader, checkpoint))
            : undefined;
        if (read) objects.add(id, { state: read.state });
        await named("trainModel", readModel(module, reader, model, request, "all"));
        signal?.throwIfAborted();
        const state = typeof checkpoint === "number" ? objects.get(checkpoint, "state") : read?.state;
        const backend = device ? new Driver(device) : request.backend && "cpu";
        const adapter = chooseAdapter(objects, request.adapter);
        const options = { ...request.options, customOps, backend, backendIsOptional, adapter };
        const creating = artifacts
          ? await withArtifacts(module, reader, artifacts, (evalModel, optimizerModel) =>
              module.TrainingSession.fromArtifacts(model, { ...options, evalModel, optimizerModel }, state),
            )
          : module.TrainingSession.create(model, options, state);
        const created = await finish(creating);
        objects.add(id, { session: created });
        if (!read) objects.add(id, { state: created.checkpointState() });
        const sharesState = state?.isAliasOf(objects.get(id, "state")) ?? false;
        const info = created.info();
        if (whyNoGpu) info.description = { backendReason: whyNoGpu, ...info.description };
        return { info, loaded: read?.loaded, sharesState };
      });
    },

    inspect(request: ModelRequest, pull: Pull, signal: AbortSignal | undefined): Promise<ModelReport> {
      return using(module.ModelReader.create(), async (model) => {
        const reader = new SourceReader({ pull, signal });
        const customOps = await readCustomOps(reader, request.customOps);
        await readModel(module, reader, model, request, "given");
        return model.inspect(customOps);
      });
    },

    /** Gives the rate that it used. */
    async optimizerStep(id: number): Promise<number> {
      await update(session(id), [], () => session(id).optimizerStep());
      return session(id).getLearningRate();
    },

    async step(id: number, batches: Feeds[], resetsGradients: boolean, options: StepOptions) {
      const spare = buffersOf(batches).filter(isWorthKeeping);
      const named = batches.map((batch) => entries(batch));
      const result = await update(session(id), named, () => session(id).step(named, resetsGradients, options));
      return move({ ...result, spare }, spare);
    },

    runFrozenPart: (id: number, feeds: Feeds) => giveTensors(session(id).runFrozenPart(entries(feeds))),

    isFrozenPartCostly: (id: number, feeds: Feeds) => session(id).isFrozenPartCostly(entries(feeds)),

    trainStep: (id: number, feeds: Feeds, outputs: string[], aside: boolean) =>
      giveResult(session(id).trainStep(entries(feeds), outputs, aside)),

    evalStep: (id: number, feeds: Feeds, outputs: string[] | undefined) =>
      giveResult(session(id).evalStep(entries(feeds), outputs)),

    evaluate: (id: number, feeds: Feeds, options: Parameters<NativeSession["evaluate"]>[1]) =>
      finish(session(id).evaluate(entries(feeds), options)),

    predict: (
      id: number,
      feeds: Feeds,
      options: Omit<Parameters<NativeSession["predict"]>[1], "adapter">,
      adapter: AdapterChoice,
    ) => giveTensors(session(id).predict(entries(feeds), { ...options, adapter: chooseAdapter(objects, adapter) })),

    classify: (id: number, feeds: Feeds, options: WeightsOptions & DataClasses, adapter: AdapterChoice) =>
      finish(session(id).classify(entries(feeds), { ...options, adapter: chooseAdapter(objects, adapter) })),

    forward: (id: number, feeds: Feeds, aside: boolean) => giveTensors(session(id).forward(entries(feeds), aside)),

    backward: (id: number, outputGradients: Feeds, inputs: string[]) =>
      giveTensors(session(id).backward(entries(outputGradients), inputs)),

    async getGradient(id: number, name: string): Promise<Tensor> {
      const gradient = await finish(session(id).getGradient(name));
      return move(gradient, [gradient.data.buffer]);
    },

    async toBuffer(id: number, onlyTrainable: boolean): Promise<Float32Array<ArrayBuffer>> {
      const data = (await finish(session(id).toBuffer(onlyTrainable))).data as Float32Array<ArrayBuffer>;
      return move(data, [data.buffer]);
    },

    fromBuffer(id: number, data: Float32Array, onlyTrainable: boolean | undefined): void {
      session(id).fromBuffer({ type: "float32", data, dims: [data.length] }, onlyTrainable);
    },

    getWeights: (id: number) => giveTensors(session(id).getWeights()),

    setWeights(id: number, weights: Feeds): void {
      session(id).setWeights(entries(weights));
    },

    async setTrainable(id: number, parameters: string[]): Promise<SessionInfo> {
      await finish(session(id).setTrainable(parameters));
      return session(id).info();
    },

    async restore(id: number, savedId: number, run: Fingerprints | undefined) {
      const differences = await finish(session(id).restore(objects.get(savedId, "state"), run));
      return { differences: differences ?? [], info: session(id).info() };
    },

    exportModel: async (id: number, options: NativeExportOptions) =>
      encodeToBytes(await finish(session(id).exportModel(options))),

    exportFiles: async (id: number, options: NativeExportOptions) =>
      encodeToBlobs(await finish(session(id).exportFiles(options))),

    estimateMemory: (id: number, shapes: Record<string, number[]>) => session(id).estimateMemory(entries(shapes)),

    profile: (id: number, feeds: Feeds) => finish(session(id).profile(entries(feeds))),
  };
}
