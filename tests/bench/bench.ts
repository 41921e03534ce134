// Times a whole training step in Chromium, beside the other libraries that can take one. See docs/performance.md.
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { BuildError, root, run } from "../../wasm/scripts/host.mjs";
import { launchChromium } from "../browser/support/chromium.js";
import { ISOLATION_HEADERS, routesOf, serve } from "../browser/support/server.js";
import { type Entry, runContest } from "./contest.js";
import type { Setup } from "./page/contestant.js";
import { artifactFolder, modelFolder, pageScripts } from "./prepare.js";
import { contestTable, disagreeing, type Figures, figuresOf, profileTables, summaryTable } from "./report.js";
import { type WorkloadName, workloadOf, WORKLOADS } from "./workloads.js";

const CONTESTANTS: Record<string, Pick<Setup, "library"> & Partial<Setup>> = {
  peak: { library: "peak", threads: 1 },
  ontrain: { library: "ontrain" },
  fit: { library: "ontrain", fit: true },
  "one-thread": { library: "ontrain", threads: 1 },
  simd128: { library: "ontrain", simd128: true },
  "ort-forward": { library: "ort-forward" },
  "ort-training": { library: "ort-training" },
  tenfold: { library: "ontrain", scale: 10 },
  "jax-js": { library: "jax-js" },
  tfjs: { library: "tfjs" },
};

const USAGE = `Usage: npm run bench -- [WORKLOAD...] [OPTION...]
  Workloads: ${Object.keys(WORKLOADS).join(", ")}
  --with NAME,...  only these beside peak and ontrain, or "none": ${Object.keys(CONTESTANTS).slice(2).join(", ")}
  --profile        print where a step's time goes
  --threads N      default 2
  --rounds N       default 5, and twice as many for the small workloads
  --patience S     the seconds that a peer gets for its first step; default 10
  --no-build       use dist/ as it is
  --prepare        only build, and make the models`;

const PAGE = `<script type="importmap">{ "imports": { "ontrain": "/dist/web/index.js" } }</script>
<script type="module" src="/page/main.js"></script>`;

// Parts of Chromium's own interface, which would take a share of the cores for seconds after each page opens.
const BUSY_FEATURES = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI";

function readOptions() {
  const number = (value: string) => ({ type: "string", default: value }) as const;
  const flag = { type: "boolean", default: false } as const;
  const options = {
    with: { type: "string" },
    threads: number("2"),
    rounds: number("5"),
    patience: number("10"),
  } as const;
  try {
    const { values, positionals } = parseArgs({
      options: { ...options, profile: flag, "no-build": flag, prepare: flag, help: flag },
      allowPositionals: true,
    });
    const workloads = positionals.length > 0 ? positionals : Object.keys(WORKLOADS);
    const chosen = values.with?.split(",").filter((name) => name !== "none") ?? Object.keys(CONTESTANTS);
    const [unknown] = [
      ...workloads.filter((name) => !(name in WORKLOADS)),
      ...chosen.filter((name) => !(name in CONTESTANTS)),
    ];
    if (unknown !== undefined) throw new Error(`There is no "${unknown}"`);
    const counts = {
      threads: Number(values.threads),
      rounds: Number(values.rounds),
      patience: Number(values.patience),
    };
    if (!Object.values(counts).every((count) => count >= 1)) throw new Error("Numbers must be 1 or more");
    return { ...values, ...counts, workloads: workloads as WorkloadName[], chosen: ["peak", "ontrain", ...chosen] };
  } catch (error) {
    throw new BuildError(`${(error as Error).message}\n${USAGE}`);
  }
}

function entriesOf(workload: WorkloadName, chosen: string[], threads: number): Entry[] {
  const { small, targets } = workloadOf(workload);
  return Object.entries(CONTESTANTS).flatMap(([name, contestant]) => {
    if (!chosen.includes(name) || (name === "ort-forward" && !targets.overForward) || (name === "fit" && !small))
      return [];
    // Where steps are this short, a peer may do better on one thread.
    const peer = contestant.library !== "ontrain" && contestant.library !== "peak";
    const counts = new Set(peer && workload === "mlp" ? [threads, 1] : [threads]);
    return [...counts].map((count) => ({ name, setup: { workload, threads: count, ...contestant } }));
  });
}

export async function runBenchmark(): Promise<void> {
  const options = readOptions();
  const { workloads, chosen, threads } = options;
  if (options.help) return console.log(USAGE);
  if (!options["no-build"]) await run("npm", ["run", "--silent", "build"]);
  const routes = { "/": PAGE, ...(await pageScripts(chosen.includes("jax-js") || chosen.includes("tfjs"))) };
  for (const workload of workloads) {
    Object.assign(routes, routesOf(`/models/${workload}`, await modelFolder(workload)));
    if (chosen.includes("ort-training")) {
      Object.assign(routes, routesOf(`/artifacts/${workload}`, await artifactFolder(workload)));
    }
  }
  if (options.prepare) return;

  const server = await serve(root, { headers: ISOLATION_HEADERS, routes });
  const browser = await launchChromium([`--disable-features=${BUSY_FEATURES}`]);
  const summary = new Map<string, Figures>();
  const faults: string[] = [];
  try {
    console.log(`Chromium ${browser.version()} on ${cpus().length} cores of ${cpus()[0]?.model.trim()}\n`);
    for (const workload of workloads) {
      const rules = { ...options, rounds: options.rounds * (workloadOf(workload).small ? 2 : 1) };
      const results = await runContest(browser, server.url, entriesOf(workload, chosen, threads), rules);
      console.log(`${contestTable(workload, results)}\n`);
      for (const { name, setup, profile, failure } of results) {
        if (profile) console.log(`${profileTables(profile, 24)}\n`);
        if (failure && setup.library === "ontrain") faults.push(`${workload}, ${name}: ${failure}`);
      }
      faults.push(...disagreeing(results).map(({ name }) => `${workload}: the first loss of ${name} is not ours`));
      summary.set(workload, figuresOf(workload, results));
    }
  } finally {
    console.log(summaryTable(`${threads} threads`, summary));
    await browser.close();
    await server.close();
  }
  if (faults.length > 0) throw new BuildError(faults.join("\n"));
}
