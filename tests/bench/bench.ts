// Times a whole training step in Chromium, beside the other libraries that can take one. See docs/performance.md.
import { existsSync } from "node:fs";
import { cpus } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import type { Browser } from "playwright-core";
import { DATA } from "../../demos/benchmark/batches.js";
import { BuildError, root, run } from "../../wasm/scripts/host.mjs";
import { ensureVulkan } from "../../wasm/scripts/vulkan.mjs";
import { launchChromium, SWIFTSHADER } from "../browser/support/chromium.js";
import { ISOLATION_HEADERS, routesOf, serve } from "../browser/support/server.js";
import { transformersJsRoutes } from "../models/transformers-js.js";
import { type Entry, type Result, runContest } from "./contest.js";
import type { Setup } from "./page/contestant.js";
import { artifactFolder, gpuProgram, modelFolder, pageScripts } from "./prepare.js";
import { contestTable, disagreeing, figuresOf, leadLines, pairedTable, profileTables, summaryTable } from "./report.js";
import {
  LONG_SEQUENCE,
  SHORT_TOKENS,
  SMALL_TABLE_ROWS,
  type WorkloadName,
  workloadOf,
  WORKLOADS,
} from "./workloads.js";

interface Role extends Pick<Setup, "library">, Partial<Omit<Setup, "library">>, Pick<Entry, "repeats"> {
  /** The one workload that it takes part in. */
  only?: WorkloadName;
}

const smallTable = { library: "ontrain", only: "table", changes: { vocabulary: SMALL_TABLE_ROWS } } as const;
const CONTESTANTS: Record<string, Role> = {
  peak: { library: "peak", threads: 1 },
  ontrain: { library: "ontrain" },
  fit: { library: "ontrain", fit: true },
  groups: { library: "ontrain", variant: "groups", repeats: "ontrain" },
  search: { library: "ontrain", variant: "search", repeats: "ontrain", only: "encoder" },
  short: { library: "ontrain", changes: { dims: [1, SHORT_TOKENS] }, repeats: "ontrain", only: "long" },
  sequence: { library: "ontrain", changes: { dims: LONG_SEQUENCE }, only: "lstm" },
  small: { ...smallTable, repeats: "ontrain" },
  sgd: { library: "ontrain", variant: "sgd", only: "table" },
  "sgd-small": { ...smallTable, variant: "sgd", repeats: "sgd" },
  "one-thread": { library: "ontrain", threads: 1 },
  simd128: { library: "ontrain", simd128: true },
  "ort-forward": { library: "ort-forward" },
  "ort-training": { library: "ort-training" },
  tenfold: { library: "ontrain", scale: 10 },
  "jax-js": { library: "jax-js" },
  tfjs: { library: "tfjs" },
  "transformers-js": { library: "transformers-js", only: "generate" },
};

const USAGE = `Usage: npm run bench -- [WORKLOAD...] [OPTION...]
  Workloads: ${Object.keys(WORKLOADS).join(", ")}
  --with NAME,...  only these beside peak and ontrain, or "none": ${Object.keys(CONTESTANTS).slice(2).join(", ")}
  --against DIR    also run another build's dist/ folder, and print this build's time over its; best with --rounds 20
  --backend NAME   webgpu times the GPU instead, and webgpu-node does so in Node
  --software       lets those two take a software adapter, whose times say nothing about a GPU
  --dispatches     count a step's dispatches on WebGPU, on any adapter, and time nothing
  --profile        print where a step's time goes
  --threads N      default 2
  --rounds N       default 5, and twice as many for the small workloads
  --patience S     the seconds that a peer gets for its first step; default 10, and 120 on a GPU
  --no-build       use dist/ as it is
  --prepare        only build, and make the models`;

/** The contestants that `--against` repeats on the other build. */
const REPEATED = ["ontrain", "fit"];
const OTHER_BUILD = "/against";

const pageOf = (dist: string) => `<script type="importmap">{ "imports": { "ontrain": "${dist}/web/index.js" } }</script>
<script type="module" src="/page/main.js"></script>`;

/** The page and the files of the build in this folder. */
function otherBuild(dist: string) {
  return {
    [OTHER_BUILD]: pageOf(OTHER_BUILD),
    ...routesOf(`${OTHER_BUILD}/web`, join(dist, "web")),
    ...routesOf(`${OTHER_BUILD}/assets`, join(dist, "assets")),
  };
}

