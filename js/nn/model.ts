import { OntrainError } from "../errors.js";
import { checkType, type DataType } from "../tensor.js";
import { arrayOf, callback, type Check, integer, invalid, options, recordOf, withDefault } from "../util/check.js";
import type { Edge } from "./graph/graph.js";
import { randomOf } from "./layers/initializers.js";
import { checkName, definitionOf } from "./layers/layer.js";
import { checkShape } from "./values/op.js";
import { checkValue, type Shape, Value } from "./values/value.js";
import { type WeightSource, writeModel } from "./write.js";

/** The settings of {@link input}. */
export interface InputOptions {
  /** The type that it is fed in. By default, `"float32"`. For tokens, `"int64"` takes any integers. */
  type?: DataType;
}

/** The settings of {@link model}. */
export interface ModelOptions {
  /** With the definition, it decides the starting weights. By default, 0. */
  seed?: number | bigint;
}

/** The settings of {@link sequential}. */
export interface SequentialOptions extends ModelOptions {
  /** The input's type. By default `"int64"` before an embedding, and otherwise `"float32"`. */
  type?: DataType;
}

const checkSeed: Check<WeightSource> = (value = 0, name) => {
  const seed = typeof value === "bigint" ? value : integer(value, name);
  return (weight, { draw }) => draw(randomOf(`${seed} ${weight}`));
};

let inputsMade = 0;

/**
 * An input of a model. The batch's axis is added in front.
 * @param shape - An example's shape, with null for an axis that varies.
 */
export function input(name: string, shape: Shape, settings?: InputOptions): Value {
  const { type } = options({ type: withDefault(checkType, "float32") })(settings, "input's options");
  return new Value({
    kind: "input",
    name: checkName(name, "The name of an input"),
    order: inputsMade++,
    type,
    dims: ["batch", ...checkShape(shape, "The input's shape")],
  });
}

/**
 * The bytes of a plain `.onnx` with these outputs, and the inputs that they need.
 * @example
 * const x = nn.input("x", [8]);
 * const model = nn.model({ y: nn.dense({ units: 8 })(x).relu().add(x) });
 */
export function model(outputs: Readonly<Record<string, Value>>, settings?: ModelOptions): Uint8Array<ArrayBuffer> {
  const { seed } = options({ seed: checkSeed })(settings, "model's options");
  if (outputs instanceof Value) throw invalid("model takes its outputs by name, as in nn.model({ output: value }).");
  const results = recordOf(checkValue)(outputs, "model's outputs");
  for (const name of Object.keys(results)) checkName(name, "The name of an output");
  return writeModel(results, seed);
}

/**
 * The bytes of a plain `.onnx` that applies layers in turn, with the input "input" and the output "output".
 * @param shape - An example's shape, with null for an axis that varies.
 * @param layers - Layers, or any functions from a value to a value.
 * @example
 * const model = nn.sequential([4], [nn.dense({ units: 16, activation: "relu" }), nn.dense({ units: 3 })]);
 */
export function sequential(
  shape: Shape,
  layers: readonly ((x: Value) => Value)[],
  settings?: SequentialOptions,
): Uint8Array<ArrayBuffer> {
  const checkedShape = checkShape(shape, "sequential's shape");
  const steps = arrayOf(callback<[Value]>())(layers, "sequential's layers");
  const natural = definitionOf(steps[0])?.owner.kind === "embedding" ? "int64" : "float32";
  const checks = { seed: checkSeed, type: withDefault(checkType, natural) };
  const { seed, type } = options(checks)(settings, "sequential's options");
  const output = steps.reduce(
    (x: Edge, layer, at) => {
      try {
        return checkValue(layer(new Value(x)), "Its result");
      } catch (cause) {
        if (!(cause instanceof OntrainError)) throw cause;
        throw new OntrainError(cause.code, `In layers[${at}]: ${cause.message}`, { cause });
      }
    },
    input("input", checkedShape, { type }).edge,
  );
  return writeModel({ output }, seed);
}
