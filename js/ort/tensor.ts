import { sizeOf } from "../tensor.js";
import { classOf } from "../util/check.js";
import { type FromImageOptions, type ImageSource, readImage } from "./image.js";
import { toDataUrl, toImageData, type ToImageOptions } from "./image.js";

/** The array that holds each type of element. */
export interface DataTypeMap {
  /** 32-bit floats. */
  float32: Float32Array;
  /** 8-bit unsigned integers. */
  uint8: Uint8Array;
  /** 8-bit integers. */
  int8: Int8Array;
  /** 16-bit unsigned integers. */
  uint16: Uint16Array;
  /** 16-bit integers. */
  int16: Int16Array;
  /** 32-bit integers. */
  int32: Int32Array;
  /** 64-bit integers. */
  int64: BigInt64Array;
  /** 64-bit floats. */
  float64: Float64Array;
  /** 32-bit unsigned integers. */
  uint32: Uint32Array;
  /** 64-bit unsigned integers. */
  uint64: BigUint64Array;
  /** 0 or 1. */
  bool: Uint8Array;
  /** The bits of 16-bit floats. */
  float16: Uint16Array;
  /** Text. */
  string: string[];
}

/** The name of a type of element. */
type ElementType = keyof DataTypeMap;
/** A tensor's array. */
type Data = DataTypeMap[ElementType];
/** Plain values to make a tensor of. */
type Elements = readonly number[] | readonly bigint[] | readonly boolean[] | readonly string[];

/** Of two types with one array, the first is inferred. */
const ARRAY_OF = {
  float32: Float32Array,
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float64: Float64Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  float16: Uint16Array,
  string: Array,
} as const;

function inferType(data: unknown): ElementType {
  if (Array.isArray(data)) {
    if (typeof data[0] === "string") return "string";
    if (typeof data[0] === "boolean") return "bool";
  } else {
    const found = Object.entries(ARRAY_OF).find(([, array]) => array.name === classOf(data));
    if (found) return found[0] as ElementType;
  }
  throw new TypeError('The type of this data cannot be inferred. Give it first, as in new Tensor("float32", data).');
}

function toData(type: ElementType, data: unknown): Data {
  if (!Object.hasOwn(ARRAY_OF, type)) throw new TypeError(`There is no tensor type "${type}".`);
  const expected = ARRAY_OF[type].name;
  if (classOf(data) === expected) return data as Data;
  if (!Array.isArray(data) || type === "float16" || type === "string") {
    throw new TypeError(`The data of a ${type} tensor must be of class ${expected}.`);
  }
  const elements = data as number[];
  return type === "int64" || type === "uint64"
    ? new ARRAY_OF[type](elements.map(BigInt))
    : new ARRAY_OF[type](elements);
}

function checkedSizeOf(dims: unknown): number {
  if (!Array.isArray(dims) || !dims.every(Number.isSafeInteger)) {
    throw new TypeError("The dims of a tensor must be an array of integers.");
  }
  const sizes = dims as number[];
  if (sizes.some((size) => size < 0)) throw new RangeError(`The dims [${sizes.join(", ")}] have a negative size.`);
  return sizeOf(sizes);
}

/** The `Tensor` of onnxruntime-web, always on the CPU. */
export class Tensor<T extends ElementType = ElementType> {
  /** The type of the elements. */
  readonly type: T;
  /** The size of each axis. */
  readonly dims: readonly number[];
  /** The number of elements. */
  readonly size: number;
  /** onnxruntime-web's own name for the elements, which programs read since it showed in their console. */
  private cpuData: DataTypeMap[T] | undefined;

  /** A typed array is shared, not copied. `dims` is `[data.length]` by default. */
  constructor(type: T, data: DataTypeMap[T] | Elements, dims?: readonly number[]);
  /** Infers the type from the data. */
  constructor(data: DataTypeMap[T] | readonly boolean[] | readonly string[], dims?: readonly number[]);
  constructor(...args: unknown[]) {
    const [type, data, dims] = typeof args[0] === "string" ? args : [inferType(args[0]), ...args];
    this.type = type as T;
    this.cpuData = toData(this.type, data) as DataTypeMap[T];
    const { length } = this.cpuData;
    this.dims = (dims ?? [length]) as readonly number[];
    this.size = checkedSizeOf(this.dims);
    if (this.size !== length) {
      throw new Error(`The dims call for ${String(this.size)} elements, but the data has ${String(length)}.`);
    }
  }

  /** A float32 tensor of an image's pixels, with a batch of one. For pages and their workers. */
  static async fromImage(image: ImageSource, options: FromImageOptions = {}): Promise<Tensor<"float32">> {
    const { data, dims } = await readImage(image, options);
    return new Tensor("float32", data, dims);
  }

  /** The same as the constructor. */
  static fromPinnedBuffer<T extends ElementType>(type: T, data: DataTypeMap[T], dims?: readonly number[]): Tensor<T> {
    return new Tensor(type, data, dims);
  }

  /** The elements, in row-major order. It throws after {@link Tensor.dispose}. */
  get data(): DataTypeMap[T] {
    if (!this.cpuData) throw new Error("The tensor has been disposed.");
    return this.cpuData;
  }

  /** Where the data is: nowhere after {@link Tensor.dispose}. */
  get location(): "cpu" | "none" {
    return this.cpuData ? "cpu" : "none";
  }

  /** {@link Tensor.data}, as a promise. */
  getData(_releaseData?: boolean): Promise<DataTypeMap[T]> {
    return Promise.resolve().then(() => this.data);
  }

  /** Drops the data. It is never needed: tensors are garbage-collected. */
  dispose(): void {
    this.cpuData = undefined;
  }

  /** The same data under other dims. */
  reshape(dims: readonly number[]): Tensor<T> {
    return new Tensor(this.type, this.data, dims);
  }

  /** The first image of a batch, as pixels. */
  toImageData(options: ToImageOptions = {}): ImageData {
    return toImageData(this.data, this.dims, options);
  }

  /** The first image of a batch, as the URL of a PNG. For pages. */
  toDataURL(options?: ToImageOptions): string {
    return toDataUrl(this.toImageData(options));
  }
}

/** Types, under the names that onnxruntime-web gave them. */
export declare namespace Tensor {
  /** The name of an element type. */
  type Type = ElementType;
  /** Any tensor's data. */
  type DataType = Data;
}

/** A tensor of one type. */
export type TypedTensor<T extends ElementType> = Tensor<T>;

/** An input or an output. */
export type OnnxValue = Tensor;
