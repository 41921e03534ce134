// Keras's recurrent layers as ONNX's, which other runtimes run in one kernel.
import { type Check, flag, integerFrom, oneOf, withDefault } from "../../util/check.js";
import { addOutput, type Edge, makeNode, type Node } from "../graph/graph.js";
import * as ops from "../graph/ops.js";
import { BIAS, biasOf, type BiasOptions, KERNEL } from "./dense.js";
import { checkRate, drop } from "./dropout.js";
import { type Fill, type Initializer, initializer } from "./initializers.js";
import { type Call, defineLayer, type Layer, type Settings } from "./layer.js";

/** The activations that a recurrent layer can have. */
export type RecurrentActivation =
  "tanh" | "sigmoid" | "hardSigmoid" | "relu" | "elu" | "softsign" | "softplus" | "linear";

/** The settings of {@link simpleRNN}. */
export interface RecurrentOptions extends BiasOptions {
  /** The size of the state. */
  units: number;
  /** By default, `"tanh"`. */
  activation?: RecurrentActivation;
  /** Gives [batch, steps, units], and not only the last step's [batch, units]. By default, false. */
  returnSequences?: boolean;
  /** Reads the steps from last to first, and gives its results in that order. By default, false. */
  goBackwards?: boolean;
  /** The share of the input's features to drop in training, the same at every step. By default, 0. */
  dropout?: number;
  /** By default, `"glorotNormal"`. */
  kernelInitializer?: Initializer;
  /** By default, `"orthogonal"`. */
  recurrentInitializer?: Initializer;
}

/** The settings of a recurrent layer with gates. */
export interface GatedOptions extends RecurrentOptions {
  /** The gates' activation. By default `"hardSigmoid"`, as in TensorFlow.js. Keras has `"sigmoid"`. */
  recurrentActivation?: RecurrentActivation;
}

/** The settings of {@link lstm}. */
export interface LstmOptions extends GatedOptions {
  /** Starts the forget gate's bias at 1. By default false, as in TensorFlow.js. Keras has true. */
  unitForgetBias?: boolean;
}

/** The settings of {@link gru}. */
export interface GruOptions extends GatedOptions {
  /** Applies the reset gate after the product, with a second bias. By default false, as in TensorFlow.js. Keras has true. */
  resetAfter?: boolean;
}

interface OnnxActivation {
  op: string;
  alpha?: number;
  beta?: number;
}

const ACTIVATIONS: Record<RecurrentActivation, OnnxActivation> = {
  tanh: { op: "Tanh" },
  sigmoid: { op: "Sigmoid" },
  hardSigmoid: { op: "HardSigmoid", alpha: 0.2, beta: 0.5 },
  relu: { op: "Relu" },
  elu: { op: "Elu", alpha: 1 },
  softsign: { op: "Softsign" },
  softplus: { op: "Softplus" },
  linear: { op: "Affine", alpha: 1, beta: 0 },
};

function activation(fallback: RecurrentActivation): Check<OnnxActivation> {
  const check = withDefault(oneOf(...(Object.keys(ACTIVATIONS) as RecurrentActivation[])), fallback);
  return (value, name) => ACTIVATIONS[check(value, name)];
}

const RECURRENT = {
  units: integerFrom(1),
  activation: activation("tanh"),
  returnSequences: withDefault(flag, false),
  goBackwards: withDefault(flag, false),
  dropout: withDefault(checkRate, 0),
  ...KERNEL,
  recurrentInitializer: initializer("orthogonal"),
  ...BIAS,
};
const GATED = { ...RECURRENT, recurrentActivation: activation("hardSigmoid") };

interface Cell {
  op: string;
  /** For each of ONNX's gates, its place among Keras's. */
  gates: number[];
  activations: OnnxActivation[];
  resetAfter?: boolean;
}

