import { fields } from "../util/check.js";
import { labelFeeds } from "./feeds.js";
import { checkClasses, classFields, type ClassOptions, type Label, type LabelledDataset, targetsOf } from "./labels.js";
import { checkRecords, fingerprintOf, pick, recordName } from "./records.js";
import { Encoder, TEXT_OPTIONS, type TextOptions } from "./tokenizer.js";

/** An example for {@link texts}. */
export interface TextRecord {
  /** What the model reads. */
  text: string;
  /** Leave it out of data to predict on. */
  label?: Label;
}

const checkOptions = fields({ ...TEXT_OPTIONS, classes: checkClasses });

/**
 * A dataset of texts, each with one label.
 *
 * @example
 * const reviews = texts([{ text: "A joy.", label: "good" }, { text: "Dull.", label: "bad" }], { tokenizer });
 */
export function texts(records: readonly TextRecord[], options: TextOptions & ClassOptions): LabelledDataset {
  const checked = checkRecords(records);
  const { classes, ...settings } = checkOptions(options, "options");
  const encoder = new Encoder(settings, checked.length);
  const sequences = checked.map(({ text }, index) => encoder.sequence(text, index, "text"));
  const labels = checked.map(({ label }) => label);
  const targets = targetsOf(labels, (index) => recordName(index, "label"), classes);
  return {
    length: sequences.length,
    ...classFields(classes, targets.classes),
    sizes: sequences.map(({ ids }) => ids.length),
    warnings: [...encoder.warnings.list(), ...targets.warnings],
    fingerprint: fingerprintOf([...encoder.content(sequences), ...targets.content]),
    batch: (indices, { model }) => ({
      ...encoder.inputs(model, pick(sequences, indices)),
      ...labelFeeds(model, targets.take(indices)),
    }),
  };
}
