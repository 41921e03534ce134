// Times a whole training step on WebGPU in Node, beside jax-js and TensorFlow.js. See docs/webgpu.md.
// Usage: main.js [--with NAME,...] [--rounds N] [--profile] [--software] [--dispatches] WORKLOAD=FOLDER...
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { parseArgs } from "node:util";
import { create } from "webgpu";
import { type Result, within } from "../contest.js";
import type { Setup } from "../page/contestant.js";
import { contestTable, disagreeing, leadLines, profileTables } from "../report.js";
import type { WorkloadName } from "../workloads.js";
import type { Methods, Reply } from "./player.js";
import { productsTable } from "./products.js";

const TURN_MILLISECONDS = 200;
const START_SECONDS = 120;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    with: { type: "string", default: "jax-js,tfjs" },
    rounds: { type: "string", default: "5" },
    profile: { type: "boolean" },
    software: { type: "boolean" },
    dispatches: { type: "boolean" },
  },
});

class Player {
  readonly result: Result;
  readonly #child: ChildProcess;
  #steps = 1;

  constructor(setup: Setup, folder: string) {
    this.result = { name: setup.library, setup, path: folder, rounds: [] };
    this.#child = fork(new URL("player.js", import.meta.url), [folder], {
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
  }

  async #call<K extends keyof Methods>(method: K, ...args: Parameters<Methods[K]>) {
    this.#child.send({ method, args });
    const [reply] = (await within(START_SECONDS, method, once(this.#child, "message"))) as [Reply];
    if ("failure" in reply) throw new Error(reply.failure);
    return reply.value as Awaited<ReturnType<Methods[K]>>;
  }

  /** The first step compiles the shaders, and the next ones warm the JavaScript up. */
  async start(): Promise<void> {
    await this.#call("create", this.result.setup);
    const first = await this.#call("time", 1);
    this.result.firstLoss = first.loss;
    console.log(`${this.result.name} takes ${(first.milliseconds / 1000).toFixed(1)} s for its first step`);
    for (let turn = 0; turn < 3; turn++) {
      this.#steps = Math.ceil(TURN_MILLISECONDS / (await this.#call("time", this.#steps)).milliseconds);
    }
  }

  async countDispatches(): Promise<void> {
    await this.#call("create", this.result.setup);
    console.log(
      `${this.result.setup.workload}: ${this.result.name} takes ${await this.#call("dispatches")} dispatches a step`,
    );
  }

  async takeTurn(): Promise<void> {
    this.result.rounds.push((await this.#call("time", this.#steps)).milliseconds);
  }

  async finish(): Promise<void> {
    if (values.profile && !this.result.failure) this.result.profile = await this.#call("profile");
    this.#child.kill("SIGKILL");
  }

  async attempt(action: () => Promise<void>): Promise<void> {
    if (!this.result.failure) await action().catch((error: unknown) => (this.result.failure = String(error)));
  }
}

function playersOf(workload: WorkloadName, folder: string): Player[] {
  const libraries = ["ontrain", ...values.with.split(",").filter((name) => ["jax-js", "tfjs"].includes(name))];
  return (libraries as Setup["library"][]).map(
    (library) => new Player({ library, workload, threads: 1, webgpu: true }, folder),
  );
}

async function countDispatches(players: Player[]): Promise<void> {
  for (const player of players) await player.countDispatches().finally(() => player.finish());
}

async function runContest(workload: WorkloadName, players: Player[]): Promise<void> {
  for (const player of players) await player.attempt(() => player.start());
  for (let round = 0; round < Number(values.rounds); round++) {
    for (const player of players) await player.attempt(() => player.takeTurn());
  }
  for (const player of players) await player.finish();
  const results = players.map(({ result }) => result);
  const ours = results[0]!;
  console.log(`\n${contestTable(workload, results)}\n\n${leadLines(results)}`);
  if (ours.profile) console.log(`\n${profileTables(ours.profile, 24)}`);
  for (const { name } of disagreeing(results)) console.log(`The first loss of ${name} is not ours.`);
  if (ours.failure || disagreeing(results).length > 0) process.exitCode = 1;
  console.log();
}

const gpu = create(["disable-dawn-features=timestamp_quantization"]);
const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
if (!adapter || (adapter.info.isFallbackAdapter && !values.software && !values.dispatches))
  throw new Error("There is no GPU, and a software adapter's times say nothing.");
console.log(`Node ${process.version} on ${adapter.info.device}, ${adapter.info.description}\n`);
// Software would take minutes over these.
if (!adapter.info.isFallbackAdapter && !values.dispatches) console.log(`${await productsTable(gpu, adapter)}\n`);

for (const [workload, folder] of positionals.map((each) => each.split("=") as [WorkloadName, string])) {
  const players = playersOf(workload, folder);
  await (values.dispatches ? countDispatches(players) : runContest(workload, players));
}
