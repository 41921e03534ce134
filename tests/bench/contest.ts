// Lets contestants take turns on one workload. The machine's speed drifts, so only turns close together compare.
import { setTimeout as sleep } from "node:timers/promises";
import type { Browser, CDPSession, Page } from "playwright-core";
import type { Kernel, Memory, Setup } from "./page/contestant.js";
import type { Bench } from "./page/main.js";

declare const bench: Bench;

export interface Entry {
  name: string;
  setup: Setup;
  /** The path of its page, which decides the build that it runs. */
  path: string;
  /** An earlier entry that this one repeats on another build, or with other options. The two make a pair. */
  repeats?: string;
}

export interface Result extends Entry {
  /** Milliseconds a step, for each round from the first on. A slow contestant may sit out the later ones. */
  rounds: number[];
  firstLoss?: number;
  firstMilliseconds?: number;
  /** Why it has no rounds. */
  failure?: string;
  memory?: Memory;
  profile?: Kernel[];
}

export interface Rules {
  rounds: number;
  /** The seconds that a peer gets for its first step. */
  patience: number;
  profile: boolean;
}

/** Threads that have slept share one core for a while, which adds up to a third to a turn of 250 ms. */
const TURN_MILLISECONDS = 1000;
const WARM_UP_MILLISECONDS = 500;
/** A contestant sits out the rounds that would take it past this, unless it is one of a pair. */
const ALLOWANCE_MILLISECONDS = 5000;
const CREATE_SECONDS = 180;
const PROFILES = 3;

/** The value with this share of the others below it, interpolated. */
export function quantile(values: number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const place = share * (sorted.length - 1);
  const [below, above] = [sorted[Math.floor(place)]!, sorted[Math.ceil(place)]!];
  return below + (place % 1) * (above - below);
}

export const median = (values: number[]): number => quantile(values, 0.5);

export async function within<T>(seconds: number, what: string, work: Promise<T>): Promise<T> {
  let timer;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`${what} takes over ${seconds} s`)), 1000 * seconds);
  });
  try {
    return await Promise.race([work, late]);
  } finally {
    clearTimeout(timer);
  }
}

/** A turn may leave threads spinning, or code compiling for seconds, and the next contestant must not pay for that. */
async function untilIdle(devtools: CDPSession): Promise<void> {
  const [interval, tries, idleShare] = [40, 150, 0.3];
  async function busyMilliseconds(): Promise<number> {
    const { processInfo } = await devtools.send("SystemInfo.getProcessInfo");
    return processInfo.reduce((sum, { cpuTime }) => sum + 1000 * cpuTime, 0);
  }
  let before = await busyMilliseconds();
  for (let i = 0; i < tries; i++) {
    await sleep(interval);
    const now = await busyMilliseconds();
    if (now - before < idleShare * interval) return;
    before = now;
  }
}

class Player {
  readonly result: Result;
  /** The steps of a turn. */
  steps = 1;
  #spent = 0;

  constructor(
    entry: Entry,
    private readonly paired: boolean,
    private readonly page: Page,
    private readonly rules: Rules,
    private readonly settle: () => Promise<void>,
  ) {
    this.result = { ...entry, rounds: [] };
  }

  /**
   * The first step compiles, and the ones after it bring the hot code to the optimising compiler. The second of a pair
   * is given the first's `steps`, so that a turn's fixed costs weigh the same for both.
   */
  async start(url: string, steps?: number): Promise<void> {
    const { setup, path } = this.result;
    await this.page.goto(url + path);
    await within(
      CREATE_SECONDS,
      "starting",
      this.page.evaluate((given) => bench.create(given), setup),
    );
    const patience = setup.library === "ontrain" ? CREATE_SECONDS : this.rules.patience;
    const first = await within(patience, "its first step", this.#time());
    this.result.firstLoss = first.loss;
    this.result.firstMilliseconds = first.milliseconds;
    let { milliseconds } = first;
    // A step that takes seconds warms itself up.
    for (let spent = milliseconds > 2000 ? Infinity : 0; spent < WARM_UP_MILLISECONDS;) {
      ({ milliseconds } = await this.#time());
      spent += milliseconds * this.steps;
      this.steps = Math.ceil(TURN_MILLISECONDS / milliseconds);
    }
    this.steps = steps ?? this.steps;
    // `fit` makes its data on the first call with each count.
    if (setup.fit) await this.#time();
  }

  async takeTurn(): Promise<void> {
    const last = this.result.rounds.at(-1) ?? 0;
    if (!this.paired && last > 0 && this.#spent + last > ALLOWANCE_MILLISECONDS) return;
    await this.settle();
    const { milliseconds } = await this.#time();
    this.result.rounds.push(milliseconds);
    this.#spent += milliseconds * this.steps;
  }

  async finish(): Promise<void> {
    if (this.rules.profile && this.result.name === "ontrain") await this.#profile();
    this.result.memory = await this.page.evaluate(() => bench.memory());
  }

  async #profile(): Promise<void> {
    const runs: Kernel[][] = [];
    while (runs.length < PROFILES) runs.push((await this.page.evaluate(() => bench.profile()))!);
    this.result.profile = runs[0]?.map((kernel, index) => ({
      ...kernel,
      milliseconds: median(runs.map((run) => run[index]!.milliseconds)),
    }));
  }

  /** Does nothing after a failure, which it records. */
  async attempt(action: () => Promise<void>): Promise<void> {
    if (this.result.failure) return;
    try {
      await action();
    } catch (error) {
      const [line = ""] = String(error instanceof Error ? error.message : error).split("\n");
      this.result.failure = line.replace(/^page\.evaluate: (Error: )?/, "");
      this.result.rounds = [];
      await this.page.close();
    }
  }

  #time() {
    return this.page.evaluate((steps) => bench.time(steps), this.steps);
  }
}

export async function runContest(browser: Browser, url: string, entries: Entry[], rules: Rules): Promise<Result[]> {
  const devtools = await browser.newBrowserCDPSession();
  // Each is one player, or a pair.
  const groups: Player[][] = [];
  for (const entry of entries.filter(({ repeats }) => !repeats)) {
    const members = [entry, ...entries.filter(({ repeats }) => repeats === entry.name)];
    const group: Player[] = [];
    for (const member of members) {
      const player = new Player(member, members.length > 1, await browser.newPage(), rules, () => untilIdle(devtools));
      await player.attempt(() => player.start(url, group[0]?.steps));
      group.push(player);
    }
    groups.push(group);
  }
  for (let round = 0; round < rules.rounds; round++) {
    // Going first may help or harm, so a pair swaps places in every round.
    const order = groups.flatMap((group) => (round % 2 === 0 ? group : group.toReversed()));
    for (const player of order) await player.attempt(() => player.takeTurn());
  }
  const players = groups.flat();
  for (const player of players) await player.attempt(() => player.finish());
  for (const context of browser.contexts()) await context.close();
  return players.map((player) => player.result);
}
