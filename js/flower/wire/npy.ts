// NumPy's .npy files, in which Flower's arrays travel.
import { OntrainError } from "../../errors.js";
import { bytesOf, sizeOf, type Tensor } from "../../tensor.js";
import { type Bytes, concat, textOf, utf8 } from "./bytes.js";
import { malformed } from "./protobuf.js";

/** "\x93NUMPY", and version 1.0. The header's length follows in two bytes. */
const MAGIC = [0x93, 78, 85, 77, 80, 89, 1, 0];
const PREFIX_BYTES = MAGIC.length + 2;
const MAX_HEADER_BYTES = 1024;
const FLOATS = new Map<string, Float32ArrayConstructor | Float64ArrayConstructor>([
  ["<f4", Float32Array],
  ["<f8", Float64Array],
]);

/** The most that a file of floats with this shape can take. */
export const maxNpyBytes = (dims: readonly number[]): number => MAX_HEADER_BYTES + 8 * sizeOf(dims);

export function writeNpy({ data, dims }: Tensor): Bytes {
  const header = utf8(`{'descr':'<f4','fortran_order':False,'shape':(${dims.map((size) => `${size},`).join("")})}\n`);
  return concat([Uint8Array.of(...MAGIC, header.length & 255, header.length >> 8), header, bytesOf(data)]);
}

/** NumPy saves a transposed array as it lies in memory, with the first axis running fastest. */
function fromFortranOrder(values: Float32Array, dims: readonly number[]): Float32Array<ArrayBuffer> {
  const ordered = new Float32Array(values.length);
  values.forEach((value, position) => {
    let index = 0;
    for (const size of dims) [index, position] = [index * size + (position % size), Math.floor(position / size)];
    ordered[index] = value;
  });
  return ordered;
}

/** The array `name` as float32. It must have these dims. */
export function readNpy(file: Bytes, name: string, dims: readonly number[]): Tensor {
  const start = PREFIX_BYTES + (file[MAGIC.length] ?? 0) + 256 * (file[MAGIC.length + 1] ?? 0);
  const header = textOf(file.subarray(PREFIX_BYTES, start));
  const [, type = ""] = /'descr': ?'([^']*)'/.exec(header) ?? [];
  const [, sizes] = /'shape': ?\(([\d, ]*)\)/.exec(header) ?? [];
  if (sizes === undefined || MAGIC.some((byte, at) => file[at] !== byte))
    throw malformed(`"${name}", which is no .npy file`);

  const shape = (sizes.match(/\d+/g) ?? []).join(", ");
  const Floats = FLOATS.get(type);
  if (!Floats || shape !== dims.join(", ")) {
    const expected = `float32 or float64 of shape [${dims.join(", ")}]`;
    throw new OntrainError(
      "INVALID_MODEL",
      `The server's "${name}" is ${type} of shape [${shape}], but the session takes ${expected}.`,
    );
  }
  if (file.length - start !== sizeOf(dims) * Floats.BYTES_PER_ELEMENT)
    throw malformed(`"${name}" with the wrong length`);
  const values = new Float32Array(new Floats(file.slice(start).buffer));
  return {
    type: "float32",
    data: /'fortran_order': ?True/.test(header) ? fromFortranOrder(values, dims) : values,
    dims,
  };
}
