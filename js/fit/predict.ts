// `predict`, which joins the outputs of its batches.
import { ARRAY_OF, bytesOf, type Feeds, sizeOf, type Tensor } from "../tensor.js";
import { invalid, mapValues } from "../util/check.js";
import { DatasetSource } from "./dataset.js";
import type { FitSession } from "./fit-session.js";
import { inferAtOnce, type Inference, inferInBatches, type Part, type Results } from "./inference.js";
import { rowRange } from "./rows.js";

/** The axes of an output that have each batch's size, while all others stay the same, unless examples are ragged. */
function batchAxesOf(name: string, parts: Part<Feeds>[], isRagged: boolean): number[] {
  const dims = parts[0]?.result[name]?.dims ?? [];
  const fits = (axis: number) => (part: Part<Feeds>) => {
    const own = part.result[name]?.dims ?? [];
    if (isRagged) return own.length === dims.length && own[axis] === part.rows.length;
    return own.join() === dims.with(axis, part.rows.length).join();
  };
  return [...dims.keys()].filter((axis) => parts.every(fits(axis)));
}

/** Puts each example in its place. Axes that differ between the parts are filled up with zeros. */
function join(name: string, parts: Part<Feeds>[], axis: number, count: number): Tensor {
  const tensors = parts.map(({ result }) => result[name] as Tensor);
  const [{ type, dims: some }] = tensors as [Tensor];
  const longest = (each: number): number => tensors.reduce((most, { dims }) => Math.max(most, dims[each] ?? 0), 0);
  const whole = some.map((_, each) => (each === axis ? count : longest(each)));
  const data = new ARRAY_OF[type](sizeOf(whole));
  const target = bytesOf(data);
  tensors.forEach(({ data: own, dims }, part) => {
    // The axes from `depth` on are copied in one piece.
    const depth = 1 + dims.findLastIndex((size, each) => each === axis || size !== whole[each]);
    const [source, bytes] = [bytesOf(own), sizeOf(dims.slice(depth)) * data.BYTES_PER_ELEMENT];
    let from = 0;
    const copy = (level: number, to: number): void => {
      if (level === depth) return target.set(source.subarray(from, (from += bytes)), to * bytes);
      for (let index = 0; index < (dims[level] ?? 0); index++) {
        copy(level + 1, to * (whole[level] ?? 0) + (level === axis ? (parts[part]?.rows[index] ?? 0) : index));
      }
    };
    copy(0, 0);
  });
  return { type, data, dims: whole };
}

async function joinAll(
  { count, parts, axis: inputAxis, run }: Results<Feeds>,
  isFixed: boolean,
  isRagged: boolean,
): Promise<Feeds> {
  const [first] = parts as [Part<Feeds>];
  if (parts.length === 1) return first.result;
  const trials: Part<Feeds>[] = [];
  const axesOf = (name: string): number[] => batchAxesOf(name, [...parts, ...trials], isRagged);
  // Another axis may happen to have the batch's size. A batch of another size tells the two apart.
  if (!isFixed && Object.keys(first.result).some((name) => axesOf(name).length > 1)) {
    trials.push(await run(rowRange(0, first.rows.length > 1 ? 1 : 2)));
  }
  return mapValues(first.result, (_, name) => {
    const axes = axesOf(name);
    // With a fixed size there can be no trial, and the inputs' axis is the likeliest.
    const axis = axes.find((each) => each === inputAxis) ?? axes[0];
    if (axis !== undefined && (axes.length === 1 || isFixed)) return join(name, parts, axis, count);
    throw invalid(
      `The output "${name}" has no axis with a row for each example, so its batches cannot be joined. ` +
        "Name the others in outputs, or predict in one batch.",
    );
  });
}

export function predict(session: FitSession, inference: Inference<Feeds>): Promise<Feeds> {
  const { examples, batchSize } = inference;
  const isDataset = examples instanceof DatasetSource;
  if (!isDataset && batchSize === undefined) return session.handle.run(inferAtOnce(examples, inference));
  return inferInBatches(session, inference, (results) =>
    joinAll(results, !!session.described.info.fixedBatchSize, isDataset),
  );
}
