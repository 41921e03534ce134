import { checkTensor, checkType, copyTensor, type DataType } from "../../tensor.js";
import { arrayOf, type Check, finite, integerFrom, isRecord, mismatch, nonEmpty } from "../../util/check.js";
import { optional, options, recordOf, text } from "../../util/check.js";
import { broadcast } from "../graph/dims.js";
import { addOutput, type Attribute, type Known, makeNode, type Node } from "../graph/graph.js";
import { ints } from "../graph/ops.js";
import { checkAxes, checkOperand, type Operand, type Shape, Value } from "./value.js";

/** What {@link op} cannot know of an operator's result. A layer needs the shape of its input; a loss needs neither. */
export interface OpOptions {
  /** The result's type. */
  type?: DataType;
  /** The result's shape, with the batch's axis. */
  shape?: Shape;
}

/** The settings of an {@link op} with several results. */
export interface SeveralOutputs extends OpOptions {
  /** How many results to give. A `type` or `shape` holds for all of them. */
  outputs: number;
}

/** Operators whose result has the type of their operands, and their broadcast shape. */
const ELEMENTWISE =
  /^(A?(Cos|Sin|Tan)h?|Abs|Add|Ceil|Clip|Div|[CS]?Elu|Erf|Exp|Floor|Gelu|Hard(Sigmoid|Swish|max)|Identity|(Leaky|P|Thresholded)?Relu|Log|(Log)?Softmax|LpNormalization|Max|Mean|Min|Mish|Mod|Mul|Neg|Pow|Reciprocal|Round|Shrink|Sigmoid|Sign|Softplus|Softsign|Sqrt|Sub|Sum|Swish)$/i;

/** Operators that took their axes as an attribute in earlier opsets, and now take them as an input. */
const TAKES_AXES = /^(Reduce\w+|Squeeze|Unsqueeze)$/;

/** Whether plain numbers at this input are sizes, axes or indices. */
function takesIntegers(op: string, input: number): boolean {
  if (op === "ConstantOfShape") return true;
  if (op === "Slice") return input > 0;
  if (input === 3) return op === "Pad" || op === "Resize";
  const second = /^(CumSum|Expand|Gather\w*|OneHot|Pad|Reshape|Scatter\w*|Split|Tile|TopK|Trilu)$/;
  return input === 1 && (second.test(op) || TAKES_AXES.test(op));
}

const checkAttribute: Check<Attribute> = (value, name) => {
  if (typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number") return finite(value, name);
  if (Array.isArray(value))
    return typeof value[0] === "string" ? arrayOf(text)(value, name) : arrayOf(finite)(value, name);
  if (isRecord(value) && "dims" in value) return copyTensor(checkTensor(value, name));
  throw mismatch(name, "a number, a string, an array of either, or a tensor", value);
};

/** @internal */
export const checkShape = arrayOf((size, name) => (size === null ? null : integerFrom(1)(size, name)));

const checkOptions = options({
  type: optional(checkType),
  shape: optional(checkShape),
  outputs: optional(integerFrom(1)),
});

function infer({ op, label, inputs }: Node): Known {
  if (!ELEMENTWISE.test(op)) return {};
  const shapes = inputs.filter((edge) => edge !== undefined).map(({ dims }) => dims);
  return { type: inputs[0]?.type, dims: broadcast(label, shapes) };
}

/**
 * Any supported ONNX operator, as of opset 21. Values go in as they are, without a cast.
 *
 * @param type - Such as "Erf" or, with a domain, "com.microsoft.QuickGelu".
 * @param inputs - With null for an optional one that is left out.
 * @example
 * const running = nn.op("CumSum", [x, 1], { reverse: 1 });
 */
export function op(
  type: string,
  inputs: readonly (Operand | null)[],
  attributes?: Readonly<Record<string, Attribute>>,
  options?: OpOptions,
): Value;
/** An operator with several outputs: `const [values, indices] = nn.op("TopK", [x, [3]], {}, { outputs: 2 })`. */
export function op(
  type: string,
  inputs: readonly (Operand | null)[],
  attributes: Readonly<Record<string, Attribute>>,
  options: SeveralOutputs,
): Value[];
export function op(type: unknown, inputs: unknown, attributes: unknown = {}, settings?: unknown): Value | Value[] {
  const name = nonEmpty(type, "The type of op");
  const edges = arrayOf((input) => input)(inputs, `${name}'s inputs`).map((input, at) => {
    if (input === null) return undefined;
    return checkOperand(input, `${name}'s inputs[${at}]`, takesIntegers(name, at) ? "int64" : "float32");
  });
  const checked = recordOf(optional(checkAttribute))(attributes, `${name}'s attributes`);
  if (TAKES_AXES.test(name) && checked.axes !== undefined && edges.length === 1) {
    edges.push(ints(checkAxes(checked.axes, `${name}'s axes`)));
    checked.axes = undefined;
  }
  const declared = checkOptions(settings, `${name}'s options`);
  const node = makeNode(name, name, edges, checked);
  const inferred = infer(node);
  const known = { type: declared.type ?? inferred.type, dims: declared.shape ?? inferred.dims };
  const next = (): Value => new Value(addOutput(node, known));
  return declared.outputs === undefined ? next() : Array.from({ length: declared.outputs }, next);
}
