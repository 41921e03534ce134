// Keeps a class's number the same in all the data that a session sees. Classes are matched by name.
import type { ModelDescription } from "../messages.js";
import type { Feeds } from "../tensor.js";
import { invalid } from "../util/check.js";
import type { FitSession } from "./fit-session.js";

/** Data, as far as its classes go. */
interface Labelled {
  readonly name: string;
  readonly classes: readonly string[] | undefined;
}

const listOf = (names: readonly string[]): string =>
  JSON.stringify(names.slice(0, 12)) + (names.length > 12 ? "…" : "");

/** The feed that takes a dataset's labels. Undefined if the session has no use for any. */
export function labelFeed({ inputs, targets }: ModelDescription): string | undefined {
  if (targets.length === 1) return targets[0]?.name;
  return targets.length > 0 || inputs.some(({ name }) => name === "labels") ? "labels" : undefined;
}

/** The session's own class names, or else those of the data that it was trained on. */
export function classesOf(session: FitSession): readonly string[] | undefined {
  const { underWay, classes } = session.provenance;
  return session.described.info.description.classes ?? underWay?.classes ?? classes;
}

/** What a session without names of its own calls its classes once it trains on these. They may add to all the old. */
export function classesAfter(session: FitSession, given: readonly string[] = []): string[] | undefined {
  if (session.described.info.description.classes) return undefined;
  const known = classesOf(session) ?? [];
  const all = [...new Set([...known, ...given])];
  if (all.length === 0) return undefined;
  return all.length === given.length ? all : [...known];
}

/** The session's number for each class of `data`. Undefined if those are the data's own. */
export function classNumbers(session: FitSession, { name, classes }: Labelled): number[] | undefined {
  if (!classes) return undefined;
  const { losses } = session.described.info.description;
  if (classes.length > 2 && losses.length > 0 && losses.every(({ output, takes }) => output && !takes)) {
    session.described.warn(
      `The labels of ${name} are the names of ${String(classes.length)} classes, ${listOf(classes)}, but the loss takes ` +
        "values, so it gets their positions in that list. Give numbers as labels, or use the loss crossEntropy.",
    );
  }
  const known = classesOf(session);
  if (!known) {
    session.described.warn(
      `The session has no class names, so it takes those of ${name} to be its classes in this order: ` +
        `${listOf(classes)}. If they are not, give the dataset all the model's classes, in the model's order, or name them in head.classes.`,
    );
    return undefined;
  }
  const numberOf = new Map(known.map((each, index) => [each, index]));
  const unknown = classes.filter((each) => !numberOf.has(each));
  if (unknown.length > 0) {
    throw invalid(
      `${name} has the classes ${listOf(unknown)}, which are not among the session's: ${listOf(known)}. ` +
        "Mend the labels, or name all the classes from the start, in head.classes or in the training data's classes.",
    );
  }
  const numbers = classes.map((each) => numberOf.get(each) ?? 0);
  return numbers.every((number, index) => number === index) ? undefined : numbers;
}

/** A label of 1 would be the second class, which is not the one called "1". */
function warnOfNumbers(session: FitSession, { name }: Labelled): void {
  const known = classesOf(session) ?? [];
  if (known.some((each) => !/^\d+$/.test(each)) || known.every((each, index) => Number(each) === index)) return;
  session.described.warn(
    `The labels of ${name} are numbers, which are taken for positions among the session's classes, ${listOf(known)}. ` +
      "If they are those names, give them as strings.",
  );
}

/** Changes the labels of a batch of `data` to the session's numbers. */
export function renumber(session: FitSession, data: Labelled, batch: Feeds): Feeds {
  const numbers = classNumbers(session, data);
  const feed = labelFeed(session.described.info.description) ?? "";
  const labels = batch[feed];
  if (labels && !data.classes) warnOfNumbers(session, data);
  if (!numbers) return batch;
  const values = Array.from<number | bigint, number>(labels?.data ?? [], Number);
  const classAxis = labels?.dims.lastIndexOf(numbers.length) ?? 0;
  const mayBeFlags = classAxis > 0 && numbers.length > 1 && values.every((value) => value === 0 || value === 1);
  if (!labels || mayBeFlags || labels.type === "float32") {
    throw invalid(
      `${data.name}.classes differ from the session's, ${listOf(classesOf(session) ?? [])}, and its targets are not ` +
        "plain class numbers that could be changed. Give it the session's classes, in that order.",
    );
  }
  const renumbered = Int32Array.from(values, (value) => numbers[value] ?? value);
  return { ...batch, [feed]: { type: "int32", data: renumbered, dims: labels.dims } };
}
