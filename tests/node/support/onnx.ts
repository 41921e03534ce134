import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import * as onnx from "onnx-buf";

import { floats, type Tensors, type TestTensor } from "./tensors.js";

const { AttributeProto_AttributeType: AttributeType, TensorProto_DataType: DataType } = onnx;

const DATA_TYPES = {
  float32: DataType.FLOAT,
  float16: DataType.FLOAT16,
  float64: DataType.DOUBLE,
  int64: DataType.INT64,
  int32: DataType.INT32,
  int8: DataType.INT8,
  uint8: DataType.UINT8,
  bool: DataType.BOOL,
  string: DataType.STRING,
};

/** The dimensions of a float32 value, or a type and dimensions. A string is a dynamic axis. */
export type ValueSpec = (number | string)[] | { type: keyof typeof DATA_TYPES; dims?: (number | string)[] };

/** A whole number is an INT: write `{ float: 1 }` or `{ floats: [1, 2] }` for whole floats. */
export type Attribute =
  number | string | number[] | string[] | TestTensor | { float: number } | { floats: number[] } | GraphSpec;

export interface NodeSpec {
  op: string;
  inputs: string[];
  outputs: string[];
  attributes?: Record<string, Attribute>;
  name?: string;
  domain?: string;
}

export interface GraphSpec {
  inputs: Record<string, ValueSpec>;
  outputs: Record<string, ValueSpec>;
  initializers?: Tensors;
  nodes: NodeSpec[];
}

/** Shorthand: `node("Gemm", ["x", "w", "b"], "y", { transB: 1 })`. */
export function node(op: string, inputs: string[], outputs: string | string[], attributes?: NodeSpec["attributes"]) {
  return { op, inputs, outputs: [outputs].flat(), attributes: attributes ?? {} } satisfies NodeSpec;
}

function tensorProto(name: string, { type, data, dims }: TestTensor): onnx.TensorProto {
  const rawData = new Uint8Array(data.buffer, data.byteOffset, data.byteLength).slice();
  return create(onnx.TensorProtoSchema, { name, dataType: DATA_TYPES[type], dims: dims.map(BigInt), rawData });
}

function valueProto([name, spec]: [string, ValueSpec]): onnx.ValueInfoProto {
  const { type, dims } = Array.isArray(spec) ? { type: "float32" as const, dims: spec } : spec;
  const dim = dims?.map((size) => ({
    value:
      typeof size === "string"
        ? { case: "dimParam" as const, value: size }
        : { case: "dimValue" as const, value: BigInt(size) },
  }));
  const value = { elemType: DATA_TYPES[type], ...(dim && { shape: { dim } }) };
  return create(onnx.ValueInfoProtoSchema, { name, type: { value: { case: "tensorType", value } } });
}

function attributeFields(value: Attribute) {
  const utf8 = (text: string) => new TextEncoder().encode(text);
  if (typeof value === "string") return { type: AttributeType.STRING, s: utf8(value) };
  if (typeof value === "number") {
    return Number.isInteger(value)
      ? { type: AttributeType.INT, i: BigInt(value) }
      : { type: AttributeType.FLOAT, f: value };
  }
  if (Array.isArray(value)) {
    if (typeof value[0] === "string") return { type: AttributeType.STRINGS, strings: value.map(String).map(utf8) };
    return value.every(Number.isInteger)
      ? { type: AttributeType.INTS, ints: value.map(BigInt) }
      : { type: AttributeType.FLOATS, floats: value.map(Number) };
  }
  if ("float" in value) return { type: AttributeType.FLOAT, f: value.float };
  if ("floats" in value) return { type: AttributeType.FLOATS, floats: value.floats };
  if ("nodes" in value) return { type: AttributeType.GRAPH, g: graphProto(value) };
  return { type: AttributeType.TENSOR, t: tensorProto("", value) };
}

function graphProto({ inputs, outputs, initializers = {}, nodes }: GraphSpec): onnx.GraphProto {
  return create(onnx.GraphProtoSchema, {
    name: "graph",
    input: Object.entries(inputs).map(valueProto),
    output: Object.entries(outputs).map(valueProto),
    initializer: Object.entries(initializers).map(([name, value]) => tensorProto(name, value)),
    node: nodes.map((each, index) => ({
      name: each.name ?? `${each.op}_${index}`,
      opType: each.op,
      domain: each.domain ?? "",
      input: each.inputs,
      output: each.outputs,
      attribute: Object.entries(each.attributes ?? {}).map(([name, value]) => ({ name, ...attributeFields(value) })),
    })),
  });
}

/** The bytes of a model, at opset 17 by default. Every other domain that its nodes use is imported at version 1. */
export function buildModel({ opset = 17, ...graph }: GraphSpec & { opset?: number }): Uint8Array {
  const domains = new Set(["", ...graph.nodes.map((each) => each.domain ?? "")]);
  const opsetImport = [...domains].map((domain) => ({ domain, version: BigInt(domain ? 1 : opset) }));
  return writeModel(create(onnx.ModelProtoSchema, { irVersion: 10n, opsetImport, graph: graphProto(graph) }));
}

export function writeModel(model: onnx.ModelProto): Uint8Array {
  return toBinary(onnx.ModelProtoSchema, model);
}

/** The whole protobuf message, to look at or to edit and give to `writeModel`. */
export function readModel(bytes: Uint8Array): onnx.ModelProto & { graph: onnx.GraphProto } {
  const model = fromBinary(onnx.ModelProtoSchema, bytes);
  if (!model.graph) throw new Error("The model has no graph");
  return Object.assign(model, { graph: model.graph });
}

/** A model's float32 initializers, by name. */
export function readWeights(bytes: Uint8Array): Tensors {
  const stored = readModel(bytes).graph.initializer.filter(({ dataType }) => dataType === DATA_TYPES.float32.valueOf());
  return Object.fromEntries(
    stored.map(({ name, dims, rawData, floatData }) => {
      const values = rawData.length > 0 ? new Float32Array(new Uint8Array(rawData).buffer) : floatData;
      return [name, floats(values, dims.map(Number))];
    }),
  );
}
