import {
  arrayOf,
  attached,
  type Check,
  classOf,
  integerFrom,
  invalid,
  isRecord,
  mapValues,
  mismatch,
  oneOf,
  recordOf,
} from "./util/check.js";
import { uninitializedBytes } from "./util/spare-buffers.js";

/** The element types of tensors. `bool` is stored as one byte, 0 or 1. */
export type DataType = "float32" | "int64" | "int32" | "int8" | "uint8" | "bool";

/** Any typed array of numbers. */
export type TypedArray =
  | Float32Array
  | Float64Array
  | BigInt64Array
  | BigUint64Array
  | Int32Array
  | Uint32Array
  | Int16Array
  | Uint16Array
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray;

/** A plain object that needs no disposing. A tensor of onnxruntime-web fits. */
export interface Tensor {
  /** The type of the elements. */
  type: DataType;
  /** The elements, in row-major order. */
  data: TypedArray;
  /** The size of each axis. */
  dims: readonly number[];
}

/** Tensors by the name of the input or target that they feed. Any integer type is accepted for an integer input. */
export type Feeds = Record<string, Tensor>;

/**
 * Feeds with parts, for a loss that applies the model to each: `{ anchor: { input_ids }, positive: { input_ids } }`.
 * A part's tensor may also be given by itself, as `"anchor.input_ids"`.
 */
export type NestedFeeds = Record<string, Tensor | Feeds>;

/** The array that holds each type. */
export const ARRAY_OF = {
  float32: Float32Array,
  int64: BigInt64Array,
  int32: Int32Array,
  int8: Int8Array,
  uint8: Uint8Array,
  bool: Uint8Array,
} as const;

/** For each class of array: the name of its own type, and the type that the core takes it as. */
const ARRAY_TYPES: Partial<Record<string, { own: string; held: DataType }>> = {
  Float32Array: { own: "float32", held: "float32" },
  Float64Array: { own: "float64", held: "float32" },
  BigInt64Array: { own: "int64", held: "int64" },
  BigUint64Array: { own: "uint64", held: "int64" },
  Int32Array: { own: "int32", held: "int32" },
  Uint32Array: { own: "uint32", held: "int64" },
  Int16Array: { own: "int16", held: "int32" },
  Uint16Array: { own: "uint16", held: "int32" },
  Int8Array: { own: "int8", held: "int8" },
  Uint8Array: { own: "uint8", held: "uint8" },
  Uint8ClampedArray: { own: "uint8", held: "uint8" },
};

export const checkType = oneOf(...(Object.keys(ARRAY_OF) as DataType[]));
export const checkDims = arrayOf(integerFrom(0));

/** Numbers in arrays of any depth, such as the rows of a table. */
export type NestedArray = TypedArray | readonly (number | bigint | boolean)[] | readonly NestedArray[];

/**
 * Makes a tensor. An array that already has the right type is shared, not copied.
 *
 * @param dims - By default `[data.length]`, or the shape of nested arrays.
 * @param type - By default the typed array's type, and `float32` for a plain array or a `Float64Array`.
 * @example
 * const labels = tensor([3, 1, 4], [3], "int64");
 * const points = tensor([[0, 1], [2, 3]]); // dims [2, 2]
 */
export function tensor(data: NestedArray, dims?: readonly number[], type?: DataType): Tensor {
  return tensorFrom(data, "data", dims, type);
}

const MAX_RANK = 32;

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && classOf(value) in ARRAY_TYPES);
}

/** As `tensor`, with errors that call the data `name`. */
export function tensorFrom(data: unknown, name: string, dims?: readonly number[], type?: DataType): Tensor {
  if (!isList(data)) throw mismatch(name, "a typed array or an array of numbers", data);
  const found = [data.length];
  let inner = data;
  // The limit ends the descent into an array that holds itself.
  while (isList(inner[0]) && found.length < MAX_RANK) found.push((inner = inner[0]).length);
  const chosen = checkType(type ?? ARRAY_TYPES[classOf(inner)]?.held ?? typeOfElement(inner[0]), "type");
  const rows: TypedArray[] = [];
  const gather = (list: unknown, path: string, axis: number): void => {
    if (ArrayBuffer.isView(list)) attached(list, path);
    if (!isList(list)) throw mismatch(path, "an array, as the first at its depth is", list);
    if (list.length !== found[axis]) {
      throw invalid(
        `${path} has ${String(list.length)} elements, but the first array at its depth has ${String(found[axis])}.`,
      );
    }
    if (axis === found.length - 1) rows.push(convert(list, chosen, path));
    else for (let index = 0; index < list.length; index++) gather(list[index], `${path}[${String(index)}]`, axis + 1);
  };
  gather(data, name, 0);
  const flat = found.length === 1 ? (rows[0] as TypedArray) : new ARRAY_OF[chosen](rows.length * inner.length);
  if (found.length > 1) {
    const bytes = bytesOf(flat);
    rows.forEach((row, index) => bytes.set(bytesOf(row), index * row.byteLength));
  }
  return { type: chosen, data: flat, dims: checkShape(dims ?? found, flat.length, "the tensor") };
}

