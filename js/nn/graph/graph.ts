// A graph is its results: each edge knows what made it, so nothing is recorded anywhere else.
import type { DataType, Tensor } from "../../tensor.js";
import type { Dims } from "./dims.js";

/** The value of an operator's attribute. A boolean is written as 0 or 1. */
export type Attribute = number | boolean | string | readonly number[] | readonly string[] | Tensor;

/** What is known of a tensor before the graph runs. In a loss, that is little. */
export interface Known {
  type?: DataType | undefined;
  dims?: Dims | undefined;
}

export interface Node {
  op: string;
  domain: string;
  /** What made the node, such as "sub". Its name begins with this, since the core's errors quote names. */
  label: string;
  /** An optional input that is left out is undefined. */
  inputs: (Edge | undefined)[];
  outputs: Edge[];
  attributes: Record<string, Attribute | undefined>;
  owner?: Owner;
}

/** A layer, which may be used several times. */
export interface Owner {
  kind: string;
  name: string | undefined;
  weights: Map<string, Edge>;
}

export type Role = "weight" | "statistic" | "constant";

/** A layer's tensor. Its elements are drawn when a model is written, since they depend on that model's seed. */
export interface Weight {
  kind: "weight";
  owner: Owner;
  name: string;
  dims: number[];
  role: Role;
  draw: (random: () => number) => Float32Array;
}

export type Origin =
  | Weight
  | { kind: "input"; name: string; order: number }
  | { kind: "feed"; name: string; trace: object }
  | { kind: "constant"; tensor: Tensor }
  | { kind: "node"; node: Node };

export type Edge = Known & Origin;

/** Adds an output to a node. */
export function addOutput(node: Node, { type, dims }: Known): Edge {
  const edge: Edge = { kind: "node", node, type, dims };
  node.outputs.push(edge);
  return edge;
}

/** The only output of a new node. `op` may begin with a domain, as in "com.microsoft.Gelu". */
export function apply(
  label: string,
  op: string,
  inputs: Node["inputs"],
  known: Known,
  attributes: Node["attributes"] = {},
): Edge {
  return addOutput(makeNode(label, op, inputs, attributes), known);
}

export function makeNode(label: string, op: string, inputs: Node["inputs"], attributes: Node["attributes"]): Node {
  const dot = op.lastIndexOf(".");
  return { label, op: op.slice(dot + 1), domain: op.slice(0, Math.max(dot, 0)), inputs, outputs: [], attributes };
}

export function constant(tensor: Tensor): Edge {
  return { kind: "constant", tensor, type: tensor.type, dims: tensor.dims };
}

/** The edges and nodes that `results` need beyond those `given`, each after all that it needs. It does not recurse. */
export function neededBy(results: Edge[], given: Edge[] = []): { edges: Edge[]; nodes: Node[] } {
  const edges = new Set(given);
  const nodes = new Set<Node>();
  const stack = results.filter((edge) => !edges.has(edge)).toReversed();
  for (let edge = stack.at(-1); edge; edge = stack.at(-1)) {
    const waiting = edge.kind === "node" ? edge.node.inputs.find((input) => input && !edges.has(input)) : undefined;
    if (waiting) {
      stack.push(waiting);
      continue;
    }
    stack.pop();
    edges.add(edge);
    if (edge.kind === "node") nodes.add(edge.node);
  }
  return { edges: [...edges], nodes: [...nodes] };
}
