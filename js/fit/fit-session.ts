import type { Handle, Task } from "../handle.js";
import { invalid } from "../util/check.js";
import type { Described } from "./described.js";
import type { Provenance } from "./provenance.js";

/** What `fit`, `evaluate`, `predict` and `classify` need of a session. */
export interface FitSession {
  readonly handle: Handle;
  readonly described: Described;
  readonly provenance: Provenance;
  /** The calls that have set up its optimizer, for as long as it has not trained. */
  readonly setUp: Task<unknown>[];
  /** Set if the session was made from a `trainInfo`. */
  readonly trainInfoBatchSize: number | undefined;
}

const DEFAULT_BATCH_SIZE = 32;

/** Settles the batch size, and refuses early what a model with a fixed one would refuse at the end of an epoch. */
export function chooseBatchSize(
  { described: { info } }: FitSession,
  wanted: number | undefined,
  ...rowCounts: (number | undefined)[]
): number {
  const fixed = info.fixedBatchSize ?? 1;
  const batchSize = wanted ?? (fixed > 1 ? fixed : DEFAULT_BATCH_SIZE);
  for (const rows of rowCounts) {
    if (rows === undefined || (rows % fixed === 0 && (batchSize % fixed === 0 || batchSize >= rows))) continue;
    throw invalid(
      `The model was exported with a fixed batch size of ${String(fixed)}, so batchSize (${String(batchSize)}) and the ` +
        `number of rows (${String(rows)}) must be multiples of that. Or export it with a dynamic batch axis.`,
    );
  }
  return batchSize;
}

export function warnOfArrayOption({ described }: FitSession, option: "batchSize" | "shuffle" | "dropLast"): void {
  described.warn(
    `${option} has no effect on data from a function, whose batches are taken as they come. Leave it out.`,
  );
}
