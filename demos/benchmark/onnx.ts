// Writes a network as an ONNX file with seeded weights, so that the page has nothing to download.
import { create, toBinary } from "@bufbuild/protobuf";
import * as onnx from "onnx-buf";
import { DATA, type Data, seeded, sizeOf } from "./batches.js";
import { logitsOf, type Network, type Operators, type Weight } from "./networks.js";

const { FLOAT, INT64 } = onnx.TensorProto_DataType;
const { INT, INTS } = onnx.AttributeProto_AttributeType;
const ACTIVATIONS = { relu: "Relu", gelu: "Gelu", sigmoid: "Sigmoid", tanh: "Tanh", softmax: "Softmax" };

interface Value {
  name: string;
  shape: number[];
}

class Graph {
  readonly node: onnx.NodeProto[] = [];
  readonly initializer: onnx.TensorProto[] = [];

  store(
    values: Float32Array<ArrayBuffer> | BigInt64Array<ArrayBuffer>,
    shape: number[],
    name = `constant${this.initializer.length}`,
  ): Value {
    const [dataType, rawData] = [values instanceof Float32Array ? FLOAT : INT64, new Uint8Array(values.buffer)];
    this.initializer.push(create(onnx.TensorProtoSchema, { name, dataType, dims: shape.map(BigInt), rawData }));
    return { name, shape };
  }

  /** Among the inputs, a number is a float, and a list is integers. */
  add(
    opType: string,
    inputs: (Value | number | number[])[],
    shape: number[],
    settings: Record<string, number | number[]> = {},
  ): Value {
    const input = inputs.map((each) => {
      if (typeof each === "number") return this.store(Float32Array.of(each), []).name;
      return (Array.isArray(each) ? this.store(BigInt64Array.from(each, BigInt), [each.length]) : each).name;
    });
    const attribute = Object.entries(settings).map(([name, value]) =>
      Array.isArray(value) ? { name, type: INTS, ints: value.map(BigInt) } : { name, type: INT, i: BigInt(value) },
    );
    const name = `value${this.node.length}`;
    this.node.push(create(onnx.NodeProtoSchema, { opType, input, output: [name], attribute }));
    return { name, shape };
  }
}

