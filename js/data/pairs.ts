import type { Dataset } from "../fit/types.js";
import { fields } from "../util/check.js";
import { datasetOfParts } from "./parts.js";
import { checkRecords } from "./records.js";
import { Encoder, TEXT_OPTIONS, type TextOptions } from "./tokenizer.js";

/** An example for {@link pairs}. */
export interface PairRecord {
  /** A text, such as a question. */
  anchor: string;
  /** One that belongs with it. */
  positive: string;
  /** One that does not. Give it in all records or in none. */
  negative?: string;
}

/** A dataset of texts that belong together, for the losses `inBatchNegatives` and `triplet`. */
export function pairs(records: readonly PairRecord[], options: TextOptions): Dataset {
  const checked = checkRecords(records);
  const encoder = new Encoder(fields(TEXT_OPTIONS)(options, "options"), checked.length);
  const names = ["anchor", "positive", ...(checked.some(({ negative }) => negative !== undefined) ? ["negative"] : [])];
  const partOf = (name: string) => checked.map((record, index) => encoder.sequence(record[name], index, name));
  return datasetOfParts(encoder, Object.fromEntries(names.map((name) => [name, partOf(name)])));
}
