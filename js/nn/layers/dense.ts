// The layers that are one matrix: multiplied, or looked up.
import { flag, integerFrom, withDefault } from "../../util/check.js";
import type { Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { type Activation, checkActivation } from "./activations.js";
import { type Initializer, initializer } from "./initializers.js";
import { type Call, defineLayer, type Layer, type LayerOptions, type Settings } from "./layer.js";

/** The settings of a layer that may add a bias. */
export interface BiasOptions extends LayerOptions {
  /** By default, true. */
  useBias?: boolean;
  /** By default, `"zeros"`. */
  biasInitializer?: Initializer;
}

/** The settings of {@link dense}. */
export interface DenseOptions extends BiasOptions {
  /** The size of the result's last axis. */
  units: number;
  /** By default, none. */
  activation?: Activation;
  /** By default, `"glorotNormal"`. */
  kernelInitializer?: Initializer;
}

/** The settings of {@link embedding}. */
export interface EmbeddingOptions extends LayerOptions {
  /** The size of the vocabulary. */
  inputDim: number;
  /** The size of each vector. */
  outputDim: number;
  /** By default, `"randomUniform"`. */
  embeddingsInitializer?: Initializer;
}

/** @internal */
export const BIAS = { useBias: withDefault(flag, true), biasInitializer: initializer("zeros") };

/** @internal */
export const KERNEL = { kernelInitializer: initializer("glorotNormal") };

/** @internal */
export function biasOf(call: Call, settings: Settings<typeof BIAS>, dims: number[], name = "bias"): Edge | undefined {
  return settings.useBias ? call.weight(name, dims, settings.biasInitializer) : undefined;
}

/** @internal */
export function plus(call: Call, x: Edge, bias: Edge | undefined): Edge {
  return bias ? ops.map(call.label, "Add", [x, bias]) : x;
}

/** activation(x × `kernel` + `bias`), along the last axis. */
export function dense(options: DenseOptions): Layer {
  const checks = { units: integerFrom(1), activation: checkActivation, ...KERNEL, ...BIAS };
  return defineLayer("dense", options, checks, (call, settings) => {
    const x = call.shaped(["...", "features"]);
    const kernel = call.weight("kernel", [call.size(x), settings.units], settings.kernelInitializer);
    return settings.activation(plus(call, ops.matmul(call.label, x, kernel), biasOf(call, settings, [settings.units])));
  });
}

/** The row of `embeddings` for each integer, on a new last axis. */
export function embedding(options: EmbeddingOptions): Layer {
  const checks = {
    inputDim: integerFrom(1),
    outputDim: integerFrom(1),
    embeddingsInitializer: initializer("randomUniform"),
  };
  return defineLayer("embedding", options, checks, (call, { inputDim, outputDim, embeddingsInitializer }) => {
    const table = call.weight("embeddings", [inputDim, outputDim], embeddingsInitializer);
    return ops.gather(call.label, table, call.input, 0);
  });
}
