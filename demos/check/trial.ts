// Trains a model for a few steps on made-up data, to see what a step takes.
import { type DataType, type MemoryEstimate, type SessionOptions, tensor, type Tensor, TrainingSession } from "ontrain";
import type { Recipe } from "./recipe.js";

const TIMED_STEPS = 3;

function madeUp(type: DataType, dims: readonly number[]): Tensor {
  const length = dims.reduce((a, b) => a * b, 1);
  return tensor(
    Array.from({ length }, () => (type === "float32" ? Math.random() : 0)),
    [...dims],
    type,
  );
}

/** Reports the memory before it takes any, since that is what may stop the steps. Gives a step's milliseconds. */
export async function tryTraining(
  files: Pick<SessionOptions, "model" | "externalData">,
  recipe: Recipe,
  shapes: Record<string, number[]>,
  onEstimate: (memory: MemoryEstimate) => void,
): Promise<number> {
  const session = await TrainingSession.create({ ...files, ...recipe.options });
  try {
    onEstimate(await session.estimateMemory(shapes));
    const feeds = Object.fromEntries(recipe.inputs.map(({ name, type }) => [name, madeUp(type, shapes[name] ?? [])]));
    const [inputDims = []] = Object.values(shapes);
    feeds.labels =
      recipe.labels === "output"
        ? madeUp("float32", Object.values(await session.predict(feeds))[0]?.dims ?? [])
        : madeUp("int64", recipe.labels === "rows" ? inputDims.slice(0, 1) : inputDims);

    // The first step also compiles.
    await session.step(feeds);
    const start = performance.now();
    for (let step = 0; step < TIMED_STEPS; step++) await session.step(feeds);
    return (performance.now() - start) / TIMED_STEPS;
  } finally {
    await session.release();
  }
}
