// Lets contestants take turns on one workload. The machine's speed drifts, so only turns close together compare.
import { setTimeout as sleep } from "node:timers/promises";
import type { Browser, CDPSession, Page } from "playwright-core";
import type { Kernel, Memory, Setup } from "./page/contestant.js";
import type { Bench } from "./page/main.js";

declare const bench: Bench;

export interface Entry {
  name: string;
  setup: Setup;
}

export interface Result extends Entry {
  /** Milliseconds a step, for each round from the first on. A slow contestant sits out the later ones. */
  rounds: number[];
  firstLoss?: number;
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

const TURN_MILLISECONDS = 80;
const WARM_UP_MILLISECONDS = 500;
/** A contestant sits out the rounds that would take it past this. */
const ALLOWANCE_MILLISECONDS = 5000;
const CREATE_SECONDS = 120;
const PROFILES = 3;

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

async function within<T>(seconds: number, what: string, work: Promise<T>): Promise<T> {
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
  #steps = 1;
  #spent = 0;

  constructor(
    entry: Entry,
    private readonly page: Page,
    private readonly rules: Rules,
    private readonly settle: () => Promise<void>,
  ) {
    this.result = { ...entry, rounds: [] };
  }

  /** The first step compiles, and the ones after it bring the hot code to the optimising compiler. */
  async start(url: string): Promise<void> {
    const { setup } = this.result;
    await this.page.goto(url);
    await within(
      CREATE_SECONDS,
      "starting",
      this.page.evaluate((given) => bench.create(given), setup),
    );
    const patience = setup.library === "ontrain" ? CREATE_SECONDS : this.rules.patience;
    const first = await within(patience, "its first step", this.#time());
    this.result.firstLoss = first.loss;
    let { milliseconds } = first;
    // A step that takes seconds warms itself up.
    for (let spent = milliseconds > 2000 ? Infinity : 0; spent < WARM_UP_MILLISECONDS;) {
      ({ milliseconds } = await this.#time());
      spent += milliseconds * this.#steps;
      this.#steps = Math.ceil(TURN_MILLISECONDS / milliseconds);
    }
    // `fit` makes its data on the first call with each count.
    if (setup.fit) await this.#time();
  }

  async takeTurn(): Promise<void> {
    const last = this.result.rounds.at(-1) ?? 0;
    if (last > 0 && this.#spent + last > ALLOWANCE_MILLISECONDS) return;
    await this.settle();
    const { milliseconds } = await this.#time();
    this.result.rounds.push(milliseconds);
    this.#spent += milliseconds * this.#steps;
  }

  async finish(): Promise<void> {
    this.result.memory = await this.page.evaluate(() => bench.memory());
    if (!this.rules.profile || this.result.name !== "ontrain") return;
    const runs: Kernel[][] = [];
    while (runs.length < PROFILES) runs.push((await this.page.evaluate(() => bench.profile()))!);
    this.result.profile = runs[0]!.map((kernel, index) => ({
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
    return this.page.evaluate((steps) => bench.time(steps), this.#steps);
  }
}

export async function runContest(browser: Browser, url: string, entries: Entry[], rules: Rules): Promise<Result[]> {
  const devtools = await browser.newBrowserCDPSession();
  const players: Player[] = [];
  for (const entry of entries) {
    const player = new Player(entry, await browser.newPage(), rules, () => untilIdle(devtools));
    players.push(player);
    await player.attempt(() => player.start(url));
  }
  for (let round = 0; round < rules.rounds; round++) {
    for (const player of players) await player.attempt(() => player.takeTurn());
  }
  for (const player of players) await player.attempt(() => player.finish());
  for (const context of browser.contexts()) await context.close();
  return players.map((player) => player.result);
}
