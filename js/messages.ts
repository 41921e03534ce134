// The types of what crosses between the caller's side and the core. js/index.ts names those that are public.
import type { BodyInfo } from "./storage/http.js";
import type { Place } from "./storage/place.js";
import type { DataType, Tensor } from "./tensor.js";

/** A source as the core gets it. A `held` one stays with the caller, and the core pulls its chunks. */
export type SourceRef =
  | Place
  | { kind: "blob"; blob: Blob; name: string }
  | ({ kind: "held"; index: number; url: string; redirected: boolean } & BodyInfo);

/** A model in one file, or in two. */
export type ModelRef = SourceRef | { kind: "pair"; encoder: SourceRef; decoder: SourceRef };

/** Gives the next chunk of a held source, or undefined at its end. */
export type Pull = (index: number) => Promise<Uint8Array | undefined>;

/** How much of the files has been read. */
export interface LoadProgress {
  /** The bytes read so far. */
  loadedBytes: number;
  /** The size of the files opened so far, where it is known. It grows when a model turns out to have external data. */
  totalBytes?: number;
}

/** The training model goes where a plain model would. */
export interface ArtifactRequest {
  evalModel: SourceRef | undefined;
  optimizerModel: SourceRef | undefined;
}

/** An input or output of a model. */
export interface ValueInfo {
  /** Its name in the model. */
  name: string;
  /** The type of its elements. */
  type: DataType;
  /** A string stands for a dynamic axis. */
  dims: (number | string)[];
}

/** A weight of a model. */
export interface ParameterInfo {
  /** The name of its initializer. */
  name: string;
  /** The path in the name of the node that reads it, which patterns also match. */
  module: string;
  /** The size of each axis. */
  dims: number[];
  /** Whether training changes it. */
  trainable: boolean;
}

/** A float or quantized tensor that a model stores. */
export interface TensorInfo {
  /** Its name in the model. */
  name: string;
  /** The path in the name of the node that reads it, which patterns also match. */
  module: string;
  /** The size of each axis. */
  dims: number[];
  /**
   * Only a `"weight"` trains, unless `trainable` has another's exact name. A `"statistic"` is a running average of
   * BatchNorm. `"quantized"` covers a quantized layer's scales and zero points too.
   */
  role: "weight" | "statistic" | "constant" | "quantized";
  /** Why it has that role. */
  reason: string;
}

/** What an input is for. All but a `"plain"` one are filled in when they are left out. */
export type InputRole = "plain" | "mask" | "positions" | "tokenTypes" | "past";

/** A feed, as a session understands it. */
export interface InputInfo {
  /** The name that it is fed under. */
  name: string;
  /** What it is for. */
  role: InputRole;
  /** The axis along which `fit` and `evaluate` cut it, or null if every batch gets it whole. */
  batchAxis: number | null;
}

/** Where a new head, or an embedding, reads. */
export interface HeadInfo {
  /** The value of the model. */
  from: string;
  /** `"none"` also where that value is one vector for each example already. */
  pool: "first" | "mean" | "last" | "none";
  /** The number of features. */
  features: number;
  /** The axis that holds them. */
  axis: 1 | -1;
}

/** What a loss scores. */
export interface LossInfo {
  /** The value of the model. Empty for a loss expression. */
  output: string;
  /** What that value is taken to hold. Only the cross-entropies have this. */
  takes?: "logits" | "probabilities";
  /** Set if an example's loss depends on the others of its batch. */
  couplesExamples?: true;
}

/** All that the library has decided about a model, where its file does not say. An option overrides each decision. */
export interface ModelDescription {
  /** The file's tensors, and then those of added layers. See `trainable` and `frozen`. */
  readonly tensors: readonly (TensorInfo & { trainable: boolean })[];
  /** The model's inputs. The option `inputs` overrides what is said of them. */
  readonly inputs: readonly InputInfo[];
  /** The losses' targets. See `inputs`. */
  readonly targets: readonly InputInfo[];
  /** Where the new head reads. */
  readonly head?: HeadInfo;
  /** Where the embedding reads. */
  readonly embedding?: HeadInfo;
  /** The names of the classes, if they have any. See `head.classes`. */
  readonly classes?: readonly string[];
  /** What each loss scores. */
  readonly losses: readonly LossInfo[];
  /** Why `backend: "auto"` took the one that `session.backend` names. */
  readonly backendReason?: string;
  /** The decisions that were doubtful. */
  readonly warnings: readonly string[];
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
  /** Every stored float or quantized tensor, with what it is taken for. */
  tensors: TensorInfo[];
  /** The layers that LoRA can adapt. */
  loraTargets: string[];
  /** All of them, not only the first. */
  unsupported: UnsupportedNode[];
  /** What may surprise, such as weights that the exporter merged or untied. */
  warnings: string[];
}

/** It changes only by `setTrainable`, or if `fit` takes up a run that was saved with other decisions. */
export interface SessionInfo {
  backend: "cpu" | "webgpu";
  description: ModelDescription;
  parameters: ParameterInfo[];
  training: { inputs: string[]; outputs: string[] };
  inference: { inputs: string[]; outputs: string[] };
  fixedBatchSize?: number;
  hasFrozenPart: boolean;
}

