// From a saved model's layers and their connections to values.
import { arrayOf, type Check, integerFrom, isRecord, mismatch, text, withDefault } from "../../util/check.js";
import type { Edge } from "../graph/graph.js";
import { input } from "../model.js";
import type { Shape, Value } from "../values/value.js";
import { damaged, having, object, unsupported } from "./json.js";
import { checkSaved, type Context, layerOf } from "./layers.js";

/** A layer or a model. */
interface Block {
  /** The configuration of the layer that declares each input's shape, where the block begins a model. */
  inputs: Record<string, unknown>[];
  /** A functional model's names for its outputs. */
  outputs?: string[];
  isModel: boolean;
  apply: (inputs: Value[]) => Value[];
}

/** One output of one call of a layer. */
interface Reference {
  layer: string;
  call: number;
  output: number;
}

const checkReference: Check<Reference> = (value, name) => {
  if (!Array.isArray(value)) throw mismatch(name, "a layer's name with two numbers", value);
  const [layer, call, output, settings] = value as unknown[];
  const [setting] = Object.entries(isRecord(settings) ? settings : {}).filter(([, each]) => each !== null);
  if (setting) throw unsupported(`${name} calls a layer with the argument ${setting[0]}, which ontrain cannot honour.`);
  return { layer: text(layer, name), call: integerFrom(0)(call, name), output: integerFrom(0)(output, name) };
};

const checkCall: Check<Reference[]> = (value, name) => {
  if (!isRecord(value)) return arrayOf(checkReference)(value, name);
  throw unsupported(
    "The model is in the format of Keras 3, which TensorFlow.js cannot load either. Export it as ONNX.",
  );
};

const checkConnections = having({ name: text, inbound_nodes: withDefault(arrayOf(checkCall), []) });
const checkFunctional = having({
  layers: arrayOf(object),
  input_layers: arrayOf(checkReference),
  output_layers: arrayOf(checkReference),
});

function sequentialOf(layers: unknown, context: Context): Block {
  const blocks = arrayOf((layer) => blockOf(layer, context))(layers, "layers");
  const apply = (inputs: Value[]): Value[] => blocks.reduce((values, block) => block.apply(values), inputs);
  return { inputs: blocks[0]?.inputs ?? [], isModel: true, apply };
}

function functionalOf(config: unknown, context: Context): Block {
  const { layers, input_layers: inputs, output_layers: outputs } = checkFunctional(config, "config");
  const members = layers.map((layer, at) => ({
    ...checkConnections(layer, `layers[${at}]`),
    ...blockOf(layer, context),
  }));
  const references = [...members.flatMap(({ inbound_nodes }) => inbound_nodes.flat()), ...outputs];
  const calls = members.flatMap(({ name, inbound_nodes, isModel, apply }) => {
    // A nested model's call 0 is usually its own definition, which is not listed.
    const first = isModel && !references.some(({ layer, call }) => layer === name && call === 0) ? 1 : 0;
    return inbound_nodes.map((from, at) => ({ key: `${first + at} ${name}`, name, from, apply }));
  });

  const apply = (given: Value[]): Value[] => {
    if (given.length !== inputs.length) throw damaged(`A model of ${inputs.length} inputs is given ${given.length}.`);
    const results = new Map(inputs.map(({ layer }, at) => [`0 ${layer}`, given.slice(at, at + 1)]));
    const find = (wanted: Reference[]): Value[] | undefined => {
      const values = wanted.map(({ layer, call, output }) => results.get(`${call} ${layer}`)?.[output]);
      return values.every((value) => value !== undefined) ? values : undefined;
    };
    // The calls of a shared layer are listed together, so one may have to wait for a later layer.
    for (let waiting = calls; waiting.length > 0;) {
      const left = waiting.filter(({ key, from, apply }) => {
        const values = find(from);
        if (values) results.set(key, apply(values));
        return !values;
      });
      if (left.length === waiting.length) throw damaged(`No layer gives the inputs of the layer "${left[0]?.name}".`);
      waiting = left;
    }
    const values = find(outputs);
    if (!values) throw damaged("No layer gives the model's outputs.");
    return values;
  };
  return {
    inputs: inputs.map(({ layer }) => ({ ...members.find(({ name }) => name === layer)?.inputs[0], name: layer })),
    outputs: outputs.map(({ layer }) => layer),
    isModel: true,
    apply,
  };
}

function blockOf(saved: unknown, context: Context): Block {
  const record = object(saved, "A layer");
  // Early versions wrote a sequential model as just its layers.
  if (record.class_name === "Sequential" && Array.isArray(record.config)) return sequentialOf(record.config, context);
  const { class_name: className, config } = checkSaved(saved, "layer");
  const inner = { ...context, trainable: context.trainable && config.trainable !== false };
  if (className === "Sequential") return sequentialOf(config.layers, inner);
  if (className === "Model" || className === "Functional") return functionalOf(config, inner);
  if (className === "InputLayer") return { inputs: [config], isModel: false, apply: (inputs) => inputs };
  const layer = layerOf(saved, context);
  // TensorFlow.js notes floats as the type of an embedding's input.
  const declared = className === "Embedding" ? { ...config, dtype: "int32" } : config;
  return { inputs: [declared], isModel: false, apply: (inputs) => [layer(inputs)] };
}

function inputOf({ name, batch_input_shape: shape, dtype }: Record<string, unknown>, single: boolean): Value {
  if (!Array.isArray(shape)) throw damaged(`The first layer, ${JSON.stringify(name)}, has no batch_input_shape.`);
  const type = dtype === "int32" || dtype === "bool" ? dtype : "float32";
  return input(single ? "input" : text(name, "An input's name"), shape.slice(1) as Shape, { type });
}

/** The outputs of a `modelTopology`, by name. */
export function outputsOf(topology: Record<string, unknown>, context: Context): Record<string, Edge> {
  const model = blockOf(topology.model_config ?? topology, context);
  const values = model.apply(model.inputs.map((config) => inputOf(config, model.inputs.length === 1)));
  const names = values.map((_, at) => (values.length === 1 ? "output" : (model.outputs?.[at] ?? "output")));
  // A nested or shared layer may give several outputs.
  const unique = (name: string, at: number): string => (names.indexOf(name) === at ? name : `${name}_${at}`);
  return Object.fromEntries(values.map(({ edge }, at) => [unique(names[at] ?? "", at), edge]));
}
