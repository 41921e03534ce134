// The arguments of one `fit`: checked against one another and the session, and made ready for its loop.
import type { SessionInfo } from "../messages.js";
import { invalid, mapValues } from "../util/check.js";
import { ignore } from "../util/tasks.js";
import type { BatchSource } from "./batch-source.js";
import { Arrays, checkData } from "./data.js";
import { DatasetSource } from "./dataset.js";
import { chooseBatchSize, type FitSession, warnOfArrayOption } from "./fit-session.js";
import { frozenCaches } from "./frozen-cache.js";
import { checkFitOptions, type FitSettings } from "./options.js";
import { checkScheduleOfFunction } from "./rates.js";
import { rowRange } from "./rows.js";

export interface FitJob {
  dataset: BatchSource;
  validation: BatchSource | undefined;
  batchSize: number;
  options: FitSettings;
}

/** `stopped` is as in `Handle.span`. */
export type StoppableJob = FitJob & { stopped: AbortSignal };

function holdOut({ described }: FitSession, data: BatchSource, share: number): BatchSource[] {
  if (!(data instanceof Arrays || data instanceof DatasetSource)) {
    throw invalid("A share of a function's batches cannot be held out. Give validation as data of its own.");
  }
  const unit = described.info.fixedBatchSize ?? 1;
  // In floating point, 7% of 100 is a little more than 7.
  const count = Math.ceil((data.rows * share * (1 - 1e-12)) / unit) * unit;
  if (count < data.rows) return data.split(count);
  throw invalid(`validation: ${String(share)} would leave none of the ${String(data.rows)} rows to train on.`);
}

/** A loss that couples the examples of a batch sees only those that run together. */
function warnOfFewNegatives({ described }: FitSession, { dataset, batchSize, options }: FitJob): void {
  const { description, fixedBatchSize = Infinity } = described.info;
  if (!description.losses.some((loss) => loss.couplesExamples)) return;
  const warn = (problem: string): void =>
    described.warn(`inBatchNegatives finds its negatives within each batch, ${problem}.`);
  if (options.accumulate > 1) {
    warn("and accumulate does not enlarge that batch. For more, raise batchSize, with recompute if memory is short");
  }
  if (dataset.rows === undefined) return;
  if (batchSize === 1) warn("so a batchSize of 1 leaves it none but those that you feed");
  if (batchSize > fixedBatchSize) warn(`which this model's file fixes at ${String(fixedBatchSize)} examples`);
}

export function checkJob(session: FitSession, data: unknown, givenOptions: unknown): FitJob {
  const all = checkData(session)(data, "data");
  const { validation: given, ...options } = checkFitOptions(givenOptions, checkData(session));
  const [dataset = all, validation] = typeof given === "number" ? holdOut(session, all, given) : [all, given];
  const wanted = options.batchSize ?? session.trainInfoBatchSize;
  // With dropLast only whole batches are trained on.
  const trained = options.dropLast && dataset.rows ? wanted : dataset.rows;
  const batchSize = chooseBatchSize(session, wanted, trained, validation?.rows);
  if (dataset.rows === undefined) {
    checkScheduleOfFunction(options);
    for (const option of ["shuffle", "dropLast"] as const) {
      if (options[option] !== undefined) warnOfArrayOption(session, option);
    }
    if (options.batchSize !== undefined && validation?.rows === undefined) warnOfArrayOption(session, "batchSize");
  } else if (options.dropLast && dataset.rows < batchSize) {
    throw invalid(
      `dropLast would leave no batch: there are ${String(dataset.rows)} rows, and batchSize is ${String(batchSize)}.`,
    );
  }
  const job = { dataset, validation, batchSize, options };
  warnOfFewNegatives(session, job);
  return job;
}

/** A job's data as the session takes it best, which depends on what trains. */
export interface PreparedData {
  /** The session's, at that time. */
  info: SessionInfo;
  dataset: BatchSource;
  validation: BatchSource | undefined;
  /** Fewer rows than this at the end of an epoch join the batch before them. */
  leastRows: number;
  /** Unknown for a function. */
  stepsInEpoch: number | undefined;
}

/** 2 if an epoch would end on one row, and the model cannot train on that, as when BatchNorm gets one value from it. */
async function leastRowsOf({ handle, described }: FitSession, job: StoppableJob): Promise<number> {
  const { dataset, batchSize, options, stopped } = job;
  if (options.dropLast || dataset.rows === 1 || (dataset.rows ?? 0) % batchSize !== 1) return 1;
  // A dataset's batch may be costly, so it is asked for only where it can matter.
  const hasStatistics = described.info.description.tensors.some(({ role }) => role === "statistic");
  if (!(dataset instanceof Arrays || (dataset instanceof DatasetSource && hasStatistics))) return 1;
  const compiles = async (rows: number): Promise<unknown> => {
    const batch = dataset instanceof Arrays ? dataset.take(rowRange(0, rows)) : await dataset.sample(rows, stopped);
    const shapes = mapValues(batch, ({ dims }) => [...dims]);
    return handle.run((runtime, id) => runtime.call("estimateMemory", id, shapes)).catch(ignore);
  };
  return !(await compiles(1)) && (await compiles(2)) ? 2 : 1;
}

export async function prepareData(session: FitSession, job: StoppableJob): Promise<PreparedData> {
  const { dataset, validation, batchSize, options } = job;
  const { info } = session.described;
  const cached = frozenCaches(session, options.epochs);
  const leastRows = await leastRowsOf(session, job);
  const batches =
    dataset.rows && Math.ceil((dataset.rows - (options.dropLast ? batchSize : leastRows) + 1) / batchSize);
  const stepsInEpoch = batches && Math.ceil(batches / options.accumulate);
  return { info, dataset: cached(dataset), validation: validation && cached(validation), leastRows, stepsInEpoch };
}
