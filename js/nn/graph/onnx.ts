// Encodes an ONNX model. The numbers of the fields are those of onnx.proto.
import { bytesOf, type DataType, type Tensor } from "../../tensor.js";
import type { Attribute, Edge, Node } from "./graph.js";
import { type Encoded, float, int, join, message, string } from "./protobuf.js";

export const TYPE_CODES: Record<DataType, number> = { float32: 1, uint8: 2, int8: 3, int32: 6, int64: 7, bool: 9 };

const ATTRIBUTE_TYPES = { float: 1, int: 2, string: 3, tensor: 4, floats: 6, ints: 7, strings: 8 };

/** JavaScript cannot tell 1 from 1.0, but ONNX's operators use these names only for floats. */
const FLOAT_ATTRIBUTES =
  /^((activation_)?(alpha|beta|gamma)|.*epsilon|momentum|bias|lambd|scale|offset|high|low|mean|clip|softcap|cubic_coeff_a|(extrapolation|mask_filter)_value|value_floats?)$/;

const OPSET = 21;
/** The operators for which a model needs a later opset. Nothing else that is written here changes up to those. */
const LATER_OPSETS: Partial<Record<string, number>> = {
  Attention: 23,
  RMSNormalization: 23,
  RotaryEmbedding: 23,
  Swish: 24,
};

/** What a model is made of. `nameOf` knows every edge and node. */
export interface ModelParts {
  inputs: Edge[];
  outputs: Edge[];
  nodes: Node[];
  stored: Map<Edge, Tensor>;
  metadata?: Record<string, string>;
  nameOf: (item: Edge | Node) => string;
}

function tensorFields({ type, dims, data }: Tensor): Encoded[] {
  return [...dims.map((size) => int(1, size)), int(2, TYPE_CODES[type]), message(9, [[bytesOf(data)]])];
}

function attributeFields(op: string, name: string, value: Attribute): Encoded[] {
  const typed = (type: keyof typeof ATTRIBUTE_TYPES, ...content: Encoded[]): Encoded[] => [
    string(1, name),
    ...content,
    int(20, ATTRIBUTE_TYPES[type]),
  ];
  const isFloat = (number: number): boolean =>
    !Number.isInteger(number) || FLOAT_ATTRIBUTES.test(name) || (name === "seed" && op !== "Dropout");
  if (typeof value === "string") return typed("string", string(4, value));
  if (typeof value === "boolean") return typed("int", int(3, Number(value)));
  if (typeof value === "number") return isFloat(value) ? typed("float", float(2, value)) : typed("int", int(3, value));
  if ("dims" in value) return typed("tensor", message(5, tensorFields(value)));
  if (typeof value[0] === "string") {
    return typed("strings", ...value.map((item) => string(9, String(item))));
  }
  const numbers = value.map(Number);
  return numbers.some(isFloat)
    ? typed("floats", ...numbers.map((item) => float(7, item)))
    : typed("ints", ...numbers.map((item) => int(8, item)));
}

function typeField({ type, dims }: Edge): Encoded {
  if (!type) return [];
  const sizes = dims?.map((size) => {
    if (size === null) return message(1, []);
    return message(1, [typeof size === "number" ? int(1, size) : string(2, size)]);
  });
  return message(2, [message(1, [int(1, TYPE_CODES[type]), sizes ? message(2, sizes) : []])]);
}

export function encodeModel({
  inputs,
  outputs,
  nodes,
  stored,
  metadata = {},
  nameOf,
}: ModelParts): Uint8Array<ArrayBuffer> {
  const nodeFields = (node: Node): Encoded[] => [
    ...node.inputs.slice(0, node.inputs.findLastIndex(Boolean) + 1).map((edge) => string(1, edge ? nameOf(edge) : "")),
    ...node.outputs.map((edge) => string(2, nameOf(edge))),
    string(3, nameOf(node)),
    string(4, node.op),
    ...Object.entries(node.attributes).map(([name, value]) =>
      value === undefined ? [] : message(5, attributeFields(node.op, name, value)),
    ),
    node.domain ? string(7, node.domain) : [],
  ];
  const graph = [
    ...nodes.map((node) => message(1, nodeFields(node))),
    string(2, "main"),
    ...[...stored].map(([edge, tensor]) => message(5, [...tensorFields(tensor), string(8, nameOf(edge))])),
    ...inputs.map((edge) => message(11, [string(1, nameOf(edge)), typeField(edge)])),
    ...outputs.map((edge) => message(12, [string(1, nameOf(edge)), typeField(edge)])),
  ];
  const opset = nodes.reduce((most, { op, domain }) => Math.max(most, domain ? 0 : (LATER_OPSETS[op] ?? 0)), OPSET);
  const domains = new Set(["", ...nodes.map(({ domain }) => domain)]);
  const irVersion = opset === OPSET ? 10 : 11;
  const model = [
    int(1, irVersion),
    string(2, "ontrain"),
    message(7, graph),
    ...[...domains].map((domain) => message(8, [string(1, domain), int(2, domain ? 1 : opset)])),
    ...Object.entries(metadata).map(([key, value]) => message(14, [string(1, key), string(2, value)])),
  ];
  return join(model.flat());
}
