// What all layers have in common: their options, their inputs, and weights that exist once.
import { arrayOf, type Check, fields, flag, invalid, optional, satisfying, withDefault } from "../../util/check.js";
import { countOf, type Dims, isFixed, show } from "../graph/dims.js";
import { type Edge, neededBy, type Owner, type Role } from "../graph/graph.js";
import { checkValue, Value } from "../values/value.js";
import type { Fill } from "./initializers.js";

/** Applies a layer to its inputs, given one by one or in an array. Each use shares the same weights. */
export type Layer = (...inputs: (Value | readonly Value[])[]) => Value;

/** What every layer takes. */
export interface LayerOptions {
  /** Begins the names of its weights, as in "name/kernel". By default, its kind and a number, as in "dense_1". */
  name?: string;
  /** If false, its weights are stored as constants, which train only by their exact names. By default, true. */
  trainable?: boolean;
}

const MOST_WEIGHTS = 2 ** 29;

/** @internal */
export type Shaped = Edge & { dims: Dims };

/**
 * One use of a layer.
 * @internal
 */
export class Call {
  /** The layer's kind and name, for errors. */
  readonly label: string;
  readonly inputs: Edge[];
  readonly #owner: Owner;
  readonly #prefix: string;
  readonly #trainable: boolean;

  constructor(owner: Owner, inputs: Edge[], trainable: boolean, prefix = "") {
    this.label = owner.name === undefined ? owner.kind : `${owner.kind} "${owner.name}"`;
    this.inputs = inputs;
    this.#owner = owner;
    this.#prefix = prefix;
    this.#trainable = trainable;
  }

  error(problem: string): Error {
    return invalid(`${this.label}: ${problem}`);
  }

  /** The only input. */
  get input(): Edge {
    const [first] = this.inputs;
    if (first && this.inputs.length === 1) return first;
    throw this.error(`it takes one input, but it is given ${this.inputs.length}.`);
  }

  /** An input whose shape is known, and has these axes after the batch's. "..." stands for any number of them. */
  shaped(axes: string[] = ["..."], x = this.input): Shaped {
    if (!x.dims) {
      throw this.error(
        "the shape of its input is not known. In a loss none is, and a layer with weights belongs in the model. " +
          "After nn.op, give that operator's shape in its options.",
      );
    }
    const fits = axes.includes("...") ? x.dims.length >= axes.length : x.dims.length === axes.length + 1;
    if (fits) return x as Shaped;
    throw this.error(`its input must have the shape [batch, ${axes.join(", ")}], but it has ${show(x.dims)}.`);
  }

  /** The size of an axis that must not vary. */
  size({ dims }: Shaped, axis = -1): number {
    const size = dims.at(axis);
    if (isFixed(size)) return size;
    throw this.error(`axis ${axis} of its input must have a fixed size, but the shape is ${show(dims)}.`);
  }

  /** The layer's weight of this name, which its first use makes. */
  weight(name: string, dims: number[], fill: Fill, role: Role = "weight"): Edge {
    const { weights } = this.#owner;
    const path = this.#prefix + name;
    if ((countOf(dims) ?? 0) > MOST_WEIGHTS) {
      throw this.error(
        `its ${path} would be ${show(dims)}, which is more than the 2 GiB that a model's file can hold.`,
      );
    }
    const edge = weights.get(path) ?? {
      kind: "weight",
      type: "float32",
      dims,
      owner: this.#owner,
      name: path,
      role: role === "weight" && !this.#trainable ? "constant" : role,
      draw: fill(dims),
    };
    if (show(edge.dims ?? []) !== show(dims)) {
      throw this.error(
        `its ${path} is ${show(edge.dims ?? [])} from an earlier use, but this one needs ${show(dims)}.`,
      );
    }
    weights.set(path, edge);
    return edge;
  }

  /** Applies a wrapped layer, whose weights become this one's. */
  wrap({ build, trainable }: Definition, x: Edge, prefix = ""): Edge {
    return build(new Call(this.#owner, [x], this.#trainable && trainable, this.#prefix + prefix));
  }
}

/** @internal */
export interface Definition {
  owner: Owner;
  trainable: boolean;
  build: (call: Call) => Edge;
}

const definitions = new WeakMap<object, Definition>();

/** @internal */
export const definitionOf = (layer: unknown): Definition | undefined =>
  typeof layer === "function" ? definitions.get(layer) : undefined;

/**
 * Names are listed one to a line in a model's metadata.
 * @internal
 */
export const checkName = satisfying(
  "a name of one line",
  (value): value is string => typeof value === "string" && /^.+$/.test(value),
);

const COMMON = { name: optional(checkName), trainable: withDefault(flag, true) };

type Checks = Record<string, Check<unknown>>;

/** @internal */
export type Settings<C extends Checks> = { [K in keyof C]: ReturnType<C[K]> };

/**
 * Checks a layer's options now, and calls `build` for each use.
 * @internal
 */
export function defineLayer<C extends Checks>(
  kind: string,
  options: unknown,
  checks: C,
  build: (call: Call, settings: Settings<C>) => Edge,
): Layer {
  if (options instanceof Value || Array.isArray(options)) {
    throw invalid(`${kind} takes options, and gives the layer to apply: nn.${kind}(options)(input).`);
  }
  const checked = withDefault(fields({ ...COMMON, ...checks }), {})(options, `${kind}'s options`);
  const settings = checked as Settings<C> & Settings<typeof COMMON>;
  const owner: Owner = { kind, name: settings.name, weights: new Map() };
  const layer: Layer = (...given) => {
    const inputs = arrayOf(checkValue)(given.flat(), `${kind}'s inputs`);
    const output = build(new Call(owner, inputs, settings.trainable), settings);
    for (const node of neededBy([output], inputs).nodes) node.owner = owner;
    return new Value(output);
  };
  definitions.set(layer, { owner, trainable: settings.trainable, build: (call) => build(call, settings) });
  return layer;
}
