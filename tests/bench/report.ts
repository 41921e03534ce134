// Turns one workload's results into ratios, and sets them against the targets.
import { median, quantile, type Result } from "./contest.js";
import type { Kernel } from "./page/contestant.js";
import { PEAK_STEP_GFLOP } from "./page/peak.js";
import { type WorkloadName, workloadOf } from "./workloads.js";

const TRAINING_PEERS = ["ort-training", "jax-js", "tfjs"];
const LOSS_TOLERANCE = 1e-3;

/** Figures by column, formatted, with "(missed)" after those that miss their target. */
export type Figures = Record<string, string>;

const number = (value: number) => (value >= 100 ? value.toFixed(0) : value.toPrecision(3));
const megabytes = (bytes: number) => `${number(bytes / 1e6)} MB`;
const times = (ratio: number) => `${ratio.toFixed(2)}×`;
const percent = (share: number) => `${(100 * share).toFixed(0)}%`;

/** How many times as long `a` takes as `b`, in each round that both took part in. */
function ratios(a: Result | undefined, b: Result | undefined): number[] {
  if (!a || !b) return [];
  return a.rounds.slice(0, b.rounds.length).map((milliseconds, round) => milliseconds / b.rounds[round]!);
}

function ratio(a: Result | undefined, b: Result | undefined): number | undefined {
  const each = ratios(a, b);
  return each.length > 0 ? median(each) : undefined;
}

/** The contestants that started from our weights and batch, and got another loss. */
export function disagreeing(results: Result[]): Result[] {
  const ours = results.find(({ name }) => name === "ontrain")?.firstLoss;
  if (ours === undefined) return [];
  return results.filter(
    ({ firstLoss, setup }) =>
      firstLoss !== undefined && !setup.scale && !(Math.abs(firstLoss / ours - 1) < LOSS_TOLERANCE),
  );
}

export function figuresOf(workload: WorkloadName, results: Result[]): Figures {
  const { gflop, targets } = workloadOf(workload);
  const named = (name: string) => results.find((result) => result.name === name);
  const ours = named("ontrain");
  const figures: Figures = {};
  if (!ours?.rounds.length) return figures;
  function add(column: string, value: number | undefined, format: typeof times, least = 0, most = Infinity): void {
    if (value !== undefined) figures[column] = format(value) + (value >= least && value <= most ? "" : " (missed)");
  }

  add("ms a step", median(ours.rounds), number);
  const peakSteps = ratio(ours, named("peak"));
  add(
    "Efficiency",
    peakSteps && gflop / (peakSteps * PEAK_STEP_GFLOP * ours.setup.threads),
    percent,
    targets.efficiency,
  );
  const [fastest] = results
    .filter(({ setup, rounds }) => TRAINING_PEERS.includes(setup.library) && rounds.length > 0)
    .sort((a, b) => ratio(a, ours)! - ratio(b, ours)!);
  add("Lead over fastest peer", ratio(fastest, ours), times, targets.lead);
  add("Time over ORT forward", ratio(ours, named("ort-forward")), times, 0, targets.overForward);
  const scaling = { mlp: 0, cnn: 1.6 }[workload as string] ?? 1.75;
  add("Gain over one thread", ratio(named("one-thread"), ours), times, scaling);
  add("Time with SIMD128", ratio(named("simd128"), ours), times, 0, 1.3);
  add("Time in fit", ratio(named("fit"), ours), times, 0, 1.05);
  add("Time at 10× batch", ratio(named("tenfold"), ours), times, 0, 11);
  if (!ours.memory) return figures;
  const { peakBytes, totalBytes, parameterBytes, activationBytes } = ours.memory;
  const tenfold = named("tenfold")?.memory;
  add("Activations at 10× batch", tenfold && tenfold.activationBytes / activationBytes, times, 0, 11);
  add("Peak memory", peakBytes, megabytes);
  if (workload !== "lora") {
    add("Peak over 4 × weights + activations", peakBytes / (4 * parameterBytes + activationBytes), times, 0, 1.15);
  }
  add("Estimate over peak", totalBytes / peakBytes, times, 0.9, 1.1);
  return figures;
}

