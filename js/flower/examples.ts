// How many examples some data has, by which the server weighs a node's reply.
import type { Data, Dataset } from "../fit/types.js";
import type { InputInfo, ModelDescription } from "../messages.js";
import type { NestedFeeds, Tensor } from "../tensor.js";

const isTensor = (value: NestedFeeds[string]): value is Tensor => typeof value.type === "string";
export const isDataset = (data: Data): data is Dataset => "batch" in data && typeof data.batch === "function";

function rowsOf(feeds: NestedFeeds, inputs: readonly InputInfo[]): number {
  for (const [name, value] of Object.entries(feeds)) {
    if (!isTensor(value)) return rowsOf(value, inputs);
    const { batchAxis = 0 } = inputs.find((input) => name === input.name || name.endsWith(`.${input.name}`)) ?? {};
    const rows = batchAxis === null ? undefined : value.dims[Math.min(batchAxis, value.dims.length - 1)];
    if (rows !== undefined) return rows;
  }
  return 1;
}

/** Gives `data` to `use`, and counts its examples. Those of a function are counted as its first epoch goes by. */
export async function counting<T>(
  data: Data,
  model: ModelDescription,
  use: (data: Data) => Promise<T>,
): Promise<[result: T, examples: number]> {
  const inputs = [...model.inputs, ...model.targets];
  if (typeof data !== "function") return [await use(data), isDataset(data) ? data.length : rowsOf(data, inputs)];
  let examples = 0;
  const result = await use(async function* (epoch) {
    for await (const batch of await Promise.resolve(data(epoch))) {
      if (epoch === 0) examples += rowsOf(batch, inputs);
      yield batch;
    }
  });
  return [result, examples];
}
