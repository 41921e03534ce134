import { customOpsOption, refuseInlineInWorker } from "./custom/options.js";
import type { CustomOp } from "./custom/types.js";
import type { ModelReport } from "./messages.js";
import { currentRuntime } from "./runtime/index.js";
import { type EncoderDecoder, type Source, Sources } from "./source.js";
import { abortSignal, optional, options as optionsOf, recordOf } from "./util/check.js";
import { unlessAborted } from "./util/tasks.js";

/** What {@link inspect} takes. */
export interface InspectOptions {
  /** External data, by the location that the model names. Weights are not needed, so none is fetched unasked. */
  externalData?: Record<string, Source>;
  /** As for `TrainingSession.create`. */
  customOps?: readonly (CustomOp | Source)[];
  /** Stops the reading; `inspect` then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** Describes a model, and says what would stand in the way of training it. */
export function inspect(model: Source | EncoderDecoder, options?: InspectOptions): Promise<ModelReport> {
  return Sources.use(async (sources) => {
    const source = sources.checkModel(model, "model");
    const { signal, ...files } = optionsOf({
      externalData: optional(recordOf(sources.check)),
      customOps: customOpsOption(sources),
      signal: optional(abortSignal),
    })(options, "options");
    signal?.throwIfAborted();
    const runtime = currentRuntime();
    await refuseInlineInWorker(runtime, files.customOps);
    return unlessAborted(runtime.call("inspect", { model: source, ...files }, sources.pull, signal), signal);
  });
}
