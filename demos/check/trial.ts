// Trains a model for a few steps on made-up data, to see what a step takes.
import { type Feeds, type MemoryEstimate, tensor, type TrainingSession, type ValueInfo } from "ontrain";
import { shapeOf, type Sizes } from "./axes.js";
import type { FeedShapes, Task } from "./recipe.js";

export interface Trial {
  sizes: Sizes;
  shapes: FeedShapes;
  memory: MemoryEstimate;
  milliseconds: number;
}

const TIMED_STEPS = 3;

function madeUp(shapes: FeedShapes): Feeds {
  const feeds = Object.entries(shapes).map(([name, [type, dims]]) => {
    const length = dims.reduce((a, b) => a * b, 1);
    return [
      name,
      tensor(
        Array.from({ length }, () => (type === "float32" ? Math.random() : 0)),
        dims,
        type,
      ),
    ] as const;
  });
  return Object.fromEntries(feeds);
}

export async function tryTraining(
  session: TrainingSession,
  { task, inputs, sizes }: { task: Task; inputs: readonly ValueInfo[]; sizes: Sizes },
  signal: AbortSignal,
): Promise<Trial> {
  const dims = Object.fromEntries(inputs.map((input) => [input.name, shapeOf(input, sizes)]));
  // It refuses sizes that the model cannot take before any tensor is made.
  const memory = await session.estimateMemory(dims);
  const shapes: FeedShapes = Object.fromEntries(inputs.map(({ name, type }) => [name, [type, dims[name]!]]));
  const { losses, targets } = session.description;
  const scored = losses[0]!.output;
  const outputDims = [...(await session.predict(madeUp(shapes), { outputs: [scored], signal }))[scored]!.dims];
  shapes[targets[0]!.name] = task === "regression" ? ["float32", outputDims] : ["int64", outputDims.slice(0, -1)];

  // The first step also compiles.
  const feeds = madeUp(shapes);
  await session.step(feeds);
  const start = performance.now();
  for (let step = 0; step < TIMED_STEPS; step++) {
    signal.throwIfAborted();
    await session.step(feeds);
  }
  return { sizes, shapes, memory, milliseconds: (performance.now() - start) / TIMED_STEPS };
}
