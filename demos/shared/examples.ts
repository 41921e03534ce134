// From labelled examples to a run: which of them are held out, and how long to train.
import { count } from "./format.js";
import { Problem } from "./problem.js";

export interface Labelled {
  label: string;
}

export interface Split<Example> {
  classes: string[];
  training: Example[];
  heldOut: Example[];
  /** The examples that repeat another. */
  repeats: number;
}

const MAX_CLASSES = 50;
export const HELD_OUT_EVERY = 5;

/** As `Map.groupBy`, which the oldest browsers that the library supports lack. */
export function groupBy<T, Key>(items: readonly T[], keyOf: (item: T, index: number) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const [index, item] of items.entries()) {
    const key = keyOf(item, index);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** Labels that differ only in case, the width of their letters or a final full stop are one class. */
export function classKey(label: string): string {
  return label
    .normalize("NFKC")
    .toLowerCase()
    .replace(/(?<=\p{L})\.$/u, "");
}

/** Gives each class its commonest spelling. */
export function withOneSpelling<Example extends Labelled>(examples: readonly Example[]): Example[] {
  const bySpelling = [...groupBy(examples, ({ label }) => label)].sort(([, a], [, b]) => b.length - a.length);
  const spellings = new Map(bySpelling.toReversed().map(([label]) => [classKey(label), label]));
  return examples.map((example) => ({ ...example, label: spellings.get(classKey(example.label))! }));
}

export function checkClasses<Example extends Labelled>(examples: Example[]): Example[] {
  const { size } = new Set(examples.map(({ label }) => label));
  if (size < 2) throw new Problem("Training needs examples of at least two classes.");
  if (size > MAX_CLASSES) {
    throw new Problem(`These examples have ${count(size, "class", "classes")}. This demo takes up to ${MAX_CLASSES}.`);
  }
  return examples;
}

/**
 * Holds out every fifth example of each class. Those with the same `originalOf` are one example: a score for what the
 * model has trained on would mislead.
 */
export function split<Example extends Labelled>(
  examples: readonly Example[],
  originalOf: (example: Example, index: number) => unknown,
): Split<Example> {
  const groups = groupBy(examples, originalOf);
  const [training, heldOut]: [Example[], Example[]] = [[], []];
  const sizes = new Map(examples.map(({ label }) => [label, 0]));
  for (const group of groups.values()) {
    const first = group[0]!;
    const isAgreed = group.every(({ label }) => label === first.label);
    if (isAgreed) sizes.set(first.label, sizes.get(first.label)! + 1);
    if (isAgreed && sizes.get(first.label)! % HELD_OUT_EVERY === 0) heldOut.push(first);
    else for (const example of group) training.push(example);
  }
  return { classes: [...sizes.keys()], training, heldOut, repeats: examples.length - groups.size };
}

/** Enough epochs for so many steps, so that a few examples are learned as well as many. */
export function epochsFor(steps: number, { length }: { length: number }, batchSize: number): number {
  return Math.max(2, Math.round(steps / Math.ceil(length / batchSize)));
}