/** What {@link TrainingSession.trainStep} and {@link TrainingSession.evalStep} give. */
export interface StepResult {
  /** The loss of the batch. */
  loss: number;
  /** The model's outputs, by name. */
  outputs: Record<string, Tensor>;
}

/** For one step alone. */
export interface StepOptions {
  /** Multiplies the learning rate. */
  rateScale?: number | undefined;
  proximal?: number | undefined;
}

/** What the core says of a whole step. */
export interface StepOutcome {
  loss: number;
  /** The rate that it used. */
  learningRate: number;
  /** Set if all its targets were ignored. */
  isEmpty?: true;
}

/** Sums over one batch, which add up across batches. */
export interface EvaluationSums {
  losses: { sum: number; count: number; weight: number; mean: boolean }[];
  hasAccuracy: boolean;
  correct: number;
  counted: number;
  /** What metrics are computed from. Names repeat, for further rows. */
  observations: [name: string, tensor: Tensor][];
}

/** Metrics as scikit-learn computes them, with `average="macro"`. One that the data leave undefined is absent. */
export interface Metrics {
  /** The share of counted labels that the model gets right, from 0 to 1. Classification losses always give it. */
  accuracy?: number;
  /** The mean over the classes that occur or are predicted, or over the labels of a multi-label target. */
  precision?: number;
  /** Averaged as `precision` is. */
  recall?: number;
  /** Averaged as `precision` is. */
  f1?: number;
  /** The area under the ROC curve of each class against the rest, averaged over those with both kinds of example. */
  auc?: number;
  /** Counts, with a row for each true class of the model and a column for each predicted one. */
  confusion?: number[][];
  /** The mean absolute error. */
  mae?: number;
  /** The coefficient of determination, averaged over the outputs. */
  r2?: number;
  /** e to the mean cross-entropy, without smoothing or class weights. */
  perplexity?: number;
  /** Of `dpo`: the mean by which the chosen answer's reward exceeds the rejected one's. */
  margin?: number;
}

/** One class of one example, as {@link TrainingSession.classify} gives it. */
export interface ClassScore {
  /** The class's name or, if it has none, its index. */
  label: string;
  /** Its probability. */
  score: number;
}

/** Which weights to use. */
export interface WeightsOptions {
  /** `"current"` takes the weights themselves, where `optimizer.ema` keeps their average. */
  weights?: "current";
}

/** The memory that training would need, in bytes. */
export interface MemoryEstimate {
  /** All that a training step needs. */
  totalBytes: number;
  /** The weights. */
  parameterBytes: number;
  /** Gradients and moments. */
  optimizerBytes: number;
  /** The values that a step computes on its way. */
  activationBytes: number;
}

/** One kernel of a training step, as {@link TrainingSession.profile} measured it. */
export interface KernelProfile {
  /** What ran, such as a matrix product. */
  kernel: string;
  /** The node of the model that it came from. */
  node: string;
  /** Whether it belongs to the backward pass. */
  backward: boolean;
  /** How long it ran. */
  milliseconds: number;
  /** Its floating-point operations, or 0 where they are not counted. */
  flops: number;
  /** Billions of those operations a second. */
  gflops: number;
}

/** What {@link TrainingSession.exportModelForInferencing} takes. */
export interface ExportOptions extends WeightsOptions {
  /** LoRA weights are merged into their layers (the default), kept as a branch, or made inputs that an adapter fills. */
  lora?: "merge" | "keep" | "inputs";
  /** Of a model that was given as `{ encoder, decoder }`, just this file. By default, the two joined. */
  half?: "encoder" | "decoder";
}

/** What {@link TrainingSession.exportModelFiles} takes. */
export interface ExportFilesOptions extends ExportOptions {
  /**
   * Stores the linear layers in 8 or in 4 bits, as ONNX Runtime's quantizers do. `"q8"` takes the embeddings too.
   * Convolutions, a new head and LoRA weights that are not merged stay as they are.
   */
  quantize?: "q8" | "q4";
  /** Past this size, tensors go into external files that are no larger, unless one tensor is. By default, 2,044 MiB. */
  maxFileBytes?: number;
}

/** The names of the classes in the data that a session was trained on. Its own come first. */
export interface DataClasses {
  /** Undefined if it had none. */
  classes: readonly string[] | undefined;
}

/** A `bigint` is stored as int64, a `number` as float32 and a `string` as UTF-8. */
export type PropertyValue = bigint | number | string;

export interface SaveContents {
  includeOptimizerState: boolean;
  includeFrozen: boolean;
  /** The position in `fit`, or "". */
  run: string;
}

/** What a session's model and options come to. The core compares two of them. Runs of ontrain 0.1.0 lack the last three. */
export interface Fingerprints {
  model: string;
  loss: string;
  optimizer: string;
  trainable: string;
  trainingGraph?: string | undefined;
  batchNorm?: string;
  dropout?: string;
}

/** What the core says about a checkpoint that it has read. */
export interface LoadedCheckpoint {
  /** A hash of the file. */
  digest: string;
  /** The property `ontrain.fit`. */
  run: string | undefined;
}
