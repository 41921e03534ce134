import { checkTensor, copyTensor, type DataType, type Tensor, tensor, tensorFrom } from "../../tensor.js";
import { classOf, isRecord, mismatch } from "../../util/check.js";

/** Numbers in arrays of equal lengths, nested to any depth. */
export type NestedNumbers = readonly (number | NestedNumbers)[];

/** A copy of a caller's number, array or tensor. Plain numbers get this `type`. */
export function checkConstant(value: unknown, name: string, type: DataType): Tensor {
  if (isRecord(value) && Object.hasOwn(value, "dims")) return copyTensor(checkTensor(value, name));
  if (ArrayBuffer.isView(value) && classOf(value) !== "DataView") return copyTensor(tensor(value as Tensor["data"]));
  const list = Array.isArray(value) ? value : [value];
  const numbers: unknown[] = list.flat(Infinity);
  const wrong = numbers.findIndex(
    (each) => !["number", "bigint", "boolean"].includes(typeof each) || Number.isNaN(each),
  );
  if (wrong >= 0) throw mismatch(name, "a value, a number, an array of numbers or a tensor", numbers[wrong]);
  return tensorFrom(list, name, list === value ? undefined : [], typeof numbers[0] === "bigint" ? "int64" : type);
}