// Parts of Chromium's own interface, which would take a share of the cores for seconds after each page opens.
const BUSY_FEATURES = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI";
const HARDWARE_FLAGS = ["--enable-gpu", "--enable-unsafe-webgpu", "--enable-features=Vulkan"];

function readOptions() {
  const number = (value: string) => ({ type: "string", default: value }) as const;
  const flag = { type: "boolean", default: false } as const;
  const options = {
    with: { type: "string" },
    against: { type: "string" },
    backend: { type: "string", default: "cpu" },
    threads: number("2"),
    rounds: number("5"),
    patience: { type: "string" },
  } as const;
  try {
    const { values, positionals } = parseArgs({
      options: {
        ...options,
        profile: flag,
        "no-build": flag,
        prepare: flag,
        software: flag,
        dispatches: flag,
        help: flag,
      },
      allowPositionals: true,
    });
    const workloads = positionals.length > 0 ? positionals : Object.keys(WORKLOADS);
    const chosen = values.with?.split(",").filter((name) => name !== "none") ?? Object.keys(CONTESTANTS);
    const [unknown] = [
      ...workloads.filter((name) => !(name in WORKLOADS)),
      ...chosen.filter((name) => !(name in CONTESTANTS)),
      ...[values.backend].filter((name) => !["cpu", "webgpu", "webgpu-node"].includes(name)),
    ];
    if (unknown !== undefined) throw new Error(`There is no "${unknown}"`);
    const counts = {
      threads: Number(values.threads),
      rounds: Number(values.rounds),
      patience: Number(values.patience ?? (values.backend === "cpu" ? 10 : 120)),
    };
    if (!Object.values(counts).every((count) => count >= 1)) throw new Error("Numbers must be 1 or more");
    // npm runs scripts in the package's folder, and says where it was called.
    const against = values.against === undefined ? undefined : resolve(process.env["INIT_CWD"] ?? ".", values.against);
    if (against && !["web/index.js", "assets"].every((name) => existsSync(join(against, name)))) {
      throw new Error(`${against} is not the dist/ folder of a build`);
    }
    return {
      ...values,
      ...counts,
      against,
      // No peer runs the others on a GPU.
      workloads: workloads.filter(
        (name) => (values.backend === "cpu" && !values.dispatches) || name in DATA,
      ) as WorkloadName[],
      chosen: ["peak", "ontrain", ...chosen],
    };
  } catch (error) {
    throw new BuildError(`${(error as Error).message}\n${USAGE}`);
  }
}

function entriesOf(workload: WorkloadName, chosen: string[], threads: number): Entry[] {
  const { small, quantized, targets } = workloadOf(workload);
  return Object.entries(CONTESTANTS).flatMap(([name, { only, repeats, ...contestant }]) => {
    if (!chosen.includes(name) || (only ?? workload) !== workload) return [];
    if ((name === "ort-forward" && !targets.overForward) || (name === "fit" && !small)) return [];
    // The groups' optimizer would take the place of the sparse one.
    if (name === "groups" && workload === "table") return [];
    // Steps on the 4-bit models take so long that they get only the comparisons which need them.
    if (quantized && !only && !["peak", "ontrain", "one-thread"].includes(name)) return [];
    // Where steps are this short, a peer may do better on one thread.
    const peer = contestant.library !== "ontrain" && contestant.library !== "peak";
    const counts = new Set(peer && workload === "mlp" ? [threads, 1] : [threads]);
    return [...counts].map((count) => ({
      name,
      setup: { workload, threads: count, ...contestant },
      path: "/",
      repeats,
    }));
  });
}

function onOtherBuild(entries: Entry[]): Entry[] {
  return entries
    .filter(({ name }) => REPEATED.includes(name))
    .map(({ name, setup }) => ({ name: `${name}, other build`, setup, path: OTHER_BUILD, repeats: name }));
}

function gpuEntriesOf(workload: WorkloadName, chosen: string[]): Entry[] {
  return (["ontrain", "jax-js", "tfjs"] as const)
    .filter((library) => chosen.includes(library))
    .map((library) => ({ name: library, setup: { library, workload, threads: 1, webgpu: true }, path: "/" }));
}

