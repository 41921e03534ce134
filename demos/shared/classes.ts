import type { Tensor } from "ontrain";
import { count } from "./format.js";

/** The position of the largest score in each row along the last axis. */
export function bestClasses({ data, dims }: Tensor): number[] {
  const width = dims.at(-1) ?? 1;
  return Array.from({ length: data.length / width }, (_, row) => {
    const scores = (data as Float32Array).subarray(row * width, (row + 1) * width);
    return scores.reduce((best, score, index) => (score > (scores[best] ?? score) ? index : best), 0);
  });
}

export interface Split<Example> {
  classes: string[];
  training: Example[];
  heldOut: Example[];
}

/** Holds out every fifth example of each class, so that the split is the same after a reload. */
export function splitExamples<Example extends { label: string }>(examples: readonly Example[]): Split<Example> {
  const split: Split<Example> = { classes: [], training: [], heldOut: [] };
  const sizes = new Map<string, number>();
  for (const example of examples) {
    const size = (sizes.get(example.label) ?? 0) + 1;
    sizes.set(example.label, size);
    (size % 5 === 0 ? split.heldOut : split.training).push(example);
  }
  if (sizes.size < 2) throw new Error("Training needs examples of at least two classes.");
  for (const [label, size] of sizes) {
    if (size < 5)
      throw new Error(`Each class needs at least 5 examples, but “${label}” has ${count(size, "example")}.`);
  }
  return { ...split, classes: [...sizes.keys()] };
}
