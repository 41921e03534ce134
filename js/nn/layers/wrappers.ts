// The layers that apply another.
import { type Check, mismatch, oneOf, withDefault } from "../../util/check.js";
import { apply, type Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { defineLayer, type Definition, definitionOf, type Layer, type LayerOptions } from "./layer.js";

/** The settings of {@link timeDistributed}. */
export interface WrapperOptions extends LayerOptions {
  /** The layer to apply. The wrapper has weights of its own for it. */
  layer: Layer;
}

/** The settings of {@link bidirectional}. */
export interface BidirectionalOptions extends WrapperOptions {
  /** How the two results become one. By default, `"concat"`. */
  mergeMode?: "concat" | "sum" | "mul" | "ave";
}

function wrapped(expected: string, kinds: RegExp): Check<Definition> {
  return (value, name) => {
    const definition = definitionOf(value);
    if (definition && kinds.test(definition.owner.kind)) return definition;
    throw mismatch(name, expected, definition?.owner.kind ?? value);
  };
}

/** Runs a recurrent layer forwards and backwards, with weights for each direction. */
export function bidirectional(options: BidirectionalOptions): Layer {
  const checks = {
    layer: wrapped("a layer of lstm, gru or simpleRNN", /^(lstm|gru|simpleRNN)$/),
    mergeMode: withDefault(oneOf("concat", "sum", "mul", "ave"), "concat"),
  };
  return defineLayer("bidirectional", options, checks, (call, { layer, mergeMode }) => {
    const { label } = call;
    const x = call.shaped(["steps", "features"]);
    const name = layer.owner.name ?? layer.owner.kind;
    const forward = call.wrap(layer, x, `forward_${name}/`);
    const backward = call.wrap(layer, ops.reverse(label, x, 1), `backward_${name}/`);
    const both = [forward, backward.dims?.length === 3 ? ops.reverse(label, backward, 1) : backward];
    if (mergeMode === "concat") return ops.concat(label, both, -1);
    const merged = ops.map(label, mergeMode === "mul" ? "Mul" : "Add", both);
    return mergeMode === "ave" ? ops.map(label, "Mul", [merged, ops.scalar(0.5)]) : merged;
  });
}

/** Applies a layer to each step of [batch, steps, ...], as if the steps were more examples. */
export function timeDistributed(options: WrapperOptions): Layer {
  return defineLayer("timeDistributed", options, { layer: wrapped("a layer", /^/) }, (call, { layer }) => {
    const { label } = call;
    const sizesFrom = (first: number, edge: Edge): number[] => {
      const shaped = call.shaped(undefined, edge);
      return shaped.dims.slice(first).map((_, axis) => call.size(shaped, first + axis));
    };
    const x = call.shaped(["steps", "..."]);
    const y = call.wrap(layer, ops.reshape(label, x, [-1, ...sizesFrom(2, x)]));
    const sizes = sizesFrom(1, y);
    const shape = ops.concat(label, [ops.shapeOf(label, x, 0, 2), ops.ints(sizes)], 0);
    return apply(label, "Reshape", [y, shape], { type: y.type, dims: [...x.dims.slice(0, 2), ...sizes] });
  });
}
