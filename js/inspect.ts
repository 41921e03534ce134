import { customOpsOption, refuseInlineInWorker } from "./custom/options.js";
import type { CustomOp } from "./custom/types.js";
import { currentRuntime } from "./runtime/index.js";
import type { ParameterInfo, ValueInfo } from "./session/types.js";
import { type Source, Sources } from "./source.js";
import { optional, options as optionsOf, recordOf } from "./util/check.js";

/** What {@link inspect} takes. */
export interface InspectOptions {
  /** External data, by the location that the model names. Weights are not needed, so none is fetched unasked. */
  externalData?: Record<string, Source>;
  /** As for `TrainingSession.create`. */
  customOps?: readonly (CustomOp | Source)[];
}

/** A node that cannot run, or that has no gradient and lies between a weight and an output. */
export interface UnsupportedNode {
  /** The operator. */
  op: string;
  /** The node's name. */
  node: string;
  /** What is lacking. */
  reason: string;
}

/** What training would make of a model. */
export interface ModelReport {
  /** What the model takes. */
  inputs: ValueInfo[];
  /** What the model gives. */
  outputs: ValueInfo[];
  /** `trainable` says whether `trainable: "all"` includes it. */
  parameters: ParameterInfo[];
  /** The layers that LoRA can adapt. */
  loraTargets: string[];
  /** All of them, not only the first. */
  unsupported: UnsupportedNode[];
  /** What may surprise, such as weights that the exporter merged or untied. */
  warnings: string[];
}

/** Describes a model, and says what would stand in the way of training it. */
export function inspect(model: Source, options?: InspectOptions): Promise<ModelReport> {
  return Sources.use(async (sources) => {
    const request = {
      model: sources.check(model, "model"),
      ...optionsOf({ externalData: optional(recordOf(sources.check)), customOps: customOpsOption(sources) })(
        options,
        "options",
      ),
    };
    const runtime = currentRuntime();
    await refuseInlineInWorker(runtime, request.customOps);
    return runtime.call("inspect", request, sources.pull);
  });
}
