// Turns one workload's results into ratios, and sets them against the targets.
import { median, quantile, type Result } from "./contest.js";
import type { Kernel } from "./page/contestant.js";
import { PEAK_STEP_GFLOP } from "./page/peak.js";
import { LONGER_TOKENS, SHORT_TOKENS, type WorkloadName, workloadOf } from "./workloads.js";

const PEERS = ["ort-training", "jax-js", "tfjs", "transformers-js"];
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
      firstLoss !== undefined &&
      !setup.scale &&
      !setup.changes &&
      setup.variant !== "search" &&
      !(Math.abs(firstLoss / ours - 1) < LOSS_TOLERANCE),
  );
}

export function figuresOf(workload: WorkloadName, results: Result[]): Figures {
  const { dims, gflop, language, heapBytes, targets } = workloadOf(workload);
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
    peakSteps && gflop && gflop / (peakSteps * PEAK_STEP_GFLOP * ours.setup.threads),
    percent,
    targets.efficiency,
  );
  const [fastest] = results
    .filter(({ setup, rounds }) => PEERS.includes(setup.library) && rounds.length > 0)
    .sort((a, b) => ratio(a, ours)! - ratio(b, ours)!);
  add("Lead over fastest peer", ratio(fastest, ours), times, targets.lead);
  add("Time over ORT forward", ratio(ours, named("ort-forward")), times, 0, targets.overForward);
  const scaling = ["mlp", "table", "generate"].includes(workload) ? 0 : 1.8;
  add("Gain over one thread", ratio(named("one-thread"), ours), times, scaling);
  add("Time with SIMD128", ratio(named("simd128"), ours), times, 0, 1.3);
  add("Time in fit", ratio(named("fit"), ours), times, 0, 1.05);
  add("Time with groups", ratio(named("groups"), ours), times, 0, 1.02);
  add("Time with inBatchNegatives", ratio(named("search"), ours), times, 0, 1.1);
  const overShort = ratio(ours, named("short"));
  add(`Time a token over ${SHORT_TOKENS} tokens`, overShort && (overShort * SHORT_TOKENS) / dims[1]!, times, 0, 1.3);
  add("Time over the small table, sparse", ratio(ours, named("small")), times, 0, 1.5);
  add("Time over the small table, SGD", ratio(named("sgd"), named("sgd-small")), times, 0, 1.5);
  const sequence = named("sequence");
  if (sequence?.memory) {
    add("Long sequence: first step over later", sequence.firstMilliseconds! / median(sequence.rounds), times, 0, 3);
    add("Long sequence: peak over estimate", sequence.memory.peakBytes / sequence.memory.totalBytes, times, 0, 1.5);
  }
  add("Time at 10× batch", ratio(named("tenfold"), ours), times, 0, 11);
  if (!ours.memory) return figures;
  const { peakBytes, totalBytes, parameterBytes, activationBytes, recomputedBytes } = ours.memory;
  const tenfold = named("tenfold")?.memory;
  add("Activations at 10× batch", tenfold && tenfold.activationBytes / activationBytes, times, 0, 11);
  add("Activations", activationBytes, megabytes, 0, workload === "long" ? 1.4e9 : Infinity);
  add(`Activations at ${LONGER_TOKENS} tokens, recomputed`, recomputedBytes, megabytes, 0, 5e8);
  add("Peak memory", peakBytes, megabytes, 0, heapBytes);
  if (!language) {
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

/** For each pair of each workload: this build's time over the other build's, or a variant's over the plain step's. */
export function pairedTable(contests: Map<WorkloadName, Result[]>): string {
  const rows = [...contests].flatMap(([workload, results]) =>
    results.flatMap((other) => {
      const first = results.find(({ name }) => name === other.repeats);
      const { fit, changes } = other.setup;
      const variant = changes ? other.name : other.setup.variant;
      const each = variant ? ratios(other, first) : ratios(first, other);
      if (each.length === 0) return [];
      const around = (reach: number) =>
        [0.5 - reach, 0.5 + reach].map((share) => quantile(each, share).toFixed(3)).join(" to ");
      // The share of n independent rounds that fall below the true median has a standard deviation of 0.5 / √n.
      const interval = each.length < 6 ? "too few rounds" : around(1 / Math.sqrt(each.length));
      const label = `${workload}${fit ? " in fit" : ""}, ${variant ? `${variant} over plain` : "over the other build"}`;
      return [[label, `${median(each).toFixed(3)}×`, around(0.25), interval, String(each.length)]];
    }),
  );
  return table([["Time", "Median", "Quartiles", "95% interval of the median", "Rounds"], ...rows]);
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

/** Each peer's time over ours, which is the first result. */
export function leadLines([ours, ...peers]: Result[]): string {
  const lines = peers.flatMap((peer) => {
    const each = ratios(peer, ours);
    if (each.length === 0) return [];
    return `${peer.name} takes ${times(median(each))} our time (${times(Math.min(...each))} to ${times(Math.max(...each))})`;
  });
  return lines.join("\n");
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
