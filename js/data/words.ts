import { arrayOf, fields, integer, invalid } from "../util/check.js";
import { checkClasses, classFields, type ClassOptions, type LabelledDataset, numberLabels } from "./labels.js";
import { checkRecords, type Fields, fingerprintOf, pick, recordName } from "./records.js";
import { Encoder, IGNORED, type Sequence, TEXT_OPTIONS, type TextOptions } from "./tokenizer.js";

/** An example for {@link words}. */
export interface WordRecord {
  /** A text, already split. */
  words: readonly string[];
  /** For each word, the name or number of its class. Leave it out of data to predict on. */
  labels?: readonly (string | number)[];
}

/** What {@link words} gives. */
export interface WordDataset extends LabelledDataset {
  /** For each record and word, the position of its first token, where its prediction is. -1 if it has none. */
  readonly positions: readonly (readonly number[])[];
}

const checkOptions = fields({ ...TEXT_OPTIONS, classes: checkClasses });
const anyArray = arrayOf((item) => item);

/** The tokens of a record's words, and where each word begins. */
function encodeWords(encoder: Encoder, space: string, record: Fields, index: number) {
  const { before, after } = encoder.frame;
  const tokens: number[] = [];
  const starts = anyArray(record.words, recordName(index, "words")).map((word, at) => {
    const own = encoder.encode(space + encoder.read(word, index, `words[${String(at)}]`));
    if (own.length === 0) encoder.warnings.add(index, "had a word that gives no token, and so has no label.");
    return own.length > 0 ? before.length + tokens.push(...own) - own.length : -1;
  });
  const ids = encoder.framed(tokens, index, "words");
  return { ids, positions: starts.map((start) => (start < ids.length - after.length ? start : -1)) };
}

/** The labels of all words, one record after another. */
function labelsOf(records: Fields[], counts: number[], classes: string[] | undefined) {
  const places: string[] = [];
  const labels = records.flatMap((record, index) => {
    const name = recordName(index, "labels");
    const own = anyArray(record.labels, name);
    if (own.length !== counts[index]) {
      throw invalid(`${name} has ${String(own.length)} labels for ${String(counts[index])} words.`);
    }
    own.forEach((label, at) => {
      places.push(`${name}[${String(at)}]`);
      if (typeof label === "number") integer(label, `${name}[${String(at)}]`);
    });
    return own;
  });
  return numberLabels(labels, (at) => places[at] ?? "", classes);
}

/**
 * A dataset with a label for each word, as for named entities. A word's first token has its label, and the loss ignores
 * all other tokens.
 */
export function words(records: readonly WordRecord[], options: TextOptions & ClassOptions): WordDataset {
  const checked = checkRecords(records);
  const { classes, ...settings } = checkOptions(options, "options");
  const encoder = new Encoder(settings, checked.length);
  // A byte-level tokenizer knows the start of a word only by the space before it.
  const space = encoder.encode("a a").join() === [encoder.encode("a"), encoder.encode("a")].join() ? "" : " ";
  const encoded = checked.map((record, index) => encodeWords(encoder, space, record, index));
  const counts = encoded.map(({ positions }) => positions.length);
  const targets = checked.some(({ labels }) => labels !== undefined) ? labelsOf(checked, counts, classes) : undefined;
  let word = 0;
  const sequences = encoded.map(({ ids, positions }): Sequence => {
    if (!targets) return { ids };
    const labels = ids.map(() => IGNORED);
    for (const position of positions) {
      const label = targets.numbers[word++] ?? IGNORED;
      if (position >= 0) labels[position] = label;
    }
    return { ids, labels };
  });
  return {
    length: sequences.length,
    ...classFields(classes, targets?.classes),
    positions: encoded.map(({ positions }) => positions),
    sizes: sequences.map(({ ids }) => ids.length),
    warnings: [...encoder.warnings.list(), ...(targets?.warnings ?? [])],
    fingerprint: fingerprintOf([targets?.classes, ...encoder.content(sequences)]),
    batch: (indices, { model }) => encoder.feeds(model, pick(sequences, indices)),
  };
}
