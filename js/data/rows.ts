import type { Tensor } from "../tensor.js";
import { arrayOf, fields, invalid, mismatch, nonEmpty, oneOf, optional, withDefault } from "../util/check.js";
import { labelFeeds, mainInput, stack } from "./feeds.js";
import {
  checkArrays,
  checkClasses,
  classFields,
  type ClassOptions,
  type LabelledDataset,
  targetsOf,
} from "./labels.js";
import { checkRecords, type Fields, fingerprintOf, pick, recordName } from "./records.js";

/** What {@link rows} takes. */
export interface RowOptions extends ClassOptions {
  /** The columns of numbers that make an example, in order; or the one column that holds each example as an array. */
  features: readonly string[] | string;
  /** The column of labels. Leave it out for data to predict on. */
  label?: string;
  /** The model's input. By default its only one. */
  input?: string;
  /** By default `"float32"`. An embedding takes its ids as `"int64"`. */
  type?: "float32" | "int64";
}

const checkOptions = fields({
  features: (value, name) => (typeof value === "string" ? nonEmpty : arrayOf(nonEmpty))(value, name),
  label: optional(nonEmpty),
  input: optional(nonEmpty),
  type: withDefault(oneOf("float32", "int64"), "float32"),
  classes: checkClasses,
});

function cellOf(record: Fields, index: number, column: string): unknown {
  const cell = record[column];
  if (cell !== undefined && cell !== null && !(typeof cell === "string" && cell.trim() === "")) return cell;
  const columns = Object.keys(record).map((key) => JSON.stringify(key));
  const hint = column in record ? "Fill it in, or leave the record out" : `Its columns are ${columns.join(", ")}`;
  throw invalid(`${recordName(index, column)} is missing. ${hint}.`);
}

/** A CSV parser gives numbers as strings. */
function numberOf(record: Fields, index: number, column: string): number {
  const cell = cellOf(record, index, column);
  const number = typeof cell === "object" || typeof cell === "symbol" ? NaN : Number(cell);
  if (!Number.isFinite(Math.fround(number))) throw mismatch(recordName(index, column), "a finite number", cell);
  return number;
}

function examplesOf(records: Fields[], features: string | string[]): Tensor[] {
  if (typeof features === "string") {
    const cells = records.map((record, index) => cellOf(record, index, features));
    return checkArrays(cells, (index) => recordName(index, features));
  }
  if (features.length === 0) throw invalid("options.features is empty. Name at least one column.");
  return records.map((record, index) => ({
    type: "float32",
    data: Float32Array.from(features, (column) => numberOf(record, index, column)),
    dims: [features.length],
  }));
}

/** Larger numbers have been rounded on the way. */
function asIds({ data, dims }: Tensor, index: number): Tensor {
  const values = data as Float32Array;
  const wrong = values.find((value) => !Number.isInteger(value) || Math.abs(value) >= 2 ** 24);
  if (wrong !== undefined) throw mismatch(`A feature of ${recordName(index)}`, "a whole number below 2²⁴", wrong);
  return { type: "int64", data: BigInt64Array.from(values, BigInt), dims };
}

/**
 * A dataset from a table. The numbers are fed as they are.
 *
 * @example
 * const flowers = rows(records, { features: ["length", "width"], label: "species" });
 */
export function rows(records: readonly object[], options: RowOptions): LabelledDataset {
  const checked = checkRecords(records);
  const { features, label, input, type, classes } = checkOptions(options, "options");
  if (label && [features].flat().includes(label)) throw invalid(`The label "${label}" is among options.features too.`);
  const floats = examplesOf(checked, features);
  const examples = type === "int64" ? floats.map(asIds) : floats;
  const labels = label ? checked.map((record, index) => cellOf(record, index, label)) : [];
  const targets = targetsOf(labels, (index) => recordName(index, label), classes);
  return {
    length: examples.length,
    ...classFields(classes, targets.classes),
    warnings: targets.warnings,
    fingerprint: fingerprintOf([examples[0]?.dims, ...examples.map(({ data }) => data), ...targets.content]),
    batch: (indices, { model }) => ({
      [input ?? mainInput(model, "input")]: stack(pick(examples, indices)),
      ...labelFeeds(model, targets.take(indices)),
    }),
  };
}