function attributesOf({ activations, resetAfter }: Cell, units: number): Node["attributes"] {
  const listed = (key: "alpha" | "beta"): number[] | undefined => {
    const values = activations.flatMap((each) => each[key] ?? []);
    return values.length > 0 ? values : undefined;
  };
  return {
    hidden_size: units,
    activations: activations.map(({ op }) => op),
    activation_alpha: listed("alpha"),
    activation_beta: listed("beta"),
    linear_before_reset: resetAfter,
  };
}

/** ONNX's W, R and B, from weights that are stored as in Keras. */
function weightsOf(call: Call, features: number, settings: Settings<typeof RECURRENT>, cell: Cell): Edge[] {
  const { label } = call;
  const { units } = settings;
  const width = cell.gates.length * units;
  const reordered = (weight: Edge): Edge => {
    if (cell.gates.every((gate, at) => gate === at)) return weight;
    const gates = cell.gates.map((gate) => ops.slice(label, weight, -1, gate * units, (gate + 1) * units));
    return ops.concat(label, gates, -1);
  };
  const matrices = [
    call.weight("kernel", [features, width], settings.kernelInitializer),
    call.weight("recurrent_kernel", [units, width], settings.recurrentInitializer),
  ].map((matrix) => ops.unsqueeze(label, ops.transpose(label, reordered(matrix)), 0));
  const bias = biasOf(call, settings, cell.resetAfter ? [2, width] : [width]);
  if (!bias) return matrices;
  // ONNX has a second bias, for the state.
  const both = cell.resetAfter ? bias : ops.concat(label, [reordered(bias), ops.filled([width], 0)], 0);
  return [...matrices, ops.reshape(label, both, [1, 2 * width])];
}

function recur(call: Call, settings: Settings<typeof RECURRENT>, cell: Cell): Edge {
  const { label } = call;
  const { units } = settings;
  const x = call.shaped(["steps", "features"]);
  const [batch = null, steps = null] = x.dims;
  const dropped = drop(call, ops.float(x), settings.dropout, [null, 1, null]);
  const ordered = settings.goBackwards ? ops.reverse(label, dropped, 1) : dropped;
  const inputs = [ops.moveAxis(label, ordered, 1, 0), ...weightsOf(call, call.size(x), settings, cell)];
  const node = makeNode(label, cell.op, inputs, attributesOf(cell, units));
  const all = addOutput(node, { type: "float32", dims: [steps, 1, batch, units] });
  if (settings.returnSequences) return ops.moveAxis(label, ops.squeeze(label, all, 1), 0, 1);
  return ops.squeeze(label, addOutput(node, { type: "float32", dims: [1, batch, units] }), 0);
}

/** A plain recurrent layer over [batch, steps, features]. */
export function simpleRNN(options: RecurrentOptions): Layer {
  return defineLayer("simpleRNN", options, RECURRENT, (call, settings) =>
    recur(call, settings, { op: "RNN", gates: [0], activations: [settings.activation] }),
  );
}

/** A gated recurrent unit over [batch, steps, features]. */
export function gru(options: GruOptions): Layer {
  return defineLayer("gru", options, { ...GATED, resetAfter: withDefault(flag, false) }, (call, settings) => {
    const { recurrentActivation, activation, resetAfter } = settings;
    return recur(call, settings, {
      op: "GRU",
      gates: [0, 1, 2],
      activations: [recurrentActivation, activation],
      resetAfter,
    });
  });
}

function withUnitForgetBias(fill: Fill, units: number): Fill {
  return (dims) => {
    const draw = fill(dims);
    return (random) => draw(random).fill(1, units, 2 * units);
  };
}

/** A long short-term memory over [batch, steps, features]. */
export function lstm(options: LstmOptions): Layer {
  return defineLayer("lstm", options, { ...GATED, unitForgetBias: withDefault(flag, false) }, (call, settings) => {
    const { units, recurrentActivation, activation, unitForgetBias, biasInitializer: fill } = settings;
    const biasInitializer = unitForgetBias ? withUnitForgetBias(fill, units) : fill;
    const activations = [recurrentActivation, activation, activation];
    return recur(call, { ...settings, biasInitializer }, { op: "LSTM", gates: [0, 3, 1, 2], activations });
  });
}
