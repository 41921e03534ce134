// The losses' types and shapes. Their defaults and ranges are in cpp/training/losses/losses.cpp.
import type { Tensor } from "../tensor.js";
import {
  arrayOf,
  attached,
  byType,
  classOf,
  fields,
  finite,
  integer,
  integerFrom,
  invalid,
  mismatch,
} from "../util/check.js";
import { nonEmpty, oneOf, optional, text, withDefault } from "../util/check.js";

/** The built-in losses. Each computes what PyTorch's does; `causalLm` is cross-entropy on labels shifted by one. */
export type LossType = "crossEntropy" | "causalLm" | "mse" | "l1" | "huber" | "bceWithLogits";

/** A built-in loss with its settings. */
export interface LossOptions {
  /** Which loss. */
  type: LossType;
  /** The model output to score. By default, the first that is float. */
  output?: string;
  /** What the output holds, for the cross-entropies. By default, what the nodes before it show. */
  takes?: "logits" | "probabilities";
  /** The name that the targets are fed under. By default, `"labels"`. */
  target?: string;
  /** This loss's factor in the total. By default, 1. */
  weight?: number;
  /** By default, `"mean"`. */
  reduction?: "mean" | "sum";
  /** The axis of the classes. By default the last, but axis 1 beyond rank 3, unless the model's last layer has channels last. */
  axis?: number;
  /** A label that does not count. By default, -100. */
  ignoreIndex?: number;
  /** From 0, the default, to 1. */
  labelSmoothing?: number;
  /** A weight for each class. */
  classWeights?: readonly number[];
  /** Where `huber` turns from square to linear. By default, 1. */
  delta?: number;
  /** The name of a feed with a weight for each example. A mean then divides by the sum of the weights. */
  sampleWeight?: string;
  /** For `bceWithLogits`: multiplies the loss of positive targets. One number, or one for each class. */
  posWeight?: number | readonly number[];
}

/** What the losses for a task share. */
type Shared = Pick<LossOptions, "output" | "weight" | "reduction">;
/** What the losses that score single examples take. */
type OfExamples = Shared & Pick<LossOptions, "sampleWeight">;

/** For search, on `{ anchor, positive, negative? }`: sentence-transformers' MultipleNegativesRankingLoss. */
export interface InBatchNegativesLoss extends Shared {
  /** Each anchor must pick its own positive among all the batch's positives and negatives. */
  type: "inBatchNegatives";
  /** Multiplies the cosine similarities. By default, 20. */
  scale?: number;
}

/** On `{ anchor, positive, negative }`: sentence-transformers' TripletLoss. */
export interface TripletLoss extends OfExamples {
  /** Each anchor must be nearer to its positive than to its negative. */
  type: "triplet";
  /** By how much, as a Euclidean distance. By default, 5. */
  margin?: number;
}

/** On `{ left, right, labels }`: sentence-transformers' CosineSimilarityLoss. */
export interface CosineLoss extends OfExamples, Pick<LossOptions, "target"> {
  /** The squared error of each pair's cosine similarity. */
  type: "cosine";
}

/** On `{ chosen, rejected }`, each with `labels`: TRL's sigmoid loss. */
export interface DpoLoss extends OfExamples, Pick<LossOptions, "target" | "takes" | "ignoreIndex"> {
  /** Direct preference optimisation. It needs `lora`, since its reference is the model without that. */
  type: "dpo";
  /** The higher, the nearer the model stays to the reference. By default, 0.1. */
  beta?: number;
}

/** Learns from another model's logits, which are fed as `teacher`. */
export interface DistillationLoss extends OfExamples, Pick<LossOptions, "target" | "takes" | "axis"> {
  /** The temperature squared, times KL(teacher ‖ student). */
  type: "distillation";
  /** Divides both models' logits. By default, 2. */
  temperature?: number;
}

/** For an encoder-decoder, on the encoder's inputs and `labels`: Hugging Face's loss. */
export interface Seq2SeqLoss
  extends OfExamples, Pick<LossOptions, "target" | "takes" | "ignoreIndex" | "labelSmoothing" | "classWeights"> {
  /** Cross-entropy on the labels, which the decoder is fed one position later. */
  type: "seq2seq";
  /** The decoder's first token: `decoder_start_token_id` in `config.json`. Needed unless `decoder_input_ids` is fed. */
  decoderStartToken?: number;
  /** What the decoder is fed for an ignored label. By default, the start token. */
  padToken?: number;
}

