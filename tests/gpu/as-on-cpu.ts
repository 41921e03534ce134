// Runs a few nodes on the CPU and on each software adapter, and compares them.
import fc from "fast-check";
import * as ontrain from "ontrain";
import type { Page } from "playwright-core";
import { afterAll, beforeAll, expect } from "vitest";

import { launchChromium, SWIFTSHADER } from "../browser/support/chromium.js";
import { ISOLATION_HEADERS, serve } from "../browser/support/server.js";
import { buildModel, expectClose, int64s, type NodeSpec } from "../node/support/index.js";
import { randomFloats, type Tensors, toNumbers } from "../node/support/index.js";
import { faults } from "./watched-gpu.js";

export interface Case {
  nodes: NodeSpec[];
  feeds: Tensors;
  initializers?: Tensors;
  opset?: number;
  /** It also runs on small pages in the quick tests. */
  isAlwaysSplit?: boolean;
}

/** Floats are compared one by one, or for sums against the largest. "exact" leaves no room. */
type Kind = "exact" | "elements" | "sums" | "gradients";
type Results = Record<string, ontrain.Tensor>;

interface Job {
  model: Uint8Array;
  feeds: Tensors;
  trainable: string[];
  backward: boolean;
  backend: "cpu" | "webgpu";
  bindingBytes: number;
}

declare const host: { ontrain: typeof ontrain; faults: { bindingBytes: number } };
Object.assign(globalThis, { host: { ontrain, faults } });

/**
 * The model's outputs and, with `backward`, the gradients of all floats that are fed or train. Undefined if a tensor is
 * larger than a binding. It is also sent to Chromium, so it refers to nothing but `host`.
 */
async function compute({
  model,
  feeds,
  trainable,
  backward,
  backend,
  bindingBytes,
}: Job): Promise<Results | undefined> {
  let session;
  host.faults.bindingBytes = bindingBytes;
  try {
    const options = { model, backend, seed: 5, trainable: trainable.length > 0 ? trainable : ("none" as const) };
    session = await host.ontrain.TrainingSession.create(options);
    const outputs: Results = await session.forward(feeds);
    if (!backward) return outputs;
    const seeds: Results = {};
    for (const [name, { data, dims }] of Object.entries(outputs)) {
      seeds[name] = {
        type: "float32",
        dims,
        data: Float32Array.from(data as Float32Array, (_, i) => Math.sin(i * i + 1)),
      };
    }
    const inputs = Object.keys(feeds).filter((name) => feeds[name]!.type === "float32");
    Object.assign(outputs, await session.backward(seeds, { inputs }));
    // The second pass adds to the weights' gradients.
    await session.forward(feeds);
    await session.backward(seeds);
    for (const name of trainable) outputs[name] = await session.getGradient(name);
    return outputs;
  } catch (error) {
    if (bindingBytes < Infinity && String(error).includes("binds at most")) return undefined;
    throw error;
  } finally {
    host.faults.bindingBytes = Infinity;
    await session?.release();
  }
}

/** As in watched-gpu.ts, the device has WebGPU's default limits or less. */
const SCRIPT = `import * as ontrain from "/web/index.js";
const faults = { bindingBytes: Infinity };
const { requestDevice } = GPUAdapter.prototype;
GPUAdapter.prototype.requestDevice = async function () {
  const device = await requestDevice.call(this);
  const { maxBufferSize, maxStorageBufferBindingSize: most } = device.limits;
  const get = () => ({ maxBufferSize, maxStorageBufferBindingSize: Math.min(most, faults.bindingBytes) });
  return Object.defineProperty(device, "limits", { get });
};
ontrain.configure({ worker: false });
globalThis.host = { ontrain, faults };`;

let page: Page;
let close: () => Promise<unknown>;

