// Traces a function of feeds and the model into the ONNX graph that the core differentiates.
import type { LossExpression } from "../session/losses.js";
import type { Tensor } from "../tensor.js";
import { callback, classOf, finite, flag, invalid, isRecord, mismatch, optional, options } from "../util/check.js";
import { recordOf } from "../util/check.js";
import { addOutput, type Edge, makeNode, neededBy, type Node } from "./graph/graph.js";
import { Names } from "./graph/names.js";
import { encodeModel } from "./graph/onnx.js";
import { checkOperand, type Operand, Value } from "./values/value.js";

/** A feed: either a tensor, or nested feeds whose members are read as in `feeds.chosen.labels`. */
export type Feed = Value & Readonly<Record<string, Value>>;

/** The feeds of a batch. Each name that the loss reads becomes one. */
export type LossFeeds<Name extends string = string> = Readonly<Record<Name, Feed>>;

/** How a loss runs the model. */
export interface ModelCallOptions {
  /** Runs it without LoRA and without a gradient. By default, false. */
  reference?: boolean;
}

/** The settings of {@link loss}. */
export interface ExpressionOptions {
  /** This loss's factor in the total. By default, 1. */
  weight?: number;
}

/**
 * Runs the model on values by its inputs' names, on nested feeds such as `feeds.anchor`, or on `feeds` themselves, and
 * gives its outputs by name.
 */
export type LossModel<Output extends string = string> = (
  inputs: Feed | Readonly<Record<string, Operand>>,
  options?: ModelCallOptions,
) => Readonly<Record<Output, Value>>;

const checkOptions = options({ weight: optional(finite) });
const checkCallOptions = options({ reference: optional(flag) });

/** Makes what `make` gives for a name once. `await` asks every object for "then", which is not a name of the user's. */
function byName<T>(made: Map<string, T>, make: (name: string) => T): (key: string | symbol) => T | undefined {
  return (key) => {
    if (typeof key === "symbol" || key === "then") return undefined;
    if (!made.has(key)) made.set(key, make(key));
    return made.get(key);
  };
}

/** An object that has every name, and so cannot list them. */
function withAnyName<T>(what: string, get: (key: string | symbol) => T | undefined): Record<string, T> {
  const refuse = (): never => {
    throw invalid(`The names of ${what} are not known while a loss is traced. Read each by its name.`);
  };
  return new Proxy({}, { get: (_, key) => get(key), ownKeys: refuse, has: refuse });
}

/** What one run of the user's function has read and called. */
class Trace {
  /** For each call of the model, the outputs that were read. */
  readonly #calls = new Map<Node, Map<string, Value>>();
  readonly #feed = byName(new Map<string, Feed>(), (name): Feed => {
    const value = new Value({ kind: "feed", name, trace: this });
    const get = (_: Value, key: string | symbol): unknown =>
      key in value || typeof key === "symbol" || key === "then"
        ? Reflect.get(value, key)
        : this.#feed(`${name}.${key}`);
    return (name.includes(".") ? value : new Proxy(value, { get })) as Feed;
  });

  readonly feeds = withAnyName("the feeds", this.#feed);

  readonly model = (inputs: unknown, settings?: unknown): Record<string, Value> => {
    const reference = checkCallOptions(settings, "model's options").reference || undefined;
    const part = this.#partOf(inputs);
    const given = part === undefined ? recordOf(checkOperand)(inputs, "model's inputs") : undefined;
    if (given && Object.keys(given).length === 0) throw invalid("model needs at least one input.");
    const attributes = { inputs: given && Object.keys(given), part, reference };
    const node = makeNode("model", "ontrain.Model", Object.values(given ?? {}), attributes);
    const outputs = new Map<string, Value>();
    this.#calls.set(node, outputs);
    return withAnyName(
      "the model's outputs",
      byName(outputs, () => new Value(addOutput(node, {}))),
    );
  };

  /** The name of the nested feeds that the model is given whole, if it is. */
  #partOf(inputs: unknown): string | undefined {
    if (inputs === this.feeds) return "";
    if (!(inputs instanceof Value)) return undefined;
    const { edge } = inputs;
    if (edge.kind === "feed" && edge.trace !== this) throw foreign();
    if (edge.kind === "feed" && !edge.name.includes(".")) return edge.name;
    throw invalid("model takes a value by the name of its input, as in model({ input: value }).");
  }

  /** Leaves a call of the model with the outputs that are needed. */
  #close(call: Node, needed: Edge[]): void {
    const read = this.#calls.get(call);
    if (!read) throw foreign();
    const used = [...read].filter(([, { edge }]) => needed.includes(edge));
    call.outputs = used.map(([, { edge }]) => edge);
    call.attributes.outputs = used.map(([name]) => name);
  }

  encode(result: Edge): Uint8Array<ArrayBuffer> {
    const { edges, nodes } = neededBy([result]);
    const calls = nodes.filter(({ domain, op }) => domain === "ontrain" && op === "Model");
    for (const call of calls) this.#close(call, edges);
    const names = new Names();
    const inputs = [];
    const stored = new Map<Edge, Tensor>();
    for (const edge of edges) {
      if (edge.kind === "node") continue;
      if (edge.kind === "constant") {
        stored.set(edge, edge.tensor);
        continue;
      }
      if (edge.kind === "weight") {
        throw invalid(`A loss cannot have weights, as ${edge.owner.kind} does. Make that layer a part of the model.`);
      }
      if (edge.kind !== "feed" || edge.trace !== this) throw foreign();
      if (calls.some(({ attributes }) => attributes.part === edge.name)) {
        throw invalid(
          `feeds.${edge.name} is used as a tensor, and is also given whole to model, as nested feeds. ` +
            `If it is a tensor, name its input: model({ input: feeds.${edge.name} }).`,
        );
      }
      names.reserve(edge, edge.name);
      inputs.push(edge);
    }
    if (calls.length === 0) {
      throw invalid("The loss does not depend on the model. Compute it from an output, as in model(feeds).logits.");
    }
    return encodeModel({ inputs, outputs: [result], nodes, stored, nameOf: names.nameOf });
  }
}

function foreign(): Error {
  return invalid("The loss uses a value of another loss, or of a model. Compute it from its own feeds and model.");
}

/**
 * Any loss, as an expression that the core differentiates. The function runs once, now, and must return a scalar.
 *
 * @typeParam Name - The feeds' names, if they are to be checked. `Output` is the same for the model's outputs.
 * @example
 * const loss = nn.loss((feeds, model) => model({ input: feeds.x }).output.sub(feeds.y).abs().mean());
 */
export function loss<Name extends string = string, Output extends string = string>(
  compute: (feeds: LossFeeds<Name>, model: LossModel<Output>) => Value,
  options?: ExpressionOptions,
): LossExpression {
  const { weight } = checkOptions(options, "loss's options");
  const trace = new Trace();
  const result = callback<unknown[]>()(compute, "The argument of loss")(trace.feeds, trace.model);
  if (classOf(result) === "Promise") {
    // The error below is the one to report.
    (result as Promise<unknown>).catch(() => undefined);
    throw invalid("The function of a loss cannot be async. It runs once, on values that hold no numbers.");
  }
  if (!(result instanceof Value)) {
    const hint = isRecord(result) ? "model(feeds).logits.mean()" : "return difference.square().mean()";
    throw mismatch("The result of a loss's function", `a value, as in ${hint}`, result);
  }
  return { type: "expression", graph: trace.encode(result.edge), ...(weight !== undefined && { weight }) };
}
