// From the records' labels to classes and targets.
import type { Dataset } from "../fit/types.js";
import { type Tensor, tensor, tensorFrom } from "../tensor.js";
import { arrayOf, finite, invalid, mismatch, nonEmpty, optional } from "../util/check.js";
import { stack } from "./feeds.js";
import { pick } from "./records.js";

/** The name of a class; a class's number or a value to predict; or several values. `true` and `false` are names. */
export type Label = string | boolean | number | readonly number[];

/** For the datasets that take labels. */
export interface ClassOptions {
  /** All the classes, in the order of their numbers. By default, the names that occur, sorted. */
  classes?: readonly string[];
}

/** A dataset of `ontrain/data`. */
export interface LabelledDataset extends Dataset {
  /** What the labels' numbers stand for, if the labels are names. It suits `head.classes`. */
  readonly classes: string[] | undefined;
}

export const checkClasses = optional((value, name) => {
  const classes = arrayOf(nonEmpty)(value, name);
  const twice = classes.find((each, index) => classes.indexOf(each) !== index);
  if (twice !== undefined) throw invalid(`${name} has ${JSON.stringify(twice)} twice.`);
  return classes;
});

const isName = (value: unknown): boolean => typeof value === "string" || typeof value === "boolean";

/** Whole numbers come first and by value, so that "0" to "11" are the classes 0 to 11. It depends on no locale. */
function byName(a: string, b: string): number {
  const valueOf = (name: string): number => (/^\d+$/.test(name) ? Number(name) : Infinity);
  return valueOf(a) - valueOf(b) || (a < b ? -1 : 1);
}

/** Doubts about names that nobody has listed. */
function doubtsOf(classes: string[]): string[] {
  const alike = new Map<string, string[]>();
  for (const name of classes) {
    const key = name.normalize().toLowerCase().replaceAll(/\s/g, "");
    alike.set(key, [...(alike.get(key) ?? []), JSON.stringify(name)]);
  }
  const twins = [...alike.values()].filter(({ length }) => length > 1).map((names) => names.join(" and "));
  const doubts =
    twins.length > 0 ? [`Labels that differ only in case or spaces are separate classes: ${twins.join("; ")}.`] : [];
  const numbers = classes.map(Number);
  const words = classes.filter((name) => !/^\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*$/i.test(name));
  if (words.length > 0 && 2 * words.length < classes.length) {
    doubts.push(
      `Most labels are numbers, but not ${JSON.stringify(words[0])}, and each is taken for the name of a class.`,
    );
  } else if (words.length === 0 && !numbers.every((each) => Number.isInteger(each) && each <= classes.length)) {
    doubts.push(
      `The labels are numbers in strings, which make ${String(classes.length)} classes. To predict values, give numbers.`,
    );
  }
  return doubts.map((doubt) => `${doubt} If that is meant, list them in the option classes.`);
}

export interface Classes {
  classes: string[] | undefined;
  /** Each label's class or value. */
  numbers: number[];
  warnings: string[];
}

/** For labels that are all names, or all numbers. `nameOf` says where one is. */
export function numberLabels(
  labels: unknown[],
  nameOf: (index: number) => string,
  given: string[] | undefined,
): Classes {
  if (!isName(labels[0])) {
    const numbers = labels.map((label, index) => {
      const number = finite(label, nameOf(index));
      if (given && given[number] === undefined)
        throw mismatch(nameOf(index), "the number of one of options.classes", label);
      return number;
    });
    return { classes: given, numbers, warnings: [] };
  }
  const names = labels.map((label, index) => {
    if (!isName(label) || String(label).trim() === "") throw mismatch(nameOf(index), "the name of a class", label);
    return String(label);
  });
  const classes = given ?? [...new Set(names)].sort(byName);
  const numberOf = new Map(classes.map((name, index) => [name, index]));
  const numbers = names.map((name, index) => {
    const number = numberOf.get(name);
    if (number === undefined) throw mismatch(nameOf(index), "one of options.classes", name);
    return number;
  });
  return { classes, numbers, warnings: given ? [] : doubtsOf(classes) };
}

/** What a dataset says of its classes, from those that its options list and those that its labels came to. */
export function classFields(given: string[] | undefined, found: string[] | undefined) {
  return { classes: found ?? given, classesInferred: !given && !!found };
}

/** Finite numbers in arrays of one shape. */
export function checkArrays(values: unknown[], nameOf: (index: number) => string): Tensor[] {
  let shape: string | undefined;
  return values.map((value, index) => {
    const { type, data, dims } = tensorFrom(value, nameOf(index), undefined, "float32");
    shape ??= dims.join(", ");
    if (dims.join(", ") !== shape) {
      throw invalid(`${nameOf(index)} has the shape [${dims.join(", ")}], but ${nameOf(0)} has [${shape}].`);
    }
    if (!(data as Float32Array).every(Number.isFinite))
      throw invalid(`${nameOf(index)} holds a number that is not finite.`);
    return { type, dims, data: data.slice() };
  });
}

/** One label for each record. */
export interface Targets extends Omit<Classes, "numbers"> {
  /** Undefined if no record has a label. */
  take(indices: readonly number[]): Tensor | undefined;
  /** For the fingerprint. */
  content: unknown[];
}

export function targetsOf(labels: unknown[], nameOf: (index: number) => string, given: string[] | undefined): Targets {
  const [missing, present] = [true, false].map((wanted) =>
    labels.findIndex((label) => (label === undefined || label === null) === wanted),
  ) as [number, number];
  if (present < 0) return { classes: given, warnings: [], take: () => undefined, content: [] };
  if (missing >= 0)
    throw invalid(`${nameOf(missing)} is missing, but ${nameOf(present)} is not. Label all records or none.`);
  if (typeof labels[0] === "object") {
    const arrays = checkArrays(labels, nameOf);
    if (given && arrays[0]?.dims.join() !== String(given.length)) {
      throw invalid(`${nameOf(0)} must have a number for each of the ${String(given.length)} options.classes.`);
    }
    const content = [given, ...arrays.map(({ data }) => data)];
    return { classes: given, warnings: [], take: (indices) => stack(pick(arrays, indices)), content };
  }
  const { classes, numbers, warnings } = numberLabels(labels, nameOf, given);
  const type = numbers.every(Number.isSafeInteger) ? "int64" : "float32";
  const take = (indices: readonly number[]): Tensor => tensor(pick(numbers, indices), undefined, type);
  return { classes, warnings, take, content: [classes, numbers] };
}
