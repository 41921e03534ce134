// Reads ONNX's node test cases: folders with a model.onnx and test_data_set_N/{input,output}_N.pb.
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

import { fromBinary } from "@bufbuild/protobuf";
import { TensorProtoSchema } from "onnx-buf";

/** @typedef {import("ontrain").Tensor} Tensor */
/** @typedef {Tensor & { precision: number }} StoredTensor `precision` is the relative step of the file's type. */

/**
 * The cases in a folder, at any depth.
 * @param {string} folder
 * @returns {string[]}
 */
export function findCases(folder) {
  if (existsSync(join(folder, "model.onnx"))) return [folder];
  const inner = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return inner.flatMap(({ name }) => findCases(join(folder, name)));
}

/** @param {number} bits */
function fromFloat16(bits) {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - 15);
}

/**
 * A tensor as the API takes it, with every float type as float32.
 * @param {string} path
 * @returns {StoredTensor}
 */
function readTensor(path) {
  const proto = fromBinary(TensorProtoSchema, readFileSync(path));
  const { buffer } = new Uint8Array(proto.rawData);
  /** @type {<T>(Values: new (buffer: ArrayBuffer) => Iterable<T>, listed: T[]) => T[]} */
  const values = (Values, listed) => (buffer.byteLength > 0 ? [...new Values(buffer)] : listed);
  /** @type {(type: Tensor["type"], data: Tensor["data"], precision?: number) => StoredTensor} */
  const tensor = (type, data, precision = 0) => ({ type, data, dims: proto.dims.map(Number), precision });
  const halves = () => values(Uint16Array, proto.int32Data);
  /** @type {Record<number, () => StoredTensor>} By ONNX's number for the type. */
  const readers = {
    1: () => tensor("float32", Float32Array.from(values(Float32Array, proto.floatData))),
    2: () => tensor("uint8", Uint8Array.from(values(Uint8Array, proto.int32Data))),
    3: () => tensor("int8", Int8Array.from(values(Int8Array, proto.int32Data))),
    6: () => tensor("int32", Int32Array.from(values(Int32Array, proto.int32Data))),
    7: () => tensor("int64", BigInt64Array.from(values(BigInt64Array, proto.int64Data))),
    9: () => tensor("bool", Uint8Array.from(values(Uint8Array, proto.int32Data))),
    10: () => tensor("float32", Float32Array.from(halves(), fromFloat16), 2 ** -10),
    11: () => tensor("float32", Float32Array.from(values(Float64Array, proto.doubleData))),
    16: () => tensor("float32", new Float32Array(Uint32Array.from(halves(), (bits) => bits << 16).buffer), 2 ** -7),
  };
  const read = readers[proto.dataType];
  if (!read) throw new Error(`The model was accepted, but the API has no type ${proto.dataType}`);
  return read();
}

/**
 * @param {string} folder
 * @param {import("onnx-buf").GraphProto} graph
 * @returns {{ feeds: Record<string, StoredTensor>, expected: Record<string, StoredTensor> }[]}
 */
export function readDataSets(folder, graph) {
  const sets = readdirSync(folder).filter((name) => name.startsWith("test_data_set_"));
  if (sets.length === 0) throw new Error("The case has no data");
  const inputs = graph.input.filter(({ name }) => !graph.initializer.some((stored) => stored.name === name));
  return sets.map((set) => {
    /** @type {(kind: string, values: { name: string }[]) => Record<string, StoredTensor>} */
    const read = (kind, values) =>
      Object.fromEntries(values.map(({ name }, i) => [name, readTensor(join(folder, set, `${kind}_${i}.pb`))]));
    return { feeds: read("input", inputs), expected: read("output", graph.output) };
  });
}
