import { checkType, type DataType, type Tensor, type TypedArray } from "../../tensor.js";
import { arrayOf, type Check, finite, flag, integer, integerFrom, invalid, mismatch } from "../../util/check.js";
import { optional, options } from "../../util/check.js";
import { isFixed, show } from "../graph/dims.js";
import { apply, constant, type Edge } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { checkConstant, type NestedNumbers } from "./constants.js";

/** What a value can be combined with. All but a value are constants, and are copied. */
export type Operand = Value | number | NestedNumbers | TypedArray | Tensor;

/** The size of each axis, with null for one that varies. */
export type Shape = readonly (number | null)[];

/** An axis or several. A negative one counts from the end. */
export type Axes = number | readonly number[];

/** The settings of a reduction. */
export interface ReduceOptions {
  /** Keeps the reduced axes, with size 1. By default, false. */
  keepDims?: boolean;
}

const checkReduceOptions = options({ keepDims: optional(flag) });

/** @internal */
export const checkAxes: Check<number[]> = (value, name) =>
  Array.isArray(value) ? arrayOf(integer)(value, name) : [integer(value, name)];

/** @internal */
export function checkValue(value: unknown, name: string): Edge {
  if (value instanceof Value) return value.edge;
  throw mismatch(name, "a value, as nn.input and layers give", value);
}

/** @internal */
export function checkOperand(value: unknown, name: string, type: DataType = "float32"): Edge {
  return value instanceof Value ? value.edge : constant(checkConstant(value, name, type));
}

const unary = (label: string, op: string, x: Value, attributes?: Record<string, number | string>): Value =>
  new Value(ops.map(label, op, [x.edge], attributes));

const binary = (label: string, op: string, x: Value, other: unknown): Value =>
  new Value(ops.map(label, op, [x.edge, checkOperand(other, `The operand of ${label}`)]));

const test = (label: string, op: string, x: Value, other: unknown, type: DataType = "float32"): Value =>
  new Value(ops.test(label, op, [x.edge, checkOperand(other, `The operand of ${label}`, type)], type));

const checkAxis = (label: string, axis: unknown): number => integer(axis, `The axis of ${label}`);

function reduce(label: string, op: string, x: Value, axes: unknown, settings: unknown): Value {
  const { keepDims } = checkReduceOptions(settings, `${label}'s options`);
  return new Value(ops.reduce(label, op, x.edge, optional(checkAxes)(axes, `The axes of ${label}`), keepDims));
}

/**
 * A tensor of a model or a loss that is being defined. It holds no numbers: each method adds a step to the graph.
 * Arithmetic is in float32, whatever the operands' types, and broadcasts as in NumPy.
 */
export class Value {
  /** @internal */
  readonly edge: Edge;

  /** @internal */
  constructor(edge: Edge) {
    this.edge = edge;
  }

  /** The shape, with the batch's axis, if it is known. That of a loss's feeds and outputs is not. */
  get shape(): Shape | undefined {
    return this.edge.dims?.map((size) => (isFixed(size) ? size : null));
  }

