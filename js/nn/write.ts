// Writes the graph behind some outputs as a model that declares its weights.
import { type Tensor, tensor } from "../tensor.js";
import { invalid } from "../util/check.js";
import { apply, type Edge, neededBy, type Node, type Owner, type Role, type Weight } from "./graph/graph.js";
import { Names } from "./graph/names.js";
import { encodeModel } from "./graph/onnx.js";
import { float } from "./graph/ops.js";

/** Gives the elements of the weight that has this name in the model. */
export type WeightSource = (name: string, weight: Weight) => Float32Array;

/** Gives a function for a layer's name: its own, or else its kind and its number among those of that kind. */
function nameLayers(edges: Edge[], nodes: Node[]): (owner: Owner) => string {
  const names = new Names();
  const weighted = new Set(edges.flatMap((edge) => (edge.kind === "weight" ? edge.owner : [])));
  // A layer without weights may repeat a name, as those of nested models do.
  for (const owner of weighted) if (owner.name !== undefined) names.reserve(owner, owner.name);
  const nameOf = (owner: Owner): string => owner.name ?? names.numbered(owner, owner.kind);
  for (const { owner } of nodes) if (owner) nameOf(owner);
  return nameOf;
}

/** A model's output is a node's, has a type, and has one name. */
function distinct(results: Edge[]): Edge[] {
  return results.map((edge, at) => {
    if (!edge.type) return float(edge);
    return edge.kind === "node" && results.indexOf(edge) === at ? edge : apply("output", "Identity", [edge], edge);
  });
}

export function writeModel(results: Record<string, Edge>, source: WeightSource): Uint8Array<ArrayBuffer> {
  const outputs = distinct(Object.values(results));
  const { edges, nodes } = neededBy(outputs);
  if (nodes.some(({ op, domain }) => domain === "ontrain" && op === "Detach")) {
    throw invalid("detach is only for losses, since ONNX has no operator for it. To freeze weights, use trainable.");
  }
  if (
    edges.some(({ kind }) => kind === "feed") ||
    nodes.some(({ op, domain }) => domain === "ontrain" && op === "Model")
  ) {
    throw invalid("The model uses a value of a loss. Compute its outputs from nn.input.");
  }
  const inputs = edges.filter((edge) => edge.kind === "input").toSorted((a, b) => a.order - b.order);
  if (inputs.length === 0) throw invalid("The model's outputs depend on no input. Compute them from nn.input.");

  const names = new Names();
  const layerName = nameLayers(edges, nodes);
  for (const input of inputs) names.reserve(input, input.name);
  Object.keys(results).forEach((name, at) => names.reserve(outputs[at] as Edge, name));
  for (const edge of edges) if (edge.kind === "weight") names.reserve(edge, `${layerName(edge.owner)}/${edge.name}`);
  // The core takes what comes before the slash for the module, which patterns and LoRA's targets name.
  for (const node of nodes) if (node.owner) names.numbered(node, `${layerName(node.owner)}/${node.op}`);

  const stored = new Map<Edge, Tensor>();
  const roles: Record<Role, string[]> = { weight: [], constant: [], statistic: [] };
  for (const edge of edges) {
    if (edge.kind !== "weight" && edge.kind !== "constant") continue;
    const name = names.nameOf(edge);
    stored.set(edge, edge.kind === "weight" ? tensor(source(name, edge), edge.dims) : edge.tensor);
    if (edge.type === "float32") roles[edge.kind === "weight" ? edge.role : "constant"].push(name);
  }
  const metadata = { "ontrain.weights": roles.weight.join("\n"), "ontrain.constants": roles.constant.join("\n") };
  return encodeModel({ inputs, outputs, nodes, stored, metadata, nameOf: names.nameOf });
}
