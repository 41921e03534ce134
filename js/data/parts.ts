// A dataset of examples that have several sequences, each of which the model reads by itself.
import type { Dataset } from "../fit/types.js";
import { mapValues } from "../util/check.js";
import { fingerprintOf, pick } from "./records.js";
import type { Encoder, Sequence } from "./tokenizer.js";

/** `parts` has equally many sequences under each name. Each part is padded by itself. */
export function datasetOfParts(encoder: Encoder, parts: Record<string, Sequence[]>): Dataset {
  const all = Object.values(parts);
  const sizes = (all[0] ?? []).map((_, index) => all.reduce((sum, part) => sum + (part[index]?.ids.length ?? 0), 0));
  return {
    length: sizes.length,
    sizes,
    warnings: encoder.warnings.list(),
    fingerprint: fingerprintOf([Object.keys(parts), ...encoder.content(all.flat())]),
    batch: (indices, { model }) =>
      mapValues(parts, (part) => {
        const sequences = pick(part, indices);
        const labels = encoder.labels(sequences);
        return { ...encoder.inputs(model, sequences), ...(labels && { labels }) };
      }),
  };
}
