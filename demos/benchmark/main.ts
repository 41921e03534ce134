import { find, table } from "../shared/dom.js";
import { attempt, onAction } from "../shared/page.js";
import type { Network } from "./networks.js";
import type { Request, Timing } from "./worker.js";

const LIBRARIES: Record<Request["library"], string> = {
  webgpu: "ontrain on WebGPU",
  cpu: "ontrain on the CPU",
  "jax-js": "jax-js on WebGPU",
  tfjs: "TensorFlow.js on WebGPU",
};
const HEADINGS = ["Library", "A step", "Range", "Over the fastest", "First step", "First loss"];

const choice = find("select", "network");
const status = find("p", "status");
const stop = find("button", "stop");

/** Gives the timing, or what went wrong. Undefined if it was stopped. */
function measure(request: Request): Promise<Timing | string | undefined> {
  const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
  return new Promise<Timing | string | undefined>((resolve) => {
    worker.onmessage = ({ data }: MessageEvent<Timing | string>) => resolve(data);
    worker.onerror = () => resolve("It did not load.");
    stop.onclick = () => resolve(undefined);
    worker.postMessage(request);
  }).finally(() => worker.terminate());
}

const median = ({ turns }: Timing): number => turns[turns.length >> 1]!;
const digits = (milliseconds: number): string => milliseconds.toLocaleString("en", { maximumSignificantDigits: 3 });

function show(title: string, results: Map<string, Timing | string>): void {
  const fastest = Math.min(
    ...[...results.values()].flatMap((each) => (typeof each === "string" ? [] : [median(each)])),
  );
  const cellsOf = (timing: Timing): string[] => [
    `${digits(median(timing))} ms`,
    `${digits(timing.turns[0]!)} to ${digits(timing.turns.at(-1)!)}`,
    `${(median(timing) / fastest).toFixed(2)}×`,
    `${digits(timing.firstMilliseconds)} ms`,
    timing.firstLoss?.toFixed(4) ?? "",
  ];
  const rows = [...results].map(([name, each]) => [name, ...(typeof each === "string" ? [each] : cellsOf(each))]);
  const shown = table(HEADINGS, rows);
  for (const cell of shown.querySelectorAll<HTMLTableCellElement>("td:only-of-type"))
    cell.colSpan = HEADINGS.length - 1;
  find("h2", "title").textContent = title;
  find("div", "table").replaceChildren(shown);
  find("section", "results").hidden = false;
}

async function compare(): Promise<string> {
  const [network, title] = [choice.value as Network, choice.selectedOptions[0]!.text];
  const results = new Map<string, Timing | string>();
  for (const [library, name] of Object.entries(LIBRARIES) as [Request["library"], string][]) {
    status.textContent = `Timing ${name}…`;
    const result = library === "cpu" || (await adapter) ? await measure({ library, network }) : "It needs WebGPU.";
    if (result === undefined) return "Stopped.";
    show(title, results.set(name, result));
  }
  return "Done.";
}

const adapter = (navigator as Partial<Navigator>).gpu?.requestAdapter({ powerPreference: "high-performance" });

void attempt(async () => {
  const info = (await adapter)?.info;
  const name = info && [info.vendor, info.architecture, info.description].filter(Boolean).join(" ");
  const caveat = info?.isFallbackAdapter ? " It is software, so its times say nothing about a real GPU." : "";
  find("p", "adapter").textContent = info
    ? `Your GPU: ${name || "not named by the browser"}.${caveat}`
    : "This browser offers no WebGPU, so only the CPU can be timed.";
});

onAction(find("form", "form"), async () => {
  if (!stop.hidden) return;
  stop.hidden = false;
  status.textContent = await compare().finally(() => (stop.hidden = true));
});
