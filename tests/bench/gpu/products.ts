// How near large products come to what the adapter can do at all. Products are timed by the device's timestamps.
import { configure, shutdown, TrainingSession } from "ontrain";
import { buildModel, node } from "../../node/support/onnx.js";
import { randomFloats } from "../../node/support/tensors.js";
import { median } from "../contest.js";
import { table } from "../report.js";

const REPEATS = 7;
const CHAINS = Array.from({ length: 8 }, (_, chain) => `sum${chain}`);
const [GROUPS, THREADS, TURNS, UNROLLED] = [8192, 256, 512, 8];

const PEAK_SHADER = `@group(0) @binding(0) var<storage, read_write> data: array<vec4f, 2>;
@compute @workgroup_size(${THREADS}) fn main(@builtin(local_invocation_index) thread: u32) {
  let factor = data[0];
  ${CHAINS.map((sum, chain) => `var ${sum} = data[1] + f32(thread + ${chain});`).join("\n")}
  for (var turn = 0; turn < ${TURNS}; turn++) {
    ${CHAINS.map((sum) => `${sum} = fma(${sum}, factor, factor);`)
      .join("\n")
      .repeat(UNROLLED)}
  }
  if (any(${CHAINS.join(" + ")} == vec4f(-1))) { data[1] = factor; }
}`;

/** TFLOP/s of multiply-adds on registers, for each repeat. */
async function measurePeak(adapter: GPUAdapter): Promise<number[]> {
  const device = await adapter.requestDevice();
  const module = device.createShaderModule({ code: PEAK_SHADER });
  const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
  const storage = 128;
  const entries = [{ binding: 0, resource: { buffer: device.createBuffer({ size: 32, usage: storage }) } }];
  const rates = [];
  for (let repeat = 0; repeat <= REPEATS; repeat++) {
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(GROUPS);
    pass.end();
    const start = performance.now();
    device.queue.submit([encoder.finish()]);
    await device.queue.onSubmittedWorkDone();
    rates.push((2 * 4 * CHAINS.length * UNROLLED * TURNS * THREADS * GROUPS) / (performance.now() - start) / 1e9);
  }
  device.destroy();
  return rates.slice(1);
}

/** TFLOP/s of each product in a step of two square layers, for each repeat. */
async function measureProducts(size: number): Promise<number[][]> {
  const square = [size, size];
  const model = buildModel({
    inputs: { x: square },
    outputs: { y: square },
    initializers: { first: randomFloats(square, 1, 0.01), second: randomFloats(square, 2, 0.01) },
    nodes: [node("MatMul", ["x", "first"], "hidden"), node("MatMul", ["hidden", "second"], "y")],
  });
  const session = await TrainingSession.create({ model, loss: "mse", backend: "webgpu" });
  const feeds = { x: randomFloats(square, 3), labels: randomFloats(square, 4) };
  const runs: number[][] = [];
  while (runs.length < REPEATS) {
    const products = (await session.profile(feeds)).filter(({ flops }) => flops > 0);
    runs.push(products.map(({ flops, milliseconds }) => flops / milliseconds / 1e9));
  }
  await session.release();
  return runs;
}

export async function productsTable(gpu: GPU, adapter: GPUAdapter): Promise<string> {
  const peaks = await measurePeak(adapter);
  const row = (name: string, rates: number[]) => [
    name,
    median(rates).toFixed(2),
    `${Math.min(...rates).toFixed(2)} to ${Math.max(...rates).toFixed(2)}`,
    `${((100 * median(rates)) / median(peaks)).toFixed(0)}%`,
  ];
  const rows = [["Products of a step", "TFLOP/s", "Range", "Of the peak"], row("peak", peaks)];
  configure({ gpu });
  for (const size of [1024, 2048, 4096]) rows.push(row(`${size}³`, (await measureProducts(size)).flat()));
  await shutdown();
  return table(rows);
}