function operatorsOf(graph: Graph): Operators<Value> {
  // No network broadcasts both operands.
  const binary = (type: string) => (a: Value, b: Value | number) => graph.add(type, [a, b], a.shape);
  const window = (x: Value, channels: number, side: number, stride: number, padding: number) => ({
    shape: [
      x.shape[0]!,
      channels,
      ...x.shape.slice(2).map((size) => Math.floor((size + 2 * padding - side) / stride) + 1),
    ],
    settings: { kernel_shape: [side, side], strides: [stride, stride], pads: [padding, padding, padding, padding] },
  });
  const slice = (x: Value, axis: number, start: number, count: number) =>
    graph.add("Slice", [x, [start], [start + count], [axis]], x.shape.with(axis, count));
  const op: Operators<Value> = {
    shape: (x) => x.shape,
    constant: (values, shape) => graph.store(values, shape),
    add: binary("Add"),
    subtract: binary("Sub"),
    multiply: binary("Mul"),
    inverseRoot: (x) => graph.add("Reciprocal", [graph.add("Sqrt", [x], x.shape)], x.shape),
    mean: (x, axes) =>
      graph.add(
        "ReduceMean",
        [x, axes],
        x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size)),
      ),
    reshape: (x, shape) =>
      graph.add(
        "Reshape",
        [x, shape],
        shape.map((size) => (size < 0 ? sizeOf(x.shape) / -sizeOf(shape) : size)),
      ),
    transpose: (x, perm) =>
      graph.add(
        "Transpose",
        [x],
        perm.map((axis) => x.shape[axis]!),
        { perm },
      ),
    halves: (x) => [0, 1].map((half) => slice(x, -1, (half * x.shape.at(-1)!) / 2, x.shape.at(-1)! / 2)),
    join: (parts) =>
      graph.add("Concat", parts, parts[0]!.shape.with(-1, parts.length * parts[0]!.shape.at(-1)!), { axis: -1 }),
    matMul(a, b, transposeB) {
      const last = b.shape.length - 1;
      const right = transposeB ? op.transpose(b, [...b.shape.keys()].with(-2, last).with(-1, last - 1)) : b;
      return graph.add("MatMul", [a, right], a.shape.with(-1, right.shape[last]!));
    },
    linear(x, weight, bias, relu) {
      const y = bias ? op.add(op.matMul(x, weight, true), bias) : op.matMul(x, weight, true);
      return relu ? op.activation("relu", y) : y;
    },
    rows: (table, indices) => graph.add("Gather", [table, indices], [...indices.shape, table.shape[1]!]),
    column: (x, index) => op.reshape(slice(x, 1, index, 1), x.shape.toSpliced(1, 1)),
    activation(name, x) {
      if (name === "relu6") return graph.add("Clip", [x, 0, 6], x.shape);
      return name === "silu" ? op.multiply(x, op.activation("sigmoid", x)) : graph.add(ACTIVATIONS[name], [x], x.shape);
    },
    conv(x, filter, stride, group) {
      const { shape, settings } = window(x, filter.shape[0]!, filter.shape[2]!, stride, filter.shape[2]! >> 1);
      return graph.add("Conv", [x, filter], shape, { ...settings, group });
    },
    maxPool(x, size, stride, padding) {
      const { shape, settings } = window(x, x.shape[1]!, size, stride, padding);
      return graph.add("MaxPool", [x], shape, settings);
    },
  };
  return op;
}

/** Norms start as the identity, and the rest as in PyTorch. */
function initialValues(name: string, shape: number[], random: () => number): Float32Array<ArrayBuffer> {
  const values = new Float32Array(sizeOf(shape));
  if (shape.length === 1) return values.fill(name.endsWith(".weight") ? 1 : 0);
  const bound = name.includes("lora_B") ? 0 : sizeOf(shape.slice(1)) ** -0.5;
  for (let i = 0; i < values.length; i++) values[i] = bound * (2 * random() - 1);
  return values;
}

function valueInfo({ name, shape }: Value, elemType: number): onnx.ValueInfoProto {
  const dim = shape.map((size) => ({ value: { case: "dimValue" as const, value: BigInt(size) } }));
  return create(onnx.ValueInfoProtoSchema, {
    name,
    type: { value: { case: "tensorType", value: { elemType, shape: { dim } } } },
  });
}

/** The network's weights, and a function that gives its file. The input is called "input". */
export function define(network: Network): { weights: Map<string, Weight>; toOnnx: () => Uint8Array } {
  const { dims, vocabulary, language }: Data = DATA[network];
  const [graph, weights, random] = [new Graph(), new Map<string, Weight>(), seeded(0)];
  function get(name: string, shape: number[]): Value {
    if (weights.has(name)) return { name, shape };
    const values = initialValues(name, shape, random);
    weights.set(name, { shape, values, trainable: !language || name.includes("lora_") });
    return graph.store(values, shape, name);
  }
  const [op, input] = [operatorsOf(graph), { name: "input", shape: dims }];
  const rows = logitsOf(network, op, get, input);
  const logits = language ? op.reshape(rows, [...dims, -1]) : rows;
  const model = create(onnx.ModelProtoSchema, {
    irVersion: 9n,
    opsetImport: [{ version: 20n }],
    graph: {
      node: graph.node,
      initializer: graph.initializer,
      input: [valueInfo(input, vocabulary ? INT64 : FLOAT)],
      output: [valueInfo(logits, FLOAT)],
    },
  });
  return { weights, toOnnx: () => toBinary(onnx.ModelProtoSchema, model) };
}
