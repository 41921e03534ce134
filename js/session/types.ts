import type { CheckpointState } from "../checkpoint-state.js";
import type { CustomOp } from "../custom/types.js";
import type { AdapterOptions, LoraAdapter } from "../lora-adapter.js";
import type { InputRole, LoadProgress, WeightsOptions } from "../messages.js";
import type { EncoderDecoder, Source } from "../source.js";
import type { Loss } from "./losses.js";
import type { Optimizer } from "./optimizers.js";
import type { Pattern, Trainable } from "./patterns.js";
import type { TrainInfo } from "./train-info.js";

/** A new linear layer, `head.weight` and `head.bias`, whose `logits` become the first output. It trains unless it is `frozen`. */
export interface HeadOptions {
  /** The number of outputs, or their names, which checkpoints, adapters and exports keep. `undefined` is refused. */
  classes: number | readonly string[] | undefined;
  /** The value that it reads. By default the input of the model's classifier, else the first float output. */
  from?: string;
  /** How a sequence or an image becomes one vector, honouring the model's mask. By default `"mean"`, unless the model itself picks a position. */
  pool?: "first" | "mean" | "last" | "none";
  /** The axis of `from` that holds the features. By default, as the layers around it have them. */
  axis?: 1 | -1;
  /** The sizes of linear layers before that one, `head.hidden.0` and so on, each with a ReLU. By default, none. */
  hidden?: readonly number[];
  /** Dropout on the input of each of its layers. By default, 0. */
  dropout?: number;
}

/** A head for question answering, whose outputs `start_logits` and `end_logits` score each position. */
export interface SpanHeadOptions extends Omit<HeadOptions, "classes" | "pool"> {
  /** Marks such a head. */
  type: "span";
}

/** Pools the model's features into one vector for each example: the new first output, `embedding`. */
export interface EmbeddingOptions extends Pick<HeadOptions, "from" | "axis"> {
  /** As for a head. */
  pool?: "first" | "mean" | "last";
  /** Whether the vector's length is 1. By default, true. */
  normalize?: boolean;
}

/** Overrides what the library makes of an input, or of a loss's target. */
export interface InputOptions {
  /** What the input is for. */
  role?: InputRole;
  /** The axis along which `fit` and `evaluate` cut it, or null to give it whole to every batch. */
  batchAxis?: number | null;
}

/**
 * Low-rank adapters for the model's linear layers, initialised as in PEFT. With a `checkpointState` that has adapters,
 * what is left out here comes from it, and another `rank` or `alpha`, or fewer `targets`, are refused.
 */
export interface LoraOptions {
  /** By default `"all-linear"`: every linear layer but the output projection and the head. */
  targets?: readonly Pattern[] | "all-linear";
  /** By default, 8. */
  rank?: number;
  /** The adapters' output is scaled by `alpha / rank`. By default, the rank. */
  alpha?: number;
  /** Dropout on the adapters' input. By default, 0. */
  dropout?: number;
}

/** What {@link TrainingSession.create} takes. */
export interface SessionOptions {
  /** A plain inference `.onnx`, or an encoder's and a decoder's. */
  model: Source | EncoderDecoder;
  /** External data, by the location that the model names. By default it is looked for beside the model. */
  externalData?: Record<string, Source>;
  /** Several losses are added up. Without one, a session infers and exports, and trains only by `backward`. */
  loss?: Loss | readonly Loss[];
  /** By default, `"adamw"`. */
  optimizer?: Optimizer["type"] | Optimizer;
  /** The weights to train: by default `"all"`. `lastOps` takes those of the model's last nodes. */
  trainable?: Trainable;
  /** Taken out of whatever else would train. */
  frozen?: readonly Pattern[];
  /** By the name of an input or a target. What is left out is worked out from the model. */
  inputs?: Record<string, InputOptions>;
  /** Adds a classifier, or replaces the model's. */
  head?: HeadOptions | SpanHeadOptions;
  /** Adds an output that search, and the losses that compare examples, can use. */
  embedding?: EmbeddingOptions;
  /** Trains fresh LoRA weights, or a copy of an adapter's. `trainable` is then `"none"` by default. */
  lora?: LoraOptions | LoraAdapter;
  /**
   * With `"auto"`, the default, a BatchNorm layer uses the batch's statistics if its scale trains or, without a learned
   * scale, its bias. With `"frozen"` it always uses the stored ones.
   */
  batchNorm?: "auto" | "frozen";
  /** Whether Dropout nodes are active in training. By default, true. */
  dropout?: boolean;
  /**
   * Recomputes activations in the backward pass, which costs time, saves memory and changes no result. The default,
   * `"auto"`, does so only for steps that would not fit otherwise.
   */
  recompute?: boolean | "auto";
  /**
   * Its tensors replace the model's, and training resumes from it. A `CheckpointState` is shared, and creating the
   * session erases nothing in it. If a session with other settings is using it, it is copied instead.
   */
  checkpointState?: CheckpointState | Source;
  /** Samsung ONE's configuration, in place of `loss`, `optimizer` and `trainable`. */
  trainInfo?: TrainInfo;
  /**
   * Operators of your own: ES modules whose default export is `CustomOp[]`, `.wasm` libraries built with
   * `ontrain-compile`, or, unless the core is in a worker, the objects themselves.
   */
  customOps?: readonly (CustomOp | Source)[];
  /**
   * Where it computes. `"webgpu"` takes any adapter, or rejects with the reason. `"auto"` takes a hardware adapter if
   * that can run the whole model and the model is large enough to gain, and says why in `description.backendReason`.
   * By default the CPU, unless its `checkpointState` is that of a session on the GPU.
   */
  backend?: "cpu" | "webgpu" | "auto";
  /** As `setSeed`, for this session alone. A `checkpointState` with a random state of its own keeps that. */
  seed?: number | bigint;
  /** Hears of each doubtful decision about the model, and of what has no effect. By default `console.warn` does, once for each message. */
  onWarning?: (message: string) => void;
  /** Called as the files are read. */
  onProgress?: (progress: LoadProgress) => void;
  /** Stops the loading and frees everything; `create` then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** The files of ONNX Runtime's `generate_artifacts`, which decide the loss, the optimizer and what is trained. */
export interface ArtifactOptions extends Pick<
  SessionOptions,
  "customOps" | "backend" | "seed" | "onWarning" | "onProgress" | "signal"
> {
  /** The `checkpoint` file, a later save, or a `nominal_checkpoint`. A `CheckpointState` is shared. */
  checkpointState: CheckpointState | Source;
  /** `training_model.onnx`. */
  trainModel: Source;
  /** `eval_model.onnx`. Without it, evaluating, predicting and exporting reject. */
  evalModel?: Source;
  /** `optimizer_model.onnx`. Without it, updates, the learning rate and schedules reject. */
  optimizerModel?: Source;
}

/** Which values a pass gives back. */
export interface OutputOptions {
  /** Names of model outputs. */
  outputs?: readonly string[];
}

/** What {@link TrainingSession.predict} takes. */
export interface PredictOptions extends OutputOptions, AdapterOptions, WeightsOptions {
  /** Runs so many rows at a time, and joins the outputs. By default all at once, or 32 of a dataset. */
  batchSize?: number;
  /** Stops before the next batch; the call then rejects with the signal's reason. */
  signal?: AbortSignal;
}

/** What {@link TrainingSession.classify} takes. Its `batchSize` is 32 by default. */
export type ClassifyOptions = Omit<PredictOptions, "outputs">;
