// An unmodified SuperLink, with the tests' server app running on it.
import type { ChildProcess } from "node:child_process";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll } from "vitest";
import { freePort, SuperLink } from "../../../wasm/scripts/flower.mjs";
import { root } from "../../../wasm/scripts/host.mjs";

export const APP = join(root, "tests/federated/app");
/** Only bounds a hang: nothing here is timed. */
export const PATIENCE = 600_000;

export interface PlainArray {
  dims: readonly number[];
  /** Repeated to fill the dims. "nan" and the like are read as NumPy reads them. */
  data: ArrayLike<number | string>;
  dtype?: string;
  order?: "F";
}
/** As pairs, where the order matters. */
export type PlainArrays = Record<string, PlainArray> | [string, PlainArray][];
export type Arrays = Record<string, { dims: number[]; data: number[]; dtype: string }>;

export interface Reply {
  error?: string;
  metrics?: Record<string, number>;
  names?: string[];
  arrays?: Arrays;
}

/** Rounds of one of Flower's strategies, once exactly `nodes` are online. */
interface StrategyJob {
  strategy: string;
  nodes: number;
  arrays: PlainArrays;
  rounds: number;
  options?: object;
  evaluate?: boolean;
  wrapper?: string;
  wrapperOptions?: object;
  config?: object;
  /** False leaves all but the final arrays out of the result. */
  withArrays?: boolean;
}

export interface PlainMessage {
  type: string;
  arrays?: PlainArrays;
  config?: object;
  configName?: string;
}

interface Result {
  /** For each time that the server sent messages and waited. */
  exchanges: { seconds: number; replies: Reply[] }[];
  /** The server's arrays after each round. */
  rounds: Arrays[];
  final: Arrays;
  /** Of each round's evaluation. */
  losses: number[];
}

function toJson(key: string, value: any): unknown {
  if (key === "arrays" && value && !Array.isArray(value)) return Object.entries(value);
  if (key === "type" && value === "float32") return undefined;
  return ArrayBuffer.isView(value) ? Array.from(value as Float32Array) : value;
}

export class Flower {
  link!: SuperLink;
  #app!: ChildProcess;
  #jobs = 0;
  #log = "";

  async start(port?: number): Promise<void> {
    this.link = await SuperLink.start({ port });
    this.#app = this.link.runApp(APP, ["--run-config", `folder="${this.link.home}"`]);
    for (const stream of [this.#app.stdout, this.#app.stderr]) stream!.on("data", (text) => (this.#log += text));
    this.#jobs = 0;
  }

  async restart(): Promise<void> {
    this.link.stop();
    await this.start(Number(new URL(this.link.url).port));
  }

  /** Starts a stock SuperNode that trains the linear model on this data. */
  async addPythonNode(data: object): Promise<void> {
    const file = join(this.link.home, "data.json");
    writeFileSync(file, JSON.stringify(data));
    const address = ["--superlink", this.link.address, "--port", String(await freePort())];
    this.link.spawn("flower-supernode", ["--insecure", ...address, "--node-config", `data="${file}"`]);
  }

  run(job: StrategyJob): Promise<Result> {
    return this.#submit(job);
  }

  /** Sends each message in turn to all of `nodes`, and gives the replies to each. */
  async send(nodes: number, ...messages: PlainMessage[]): Promise<Reply[][]> {
    return (await this.#submit({ nodes, messages })).exchanges.map(({ replies }) => replies);
  }

  async #submit(job: object): Promise<Result> {
    const { link } = this;
    const stem = join(link.home, String(this.#jobs++));
    writeFileSync(stem, JSON.stringify(job, toJson));
    renameSync(stem, `${stem}.job`);
    while (!existsSync(`${stem}.result`)) {
      if ((this.#app.exitCode ?? this.#app.signalCode) !== null)
        throw new Error(`The server app has ended:\n${this.#log.slice(-4000)}`);
      await sleep(100);
    }
    return JSON.parse(readFileSync(`${stem}.result`, "utf8"));
  }
}

/** One server for all the tests of a file. */
export function useFlower(): Flower {
  const flower = new Flower();
  beforeAll(() => flower.start(), PATIENCE);
  afterAll(() => flower.link?.stop());
  return flower;
}