/** A Markdown table. */
export function table(rows: string[][]): string {
  const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)));
  const line = (cells: string[]) => `| ${cells.map((cell, column) => cell.padEnd(widths[column]!)).join(" | ")} |`;
  return [rows[0]!, widths.map((width) => "-".repeat(width)), ...rows.slice(1)].map(line).join("\n");
}

/** A column of figures for each workload. */
export function summaryTable(title: string, summary: Map<string, Figures>): string {
  const columns = [...summary.values()];
  const names = new Set(columns.flatMap((figures) => Object.keys(figures)));
  const rows = [...names].map((name) => [name, ...columns.map((figures) => figures[name] ?? "")]);
  return table([[title, ...summary.keys()], ...rows]);
}

/** The current build's time over the other build's, for each pair of each workload. */
export function againstTable(contests: Map<WorkloadName, Result[]>): string {
  const rows = [...contests].flatMap(([workload, results]) =>
    results.flatMap((other) => {
      const each = ratios(
        results.find(({ name }) => name === other.repeats),
        other,
      );
      if (each.length === 0) return [];
      const around = (reach: number) =>
        [0.5 - reach, 0.5 + reach].map((share) => quantile(each, share).toFixed(3)).join(" to ");
      // The share of n independent rounds that fall below the true median has a standard deviation of 0.5 / √n.
      const interval = each.length < 6 ? "too few rounds" : around(1 / Math.sqrt(each.length));
      const label = other.setup.fit ? `${workload}, in fit` : workload;
      return [[label, `${median(each).toFixed(3)}×`, around(0.25), interval, String(each.length)]];
    }),
  );
  return table([
    ["Time over the other build's", "Median", "Quartiles", "95% interval of the median", "Rounds"],
    ...rows,
  ]);
}

export function contestTable(workload: WorkloadName, results: Result[]): string {
  const rows = results.map(({ name, setup, rounds, failure, firstLoss }) => {
    if (failure) return [name, String(setup.threads), failure.slice(0, 100), "", ""];
    const format = name === "peak" ? (milliseconds: number) => number((1000 * PEAK_STEP_GFLOP) / milliseconds) : number;
    const range = `${format(Math.min(...rounds))} to ${format(Math.max(...rounds))} in ${rounds.length}`;
    const middle = format(median(rounds)) + (name === "peak" ? " GFLOP/s" : "");
    return [name, String(setup.threads), middle, range, firstLoss?.toFixed(5) ?? ""];
  });
  return table([[workload, "Threads", "ms a step", "Rounds", "First loss"], ...rows]);
}

/** The time by kind of kernel, and then by kernel and shape. */
export function profileTables(kernels: Kernel[], count: number): string {
  const total = (some: Kernel[], key: "milliseconds" | "flops") => some.reduce((sum, kernel) => sum + kernel[key], 0);
  function rows(title: string, keyOf: (kernel: Kernel) => string): string[][] {
    const groups = new Map<string, Kernel[]>();
    for (const kernel of kernels) groups.set(keyOf(kernel), [...(groups.get(keyOf(kernel)) ?? []), kernel]);
    const sorted = [...groups].sort(([, a], [, b]) => total(b, "milliseconds") - total(a, "milliseconds"));
    const lines = sorted.slice(0, count).map(([key, some]) => {
      const [milliseconds, flops] = [total(some, "milliseconds"), total(some, "flops")];
      const share = percent(milliseconds / total(kernels, "milliseconds"));
      return [key, String(some.length), number(milliseconds), share, flops ? number(flops / milliseconds / 1e6) : ""];
    });
    return [[title, "Calls", "ms", "Share", "GFLOP/s"], ...lines];
  }
  const kinds = rows("Kind", ({ kernel }) => kernel.split(" ")[0]!);
  return `${table(kinds)}\n\n${table(rows("Kernel", ({ kernel }) => kernel))}`;
}
