// `predict` on more rows than fit in memory at once.
import { ARRAY_OF, bytesOf, type Feeds, type Tensor } from "../tensor.js";
import { invalid, mapValues } from "../util/check.js";
import { Arrays } from "./data.js";
import { chooseBatchSize, type FitSession } from "./fit-session.js";
import { rowRange } from "./rows.js";

interface Part {
  rows: number;
  outputs: Feeds;
}

/** The axes of an output that have each batch's size, while all others stay the same. */
function batchAxesOf(name: string, parts: Part[]): number[] {
  const dims = parts[0]?.outputs[name]?.dims ?? [];
  const fits = (axis: number) => (part: Part) => part.outputs[name]?.dims.join() === dims.with(axis, part.rows).join();
  return [...dims.keys()].filter((axis) => parts.every(fits(axis)));
}

function join(tensors: Tensor[], { type, dims }: Tensor, axis: number, rows: number): Tensor {
  const whole = dims.with(axis, rows);
  const data = new ARRAY_OF[type](whole.reduce((product, size) => product * size));
  const target = bytesOf(data);
  const runs = dims.slice(0, axis).reduce((product, size) => product * size, 1);
  let at = 0;
  for (let run = 0; run < runs; run++) {
    for (const tensor of tensors) {
      const bytes = tensor.data.byteLength / runs;
      target.set(bytesOf(tensor.data).subarray(run * bytes, (run + 1) * bytes), at);
      at += bytes;
    }
  }
  return { type, data, dims: whole };
}

export async function predictInBatches(
  session: FitSession,
  feeds: Feeds,
  wanted: number,
  predict: (batch: Feeds) => Promise<Feeds>,
): Promise<Feeds> {
  const { rows, info } = session.described;
  const data = new Arrays(feeds, "feeds", rows);
  const run = async (batch: Feeds): Promise<Part> => ({ rows: rows.count(batch), outputs: await predict(batch) });
  const parts: Part[] = [];
  for (const batch of data.batches({ epoch: 0, batchSize: chooseBatchSize(session, wanted, data.rows) })) {
    for (const piece of rows.split(batch)) parts.push(await run(piece));
  }
  const [first] = parts as [Part];
  if (parts.length === 1) return first.outputs;

  // Another axis may happen to have the batch's size. A batch of another size tells the two apart.
  const isAmbiguous = Object.keys(first.outputs).some((name) => batchAxesOf(name, parts).length > 1);
  const trials = isAmbiguous && !info.fixedBatchSize ? [await run(data.take(rowRange(0, first.rows > 1 ? 1 : 2)))] : [];
  return mapValues(first.outputs, (tensor, name) => {
    const axes = batchAxesOf(name, [...parts, ...trials]);
    // With a fixed size there can be no trial, and the inputs' axis is the likeliest.
    const axis = axes.find((each) => each === rows.counts(feeds)[0]?.axis) ?? axes[0];
    if (axis === undefined) {
      throw invalid(
        `The output "${name}" has no axis with a row for each example, so its batches cannot be joined. ` +
          "Name the others in outputs, or leave batchSize out.",
      );
    }
    return join(
      parts.map(({ outputs }) => outputs[name] as Tensor),
      tensor,
      axis,
      data.rows,
    );
  });
}