/** For question answering, on `start_positions` and `end_positions`: Hugging Face's loss. */
export interface SpanLoss extends Omit<OfExamples, "output"> {
  /** The mean of the cross-entropies of `start_logits` and `end_logits`. */
  type: "span";
}

/** A built-in loss for more than one output and its target. */
export type TaskLoss =
  InBatchNegativesLoss | TripletLoss | CosineLoss | DpoLoss | DistillationLoss | Seq2SeqLoss | SpanLoss;

/** A loss of your own, as `loss` of `ontrain/nn` makes it. */
export interface LossExpression {
  /** Marks such a loss. */
  type: "expression";
  /** An ONNX graph that computes it. */
  graph: Uint8Array;
  /** This loss's factor in the total. By default, 1. */
  weight?: number;
}

/** A loss that the model computes itself. */
export interface OutputLoss {
  /** Marks a loss that the model computes. */
  type: "output";
  /** The model output that holds the loss. */
  output: string;
  /** This loss's factor in the total. By default, 1. */
  weight?: number;
}

/** What training minimises. */
export type Loss = LossType | LossOptions | OutputLoss | TaskLoss["type"] | TaskLoss | LossExpression;

function checkPosWeight(value: unknown, name: string): number[] {
  if (Array.isArray(value) && value.length > 0) return arrayOf(finite)(value, name);
  if (typeof value === "number") return [finite(value, name)];
  throw mismatch(name, "a number, or an array with one for each class", value);
}

function checkGraph(value: unknown, name: string): Tensor {
  if (classOf(value) !== "Uint8Array") throw mismatch(name, "the bytes that nn.loss gives", value);
  const data = new Uint8Array(attached(value as Uint8Array, name));
  return { type: "uint8", data, dims: [data.length] };
}

const weighted = { type: text, weight: optional(finite) };
const reduced = { ...weighted, reduction: optional(oneOf<NonNullable<LossOptions["reduction"]>>("mean", "sum")) };
const ofExamples = { ...reduced, sampleWeight: optional(nonEmpty) };
const output = optional(nonEmpty);
const withTarget = { ...ofExamples, output, target: optional(nonEmpty) };
const ofLogits = { ...withTarget, takes: optional(oneOf("logits", "probabilities")) };
const axis = optional(integer);
const classWeights = optional(arrayOf(finite));
const ignoreIndex = optional(integer);
const ofLabels = { ...ofLogits, classWeights, ignoreIndex, labelSmoothing: optional(finite) };
const token = optional(integerFrom(0));

const checkByType = byType({
  crossEntropy: fields({ ...ofLabels, axis }),
  causalLm: fields({ ...ofLabels, axis }),
  mse: fields(withTarget),
  l1: fields(withTarget),
  huber: fields({ ...withTarget, delta: optional(finite) }),
  bceWithLogits: fields({ ...ofLogits, axis, classWeights, posWeight: optional(checkPosWeight) }),
  output: fields({ ...weighted, output: nonEmpty }),
  seq2seq: fields({ ...ofLabels, decoderStartToken: token, padToken: token }),
  span: fields(ofExamples),
  distillation: fields({ ...ofLogits, target: withDefault(nonEmpty, "teacher"), axis, temperature: optional(finite) }),
  inBatchNegatives: fields({ ...reduced, output, scale: optional(finite) }),
  triplet: fields({ ...ofExamples, output, margin: optional(finite) }),
  cosine: fields(withTarget),
  dpo: fields({ ...ofLogits, ignoreIndex, beta: optional(finite) }),
  expression: fields({ ...weighted, graph: checkGraph }),
});

/** @internal */
export function checkLoss(value: unknown, name: string): ReturnType<typeof checkByType> {
  if (typeof value !== "function") return checkByType(value, name);
  throw invalid(`${name} is a function. Make a loss of it with nn.loss((feeds, model) => …), from "ontrain/nn".`);
}
