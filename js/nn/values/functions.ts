// The operations that have no one value to be a method of.
import { arrayOf, integer, invalid } from "../../util/check.js";
import * as ops from "../graph/ops.js";
import { checkOperand, type Operand, Value } from "./value.js";

/** A number, array or tensor as a value, for the left of an operation: `nn.constant(1).sub(p)`. */
export function constant(value: Operand): Value {
  return new Value(checkOperand(value, "The argument of constant"));
}

/** Joins values along an axis, by default the last. */
export function concat(values: readonly Operand[], axis = -1): Value {
  const parts = arrayOf(checkOperand)(values, "concat's values");
  if (parts.length === 0) throw invalid("concat needs at least one value.");
  return new Value(ops.concat("concat", parts, integer(axis, "The axis of concat")));
}

/** `ifTrue` where `condition` holds, and `ifFalse` elsewhere. */
export function where(condition: Operand, ifTrue: Operand, ifFalse: Operand): Value {
  return new Value(checkOperand(ifTrue, "The operand of where")).where(condition, ifFalse);
}
