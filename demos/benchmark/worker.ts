// Times one library on one network. Each gets a worker of its own, whose end frees all that the library held.
import { configure, tensor, TrainingSession } from "ontrain";
import { DATA, type Data, randomBatch, type Step } from "./batches.js";
import { type Network, trains } from "./networks.js";
import { define } from "./onnx.js";

const TURNS = 5;
const TURN_MILLISECONDS = 300;
const WARM_UP_TURNS = 2;

export interface Request {
  library: "webgpu" | "cpu" | "jax-js" | "tfjs";
  network: Network;
}

export interface Timing {
  /** It includes compiling. */
  firstMilliseconds: number;
  firstLoss: number | undefined;
  /** Milliseconds a step in each turn, from the fastest. */
  turns: number[];
}

async function prepare({ library, network }: Request): Promise<Step> {
  const { weights, toOnnx } = define(network);
  if (library === "jax-js") return (await import("./jax.js")).prepare(network, weights, "webgpu");
  if (library === "tfjs") return (await import("./tfjs.js")).prepare(network, weights, "webgpu");
  const { language }: Data = DATA[network];
  configure({ worker: false });
  const session = await TrainingSession.create({
    model: toOnnx(),
    loss: language ? "causalLm" : "crossEntropy",
    trainable: [...weights].flatMap(([name, weight]) => (trains(name, weight) ? [name] : [])),
    backend: library,
  });
  return async ({ dims, input, labels }) =>
    (await session.step({ input: tensor(input, dims), labels: language ? tensor(input, dims) : tensor(labels) })).loss;
}

async function time(request: Request): Promise<Timing> {
  const step = await prepare(request);
  const batches = [0, 1, 2, 3].map((seed) => randomBatch(DATA[request.network], seed));
  let start = performance.now();
  const firstLoss = await step(batches[0]!);
  const firstMilliseconds = performance.now() - start;
  const turns: number[] = [];
  while (turns.length < WARM_UP_TURNS + TURNS) {
    let steps = 0;
    for (start = performance.now(); performance.now() - start < TURN_MILLISECONDS; steps++) {
      await step(batches[(turns.length + steps) % batches.length]!);
    }
    turns.push((performance.now() - start) / steps);
  }
  return { firstMilliseconds, firstLoss, turns: turns.slice(WARM_UP_TURNS).sort((a, b) => a - b) };
}

addEventListener("message", ({ data }: MessageEvent<Request>) => {
  time(data).then(
    (timing) => postMessage(timing),
    (error: unknown) => postMessage(error instanceof Error ? error.message : String(error)),
  );
});
