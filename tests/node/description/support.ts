import type { SessionOptions, TrainingSession } from "ontrain";

import { open } from "../api/support.js";
import { buildModel, type GraphSpec, node, type NodeSpec, randomFloats, type Tensors } from "../support/index.js";

export const FLOAT = { type: "float32" } as const;

/** A model from `x` to `y`, unless `graph` says otherwise. */
export function modelOf(nodes: NodeSpec[], initializers: Tensors, graph: Partial<GraphSpec> = {}): Uint8Array {
  return buildModel({ inputs: { x: ["n", 4] }, outputs: { y: FLOAT }, initializers, nodes, ...graph });
}

/** A session that keeps its warnings to its description. */
export function quietly(model: Uint8Array | string, options: Partial<SessionOptions> = {}): Promise<TrainingSession> {
  return open({ model, loss: "mse", onWarning: () => undefined, ...options });
}

export const dense = (name: string, input: string, output: string): NodeSpec =>
  node("Gemm", [input, `${name}.weight`, `${name}.bias`], output);

export function denseWeights(name: string, inputs: number, outputs: number, scale = 1): Tensors {
  return {
    [`${name}.weight`]: randomFloats([inputs, outputs], inputs + outputs, scale),
    [`${name}.bias`]: randomFloats([outputs], outputs),
  };
}