  /**
   * Catches `a + b` and `a < b`, which would otherwise give a string or false.
   * @internal
   */
  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return `Value${this.edge.dims ? show(this.edge.dims) : ""}`;
    throw invalid(
      "A value holds no number, so JavaScript's operators and Math do not work on it. " +
        "Use its methods: a.add(b) for a + b, a.neg().add(1) for 1 - a, a.less(b) for a < b.",
    );
  }

  /** this + other. */
  add(other: Operand): Value {
    return binary("add", "Add", this, other);
  }

  /** this - other. */
  sub(other: Operand): Value {
    return binary("sub", "Sub", this, other);
  }

  /** this × other, for each element. */
  mul(other: Operand): Value {
    return binary("mul", "Mul", this, other);
  }

  /** this / other. */
  div(other: Operand): Value {
    return binary("div", "Div", this, other);
  }

  /** This to the power of `other`. */
  pow(other: Operand): Value {
    return binary("pow", "Pow", this, other);
  }

  /** The larger of this and `other`, for each element. */
  maximum(other: Operand): Value {
    return binary("maximum", "Max", this, other);
  }

  /** The smaller of this and `other`, for each element. */
  minimum(other: Operand): Value {
    return binary("minimum", "Min", this, other);
  }

  /** The negative. */
  neg(): Value {
    return unary("neg", "Neg", this);
  }

  /** The absolute value. */
  abs(): Value {
    return unary("abs", "Abs", this);
  }

  /** The exponential. */
  exp(): Value {
    return unary("exp", "Exp", this);
  }

  /** The natural logarithm. */
  log(): Value {
    return unary("log", "Log", this);
  }

  /** The square root. */
  sqrt(): Value {
    return unary("sqrt", "Sqrt", this);
  }

  /** The square. */
  square(): Value {
    const x = ops.float(this.edge);
    return new Value(ops.map("square", "Mul", [x, x]));
  }

  /** Limits each element. Either bound may be left out. */
  clamp(min?: number, max?: number): Value {
    const bound = (value: unknown, name: string, none: number): number | undefined =>
      value === none ? undefined : optional(finite)(value, `The ${name} of clamp`);
    const [low, high] = [bound(min, "min", -Infinity), bound(max, "max", Infinity)];
    if ((low ?? -Infinity) > (high ?? Infinity)) throw invalid(`The min of clamp, ${low}, is above its max, ${high}.`);
    return new Value(ops.clamp("clamp", this.edge, low, high));
  }

  /** Whether this = other. In arithmetic, the result counts as 1 or 0. */
  equal(other: Operand): Value {
    return test("equal", "Equal", this, other);
  }

  /** Whether this < other. In arithmetic, the result counts as 1 or 0. */
  less(other: Operand): Value {
    return test("less", "Less", this, other);
  }

  /** Whether this ≤ other. In arithmetic, the result counts as 1 or 0. */
  lessEqual(other: Operand): Value {
    return test("lessEqual", "LessOrEqual", this, other);
  }

  /** Whether this > other. In arithmetic, the result counts as 1 or 0. */
  greater(other: Operand): Value {
    return test("greater", "Greater", this, other);
  }

  /** Whether this ≥ other. In arithmetic, the result counts as 1 or 0. */
  greaterEqual(other: Operand): Value {
    return test("greaterEqual", "GreaterOrEqual", this, other);
  }

  /** Whether this ≠ other. In arithmetic, the result counts as 1 or 0. */
  notEqual(other: Operand): Value {
    return new Value(ops.test("notEqual", "Not", [test("notEqual", "Equal", this, other).edge], "bool"));
  }

  /** Whether both are true, or not 0. */
  logicalAnd(other: Operand): Value {
    return test("logicalAnd", "And", this, other, "bool");
  }

  /** Whether either is true, or not 0. */
  logicalOr(other: Operand): Value {
    return test("logicalOr", "Or", this, other, "bool");
  }

  /** Whether just one is true, or not 0. */
  logicalXor(other: Operand): Value {
    return test("logicalXor", "Xor", this, other, "bool");
  }

  /** Whether this is false, or 0. */
  logicalNot(): Value {
    return new Value(ops.test("logicalNot", "Not", [this.edge], "bool"));
  }

  /** This where `condition` holds and `other` elsewhere, as in PyTorch and TensorFlow.js. */
  where(condition: Operand, other: Operand): Value {
    const chosen = checkOperand(condition, "The condition of where", "bool");
    return new Value(ops.where("where", chosen, this.edge, checkOperand(other, "The operand of where")));
  }

  /** The sum along these axes, or along all. */
  sum(axes?: Axes, options?: ReduceOptions): Value {
    return reduce("sum", "ReduceSum", this, axes, options);
  }

  /** The mean along these axes, or along all. */
  mean(axes?: Axes, options?: ReduceOptions): Value {
    return reduce("mean", "ReduceMean", this, axes, options);
  }

  /** The largest element along these axes, or along all. */
  max(axes?: Axes, options?: ReduceOptions): Value {
    return reduce("max", "ReduceMax", this, axes, options);
  }

  /** The least element along these axes, or along all. */
  min(axes?: Axes, options?: ReduceOptions): Value {
    return reduce("min", "ReduceMin", this, axes, options);
  }

  /** The logarithm of the sum of exponentials along these axes, or along all. */
  logSumExp(axes?: Axes, options?: ReduceOptions): Value {
    return reduce("logSumExp", "ReduceLogSumExp", this, axes, options);
  }

  /** The matrix product over the last two axes. */
  matmul(other: Operand): Value {
    return new Value(ops.matmul("matmul", this.edge, checkOperand(other, "The operand of matmul")));
  }

  /** Probabilities along an axis, by default the last. */
  softmax(axis = -1): Value {
    return new Value(ops.softmax("softmax", "Softmax", this.edge, checkAxis("softmax", axis)));
  }

  /** The logarithm of `softmax`, without its rounding. */
  logSoftmax(axis = -1): Value {
    return new Value(ops.softmax("logSoftmax", "LogSoftmax", this.edge, checkAxis("logSoftmax", axis)));
  }

  /** 1 / (1 + exp(-x)). */
  sigmoid(): Value {
    return unary("sigmoid", "Sigmoid", this);
  }

  /** log(1 + exp(x)). */
  softplus(): Value {
    return unary("softplus", "Softplus", this);
  }

  /** x / (1 + |x|). */
  softsign(): Value {
    return unary("softsign", "Softsign", this);
  }

  /** The hyperbolic tangent. */
  tanh(): Value {
    return unary("tanh", "Tanh", this);
  }

  /** max(x, 0). */
  relu(): Value {
    return unary("relu", "Relu", this);
  }

  /** The scaled exponential linear unit. */
  selu(): Value {
    return unary("selu", "Selu", this);
  }

  /** The exact Gaussian error linear unit. */
  gelu(): Value {
    return unary("gelu", "Gelu", this);
  }

  /** x × tanh(softplus(x)). */
  mish(): Value {
    return unary("mish", "Mish", this);
  }

  /** x × relu6(x + 3) / 6. */
  hardSwish(): Value {
    return unary("hardSwish", "HardSwish", this);
  }

  /** The logarithm of {@link sigmoid}, finite far from zero. */
  logSigmoid(): Value {
    const softplus = ops.map("logSigmoid", "Softplus", [ops.map("logSigmoid", "Neg", [this.edge])]);
    return new Value(ops.map("logSigmoid", "Neg", [softplus]));
  }

  /** 0.2 x + 0.5, limited to 0 to 1, as in TensorFlow.js. */
  hardSigmoid(): Value {
    return unary("hardSigmoid", "HardSigmoid", this);
  }

  /** x, limited to 0 to 6. */
  relu6(): Value {
    return new Value(ops.clamp("relu6", this.edge, 0, 6));
  }

  /** x above 0, and `alpha` × x below. By default `alpha` is 0.2. */
  leakyRelu(alpha = 0.2): Value {
    return unary("leakyRelu", "LeakyRelu", this, { alpha: finite(alpha, "The alpha of leakyRelu") });
  }

  /** x above 0, and `alpha` × (exp(x) - 1) below. By default `alpha` is 1. */
  elu(alpha = 1): Value {
    return unary("elu", "Elu", this, { alpha: finite(alpha, "The alpha of elu") });
  }

  /** x × sigmoid(x), also called swish. */
  silu(): Value {
    return new Value(ops.silu("silu", this.edge));
  }

  /** The size of an axis, as a scalar value. Unlike `shape`, it is there in a loss and for an axis that varies. */
  size(axis: number): Value {
    return new Value(
      ops.gather("size", ops.shapeOf("size", this.edge), ops.scalar(checkAxis("size", axis), "int64"), 0),
    );
  }

  /** The same elements in another shape. A size of 0 keeps that axis's size, and -1 takes what is left. */
  reshape(shape: readonly number[]): Value {
    return new Value(ops.reshape("reshape", this.edge, arrayOf(integerFrom(-1))(shape, "The shape of reshape")));
  }

  /** Puts the axes in this order, or by default reverses them. */
  transpose(order?: readonly number[]): Value {
    return new Value(
      ops.transpose("transpose", this.edge, optional(arrayOf(integer))(order, "The order of transpose")),
    );
  }

  /** Adds an axis of size 1. */
  unsqueeze(axis: number): Value {
    return new Value(ops.unsqueeze("unsqueeze", this.edge, checkAxis("unsqueeze", axis)));
  }

  /** Removes an axis of size 1. */
  squeeze(axis: number): Value {
    return new Value(ops.squeeze("squeeze", this.edge, checkAxis("squeeze", axis)));
  }

  /** From `start` up to `end` along an axis, counted as by an array's `slice`. As in `x.slice(1, 0, -1)`. */
  slice(axis: number, start: number, end?: number): Value {
    const [from, to] = [integer(start, "The start of slice"), optional(integer)(end, "The end of slice")];
    return new Value(ops.slice("slice", this.edge, checkAxis("slice", axis), from, to));
  }

  /** Whole slices along an axis, by default the first, as by ONNX's Gather. The indices' axes take its place. */
  gather(indices: Operand, axis = 0): Value {
    const chosen = checkOperand(indices, "The indices of gather", "int64");
    return new Value(ops.gather("gather", this.edge, chosen, checkAxis("gather", axis)));
  }

  /** One element for each index along an axis, by default the last, as by `torch.gather`. The ranks must be equal. */
  takeAlong(indices: Operand, axis = -1): Value {
    const chosen = checkOperand(indices, "The indices of takeAlong", "int64");
    return new Value(ops.takeAlong("takeAlong", this.edge, chosen, checkAxis("takeAlong", axis)));
  }

  /** Adds a last axis of size `depth`, with 1 at each index. An index out of range, such as -100, gives zeros. */
  oneHot(depth: number): Value {
    return new Value(ops.oneHot("oneHot", this.edge, integerFrom(1)(depth, "The depth of oneHot")));
  }

  /** The elements in another type. */
  cast(type: DataType): Value {
    return new Value(ops.cast(this.edge, checkType(type, "The type of cast")));
  }

  /** The same elements, through which no gradient passes. Only for a loss. */
  detach(): Value {
    return new Value(apply("detach", "ontrain.Detach", [this.edge], this.edge));
  }
}
