// The arguments of one `fit`: checked against one another and the session, and made ready for its loop.
import type { SessionInfo } from "../messages.js";
import { invalid, mapValues } from "../util/check.js";
import { ignore } from "../util/tasks.js";
import { Arrays, checkData, type Dataset } from "./data.js";
import { chooseBatchSize, type FitSession, warnOfArrayOption } from "./fit-session.js";
import { frozenCaches } from "./frozen-cache.js";
import { checkFitOptions, type FitSettings } from "./options.js";
import { checkScheduleOfFunction } from "./rates.js";
import { rowRange } from "./rows.js";

export interface FitJob {
  dataset: Dataset;
  validation: Dataset | undefined;
  batchSize: number;
  options: FitSettings;
}

function holdOut({ described }: FitSession, data: Dataset, share: number): [Dataset, Dataset] {
  if (!(data instanceof Arrays)) {
    throw invalid("A share of a function's batches cannot be held out. Give validation as data of its own.");
  }
  const unit = described.info.fixedBatchSize ?? 1;
  // In floating point, 7% of 100 is a little more than 7.
  const count = Math.ceil((data.rows * share * (1 - 1e-12)) / unit) * unit;
  if (count < data.rows) return data.split(count);
  throw invalid(`validation: ${String(share)} would leave none of the ${String(data.rows)} rows to train on.`);
}

export function checkJob(session: FitSession, data: unknown, givenOptions: unknown): FitJob {
  const { rows } = session.described;
  const all = checkData(rows)(data, "data");
  const { validation: given, ...options } = checkFitOptions(givenOptions, rows);
  const [dataset, validation] = typeof given === "number" ? holdOut(session, all, given) : [all, given];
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
  return { dataset, validation, batchSize, options };
}

/** A job's data as the session takes it best, which depends on what trains. */
export interface PreparedData {
  /** The session's, at that time. */
  info: SessionInfo;
  dataset: Dataset;
  validation: Dataset | undefined;
  /** Fewer rows than this at the end of an epoch join the batch before them. */
  leastRows: number;
  /** Known only for arrays. */
  stepsInEpoch: number | undefined;
}

/** 2 if an epoch would end on one row, and the model cannot train on that, as when BatchNorm gets one value from it. */
async function leastRowsOf({ handle }: FitSession, { dataset, batchSize, options }: FitJob): Promise<number> {
  if (!(dataset instanceof Arrays) || options.dropLast || dataset.rows === 1 || dataset.rows % batchSize !== 1)
    return 1;
  const shapesOf = (rows: number) => mapValues(dataset.take(rowRange(0, rows)), ({ dims }) => [...dims]);
  const compiles = (rows: number): Promise<unknown> =>
    handle.run((runtime, id) => runtime.call("estimateMemory", id, shapesOf(rows))).catch(ignore);
  return !(await compiles(1)) && (await compiles(2)) ? 2 : 1;
}

export async function prepareData(session: FitSession, job: FitJob): Promise<PreparedData> {
  const { dataset, validation, batchSize, options } = job;
  const { info } = session.described;
  const cached = frozenCaches(session, options.epochs);
  const leastRows = await leastRowsOf(session, job);
  const batches =
    dataset.rows && Math.ceil((dataset.rows - (options.dropLast ? batchSize : leastRows) + 1) / batchSize);
  const stepsInEpoch = batches && Math.ceil(batches / options.accumulate);
  return { info, dataset: cached(dataset), validation: validation && cached(validation), leastRows, stepsInEpoch };
}