beforeAll(async () => {
  const server = await serve("dist", {
    headers: ISOLATION_HEADERS,
    routes: { "/": `<!doctype html><script type="module">${SCRIPT}</script>` },
  });
  const browser = await launchChromium(SWIFTSHADER);
  close = () => Promise.all([browser.close(), server.close()]);
  page = await browser.newPage();
  await page.goto(server.url);
});
afterAll(() => close());

type Adapter = (job: Job) => Promise<Results | undefined>;

/** On the smallest pages that hold each tensor, so that few operands share one. */
function onSmallPages(adapter: Adapter): Adapter {
  return async (job) => {
    for (let bindingBytes = 256; ; bindingBytes *= 2) {
      const results = await adapter({ ...job, bindingBytes });
      if (results) return results;
    }
  };
}

const inChromium: Adapter = (job) => page.evaluate(compute, job);
const USUAL = { "in Node": compute, "in Chromium": inChromium };
const SPLIT = {
  "in Node, on small pages": onSmallPages(compute),
  "in Chromium, on small pages": onSmallPages(inChromium),
};

function expectAlike(actual: Results, expected: Results, kind: Kind, where: string): void {
  expect(Object.keys(actual)).toEqual(Object.keys(expected));
  for (const [name, wanted] of Object.entries(expected)) {
    const [got, label] = [actual[name]!, `${name} ${where}`];
    if (wanted.type !== "float32" || kind === "exact") {
      expect(got, label).toEqual(wanted);
      continue;
    }
    const [a, b] = [toNumbers(got), toNumbers(wanted)];
    const special = (values: number[]) => values.map((value) => (Number.isFinite(value) ? 0 : value));
    const finite = (values: number[]) => values.map((value) => (Number.isFinite(value) ? value : 0));
    expect({ dims: got.dims, special: special(a) }, label).toEqual({ dims: wanted.dims, special: special(b) });
    if (kind !== "elements") expectClose(finite(a), finite(b), { relative: 2e-5, absolute: 1e-6, label });
    else
      for (const [i, value] of finite(b).entries())
        expectClose(finite(a)[i], value, { relative: 2e-5, absolute: 1e-35, label: `${label}[${i}]` });
  }
}

/** Compares the nodes' outputs that no other node reads, and gives the CPU's. Integers and special values must be equal. */
export async function expectAsOnCpu(given: Case, kind: Kind = "gradients"): Promise<Results> {
  const { nodes, feeds, initializers = {}, opset = 21 } = given;
  const ends = nodes
    .flatMap(({ outputs }) => outputs)
    .filter((name) => !nodes.some(({ inputs }) => inputs.includes(name)));
  const model = buildModel({
    opset,
    inputs: Object.fromEntries(Object.entries(feeds).map(([name, { type }]) => [name, { type }])),
    outputs: Object.fromEntries(ends.map((name) => [name, { type: "float32" }])),
    initializers,
    nodes,
  });
  const trainable = Object.keys(initializers).filter((name) => name.endsWith(".weight"));
  const job = { model, feeds, trainable, backward: kind === "gradients", bindingBytes: Infinity };
  const expected = (await compute({ ...job, backend: "cpu" }))!;
  const adapters = given.isAlwaysSplit || import.meta.env.MODE === "full" ? { ...USUAL, ...SPLIT } : USUAL;
  for (const [where, adapter] of Object.entries(adapters)) {
    expectAlike((await adapter({ ...job, backend: "webgpu" }))!, expected, kind, where);
  }
  return expected;
}

export const size = (most: number, least = 0) => fc.integer({ min: least, max: most });
export const forAll = <T>(shapes: fc.Arbitrary<T>, check: (drawn: T) => Promise<unknown>, numRuns = 12) =>
  fc.assert(
    fc.asyncProperty(shapes, (drawn) => check(drawn).then(() => true)),
    { seed: 1, numRuns, endOnFailure: true },
  );

let seed = 0;
export const random = (...dims: number[]) => randomFloats(dims, ++seed);
export const integers = (dims: number[], below: number) =>
  int64s(
    toNumbers(random(...dims)).map((value) => Math.floor(value * below)),
    dims,
  );
