// Names a dataset's tensors as the model does. Without a model, the names are Hugging Face's.
import { labelFeed } from "../fit/classes.js";
import type { ModelDescription } from "../messages.js";
import { ARRAY_OF, bytesOf, type Feeds, type Tensor } from "../tensor.js";

type Model = ModelDescription | undefined;

/** The model's one input that must be fed, if there is just one. */
export function mainInput(model: Model, usual: string): string {
  const plain = model?.inputs.filter(({ name, role }) => role === "plain" && name !== "labels") ?? [];
  return plain.length === 1 ? (plain[0]?.name ?? usual) : usual;
}

export function labelFeeds(model: Model, labels: Tensor | undefined): Feeds {
  const name = model ? labelFeed(model) : "labels";
  return labels && name ? { [name]: labels } : {};
}

/** Tensors of one type and shape, along a new first axis. */
export function stack(tensors: readonly Tensor[]): Tensor {
  const [{ type, dims, data: first } = { type: "float32" as const, dims: [], data: [] }] = tensors;
  const data = new ARRAY_OF[type](tensors.length * first.length);
  tensors.forEach((each, index) => bytesOf(data).set(bytesOf(each.data), index * each.data.byteLength));
  return { type, data, dims: [tensors.length, ...dims] };
}

/** Rows of integers, filled up on the right to the longest, or to `least`. */
export function padded(rows: readonly ArrayLike<number>[], filler: number, least = 0): Tensor {
  const length = rows.reduce((longest, row) => Math.max(longest, row.length), least);
  const data = new BigInt64Array(rows.length * length).fill(BigInt(filler));
  rows.forEach((row, index) => data.set(Array.from(row, BigInt), index * length));
  return { type: "int64", data, dims: [rows.length, length] };
}

/** Token ids, and a mask if the model takes one. It fills in positions and token types itself. */
export function tokenFeeds(model: Model, rows: readonly ArrayLike<number>[], padId: number, least?: number): Feeds {
  const ids = { [mainInput(model, "input_ids")]: padded(rows, padId, least) };
  const isMask = ({ name, role }: ModelDescription["inputs"][number]) => role === "mask" || name === "attention_mask";
  const mask = model ? model.inputs.find(isMask)?.name : "attention_mask";
  if (!mask) return ids;
  const ones = rows.map(({ length }) => new Uint8Array(length).fill(1));
  return { ...ids, [mask]: padded(ones, 0, least) };
}
