import { CheckpointState, type StateLink } from "../checkpoint-state.js";
import { customOpsOption, refuseInlineInWorker } from "../custom/options.js";
import { Described } from "../fit/described.js";
import { Provenance } from "../fit/provenance.js";
import type { FitSession } from "../fit/fit-session.js";
import { lastSaves } from "../fit/running.js";
import { Handle, newContext } from "../handle.js";
import { LoraAdapter } from "../lora-adapter.js";
import type { LoadProgress } from "../messages.js";
import { configuredGpu, currentRuntime } from "../runtime/index.js";
import type { Runtime } from "../runtime/runtime.js";
import { checkSeed, currentSeed } from "../seed.js";
import { Sources } from "../source.js";
import { abortSignal, callback, fields, isRecord, oneOf, optional, recordOf } from "../util/check.js";
import { unlessAborted } from "../util/tasks.js";
import { checkCombination, TRAINING_OPTIONS } from "./options.js";
import type { SessionOptions } from "./types.js";

/** All that a `TrainingSession` is made of. */
export interface SessionParts extends FitSession, StateLink {
  /** The caller's own state object, if the session was given one. */
  readonly state: CheckpointState | undefined;
}

function checkOptions(options: unknown, sources: Sources) {
  const checkState = (value: unknown, name: string) =>
    value instanceof CheckpointState ? value : sources.check(value, name);
  const common = {
    customOps: customOpsOption(sources),
    backend: optional(oneOf("cpu", "webgpu", "auto")),
    seed: optional(checkSeed),
    onWarning: optional(callback<[string]>()),
    onProgress: optional(callback<[LoadProgress]>()),
    signal: optional(abortSignal),
  };
  if (isRecord(options) && options.trainModel !== undefined) {
    const { trainModel, evalModel, optimizerModel, ...rest } = fields({
      checkpointState: checkState,
      trainModel: sources.check,
      evalModel: optional(sources.check),
      optimizerModel: optional(sources.check),
      ...common,
    })(options, "options");
    const defaults = fields(TRAINING_OPTIONS)({}, "options");
    return {
      ...defaults,
      ...rest,
      model: trainModel,
      externalData: undefined,
      artifacts: { evalModel, optimizerModel },
    };
  }
  const checked = fields({
    model: sources.checkModel,
    externalData: optional(recordOf(sources.check)),
    ...TRAINING_OPTIONS,
    lora: (value, name) => (value instanceof LoraAdapter ? value : TRAINING_OPTIONS.lora(value, name)),
    checkpointState: optional(checkState),
    ...common,
  })(options, "options");
  return { ...checked, artifacts: undefined };
}

/** Loads the WebGPU back end if the session may take it. For "auto", gives the reason if there is no GPU to take. */
async function prepareGpu(runtime: Runtime, backend: SessionOptions["backend"]): Promise<string | undefined> {
  const reason = backend === "auto" ? await runtime.call("whyNoGpu", configuredGpu()) : undefined;
  if (backend === "webgpu" || (backend === "auto" && reason === undefined)) await runtime.addGpu();
  return reason;
}

/** Checks the options of `TrainingSession.create`, and makes the session in the core. */
export function createSession(options: unknown): Promise<SessionParts> {
  return Sources.use(async (sources) => {
    const {
      model,
      externalData,
      artifacts,
      customOps,
      backend,
      checkpointState,
      lora,
      onWarning,
      onProgress,
      signal,
      ...settings
    } = checkOptions(options, sources);
    const adapter = lora instanceof LoraAdapter ? lora : undefined;
    const training = { ...settings, lora: lora instanceof LoraAdapter ? undefined : lora };
    checkCombination(training);
    signal?.throwIfAborted();

    const shared = checkpointState instanceof CheckpointState;
    const state = shared ? checkpointState : undefined;
    state?.handle.released.throwIfAborted();
    const request = {
      model,
      externalData,
      artifacts,
      customOps,
      backend,
      gpu: configuredGpu(),
      checkpoint: shared ? checkpointState.handle.id : checkpointState,
      options: { ...training, seed: training.seed ?? currentSeed() },
    };
    // What the callback returns need not be something that can be sent to a worker.
    const report = onProgress && ((progress: LoadProgress) => void onProgress(progress));
    const context = state?.link.context ?? newContext(currentRuntime());
    const handle = new Handle(context, "TrainingSession");
    const { described, loaded, sharesState } = await LoraAdapter.lend(adapter, (lent) =>
      handle.create(async (runtime, id) => {
        if (checkpointState && !shared) await lastSaves();
        if (customOps) await refuseInlineInWorker(runtime, customOps);
        const whyNoGpu = await unlessAborted(prepareGpu(runtime, backend), signal);
        const made = await runtime.call(
          "createSession",
          id,
          { ...request, adapter: lent, whyNoGpu },
          sources.pull,
          report,
          signal,
        );
        // Here, so that an `onWarning` that throws leaves no session behind.
        const heard = new Described(made.info, onWarning);
        const asked = checkpointState && training.seed?.toString();
        if (asked && asked !== (await runtime.call("trainingStatus", id)).seed) {
          heard.warn(
            "Dropout and shuffling go on from the checkpoint's random state, so seed decides only new weights.",
          );
        }
        return { ...made, described: heard };
      }, signal),
    );
    const parts = { handle, context, described, setUp: [], trainInfoBatchSize: training.trainInfo?.batchSize };
    if (state && sharesState) return { ...parts, state, provenance: state.link.provenance };
    // The core copies a state that another session trains in another way.
    return { ...parts, state: undefined, provenance: state?.link.provenance.copy() ?? new Provenance(loaded) };
  });
}