function typeOfElement(element: unknown): DataType {
  if (typeof element === "bigint") return "int64";
  return typeof element === "boolean" ? "bool" : "float32";
}

function checkShape(dims: unknown, length: number, name: string): number[] {
  const shape = checkDims(dims, `The dims of ${name}`);
  const count = sizeOf(shape);
  if (count === length) return shape;
  throw invalid(
    `The dims of ${name}, [${shape.join(", ")}], call for ${String(count)} elements, ` +
      `but its data has ${String(length)}.`,
  );
}

/** Refuses what an integer type cannot hold, which a typed array would silently wrap or truncate. */
function convert(data: ArrayLike<unknown>, type: DataType, name: string): TypedArray {
  if (classOf(data) === ARRAY_OF[type].name && type !== "bool") return data as TypedArray;
  const result = new ARRAY_OF[type](data.length);
  for (let index = 0; index < data.length; index++) {
    const element = data[index];
    let fits = typeof element === "number" || typeof element === "bigint" || typeof element === "boolean";
    if (fits && type === "int64") {
      fits = Number.isInteger(Number(element));
      if (fits) fits = (result[index] = BigInt(element as number)) === result[index];
    } else if (fits) {
      const value = Number(element);
      result[index] = type === "bool" ? Number(value !== 0) : value;
      fits = type === "float32" || type === "bool" || result[index] === value;
    }
    if (!fits) throw mismatch(`${name}[${String(index)}]`, `a number that ${type} can hold`, element);
  }
  return result;
}

/** Checks a caller's tensor. Its data stays shared, unless it has a type that the core lacks, such as `uint16`. */
export function checkTensor(value: unknown, name: string): Tensor {
  const { type, data, dims } = (value ?? {}) as Partial<Record<keyof Tensor, unknown>>;
  if (typeof type !== "string") throw mismatch(name, "a tensor, as tensor(data, dims) makes", value);
  const array = ARRAY_TYPES[classOf(data)];
  if (array?.own !== (type === "bool" ? "uint8" : type)) {
    const expected = ARRAY_OF[checkType(type, `${name}.type`)].name;
    throw mismatch(`${name}.data`, `of class ${expected}, since its type is ${type}`, data);
  }
  const elements = attached(data as TypedArray, name);
  const shape = checkShape(dims, elements.length, name);
  if (type === "bool" || type === array.held) return { type, data: elements, dims: shape };
  return { type: array.held, data: convert(elements, array.held, `${name}.data`), dims: shape };
}

function isTensorLike(value: unknown): boolean {
  return typeof (value as Partial<Tensor> | null | undefined)?.type === "string";
}

/** Checks an object whose members may be parts, and gives those parts' members names such as "anchor.input_ids". */
export function flattening<T>(check: Check<T>, isPart: (value: unknown) => boolean): Check<Record<string, T>> {
  const checkFlat = recordOf(check);
  return (value, name) => {
    if (!isRecord(value) || !Object.values(value).some(isPart)) return checkFlat(value, name);
    const entries = Object.entries(value).flatMap(([key, member]): [string, unknown][] =>
      isPart(member)
        ? Object.entries(member as object).map(([inner, item]) => [`${key}.${inner}`, item])
        : [[key, member]],
    );
    const twice = entries.find(([key], index) => entries.findIndex(([other]) => other === key) < index);
    if (twice) throw invalid(`${name} has "${twice[0]}" twice.`);
    return checkFlat(Object.fromEntries(entries), name);
  };
}

export const checkFeeds = flattening(
  checkTensor,
  (value) => !isTensorLike(value) && isRecord(value) && Object.values(value).some(isTensorLike),
);

/** The number of elements in a tensor of this shape. */
export function sizeOf(dims: readonly number[]): number {
  return dims.reduce((product, size) => product * size, 1);
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/** A copy with a buffer of its own, which can be moved to a worker. */
export function copyTensor({ type, data, dims }: Tensor): Tensor {
  const bytes = uninitializedBytes(data.byteLength);
  bytes.set(bytesOf(data));
  return { type, dims, data: new ARRAY_OF[type](bytes.buffer) };
}

/** Checks and copies a caller's feeds, so that the caller may change them as soon as the call returns. */
export function copyFeeds(feeds: unknown, name: string): Feeds {
  return mapValues(checkFeeds(feeds, name), copyTensor);
}

/** The buffers behind some tensors, as a transfer list. */
export function buffersOf(feeds: Feeds | Feeds[]): ArrayBufferLike[] {
  // Plain loops, since this runs several times a step and flatMap is slow.
  const buffers = [];
  for (const batch of Array.isArray(feeds) ? feeds : [feeds]) {
    for (const { data } of Object.values(batch)) buffers.push(data.buffer);
  }
  return buffers;
}