async function runOnGpuInNode(options: ReturnType<typeof readOptions>): Promise<void> {
  const args = [await gpuProgram(), "--with", options.chosen.join(), "--rounds", String(options.rounds)];
  for (const flag of ["profile", "software", "dispatches"] as const) if (options[flag]) args.push(`--${flag}`);
  for (const workload of options.workloads) args.push(`${workload}=${await modelFolder(workload)}`);
  const env = options.software || options.dispatches ? await ensureVulkan() : {};
  if (!options.prepare) await run(process.execPath, args, { env });
}

async function nameAdapter(browser: Browser, url: string, takesSoftware: boolean): Promise<string> {
  const page = await browser.newPage();
  await page.goto(url);
  const adapter = await page.evaluate(async () => {
    const { info } = (await navigator.gpu.requestAdapter({ powerPreference: "high-performance" })) ?? {};
    return (
      info && { name: `${info.vendor} ${info.architecture} ${info.description}`, isSoftware: info.isFallbackAdapter }
    );
  });
  await page.close();
  if (!adapter || (adapter.isSoftware && !takesSoftware)) throw new BuildError("Chromium offers no GPU.");
  return adapter.name;
}

export async function runBenchmark(): Promise<void> {
  const options = readOptions();
  const { workloads, chosen, threads, against } = options;
  if (options.help) return console.log(USAGE);
  if (!options["no-build"]) await run("npm", ["run", "--silent", "build"]);
  if (options.backend === "webgpu-node" || options.dispatches) return runOnGpuInNode(options);
  const onGpu = options.backend === "webgpu";
  const routes = { "/": pageOf("/dist"), ...(await pageScripts()) };
  if (workloads.includes("generate")) Object.assign(routes, await transformersJsRoutes());
  if (against) Object.assign(routes, otherBuild(against));
  for (const workload of workloads) {
    Object.assign(routes, routesOf(`/models/${workload}`, await modelFolder(workload)));
    if (!onGpu && chosen.includes("ort-training") && !workloadOf(workload).quantized) {
      Object.assign(routes, routesOf(`/artifacts/${workload}`, await artifactFolder(workload)));
    }
  }
  if (options.prepare) return;

  const server = await serve(root, { headers: ISOLATION_HEADERS, routes });
  const gpuFlags = options.software ? SWIFTSHADER : HARDWARE_FLAGS;
  const browser = await launchChromium([`--disable-features=${BUSY_FEATURES}`, ...(onGpu ? gpuFlags : [])]);
  const contests = new Map<WorkloadName, Result[]>();
  const faults: string[] = [];
  try {
    console.log(`Chromium ${browser.version()} on ${cpus().length} cores of ${cpus()[0]?.model.trim()}\n`);
    if (onGpu) console.log(`WebGPU on ${await nameAdapter(browser, server.url, options.software)}\n`);
    for (const workload of workloads) {
      const rules = { ...options, rounds: options.rounds * (workloadOf(workload).small ? 2 : 1) };
      const entries = onGpu ? gpuEntriesOf(workload, chosen) : entriesOf(workload, chosen, threads);
      if (against) entries.push(...onOtherBuild(entries));
      const results = await runContest(browser, server.url, entries, rules);
      console.log(`${contestTable(workload, results)}\n`);
      if (onGpu) console.log(`${leadLines(results)}\n`);
      for (const { name, setup, profile, failure } of results) {
        if (profile) console.log(`${profileTables(profile, 24)}\n`);
        if (failure && setup.library === "ontrain") faults.push(`${workload}, ${name}: ${failure}`);
      }
      faults.push(...disagreeing(results).map(({ name }) => `${workload}: the first loss of ${name} is not ours`));
      contests.set(workload, results);
    }
  } finally {
    const summary = new Map([...contests].map(([workload, results]) => [workload, figuresOf(workload, results)]));
    if (!onGpu) console.log(summaryTable(`${threads} threads`, summary));
    if (against || (!onGpu && (chosen.includes("groups") || chosen.includes("search"))))
      console.log(`\n${pairedTable(contests)}`);
    await browser.close();
    await server.close();
  }
  if (faults.length > 0) throw new BuildError(faults.join("\n"));
}
