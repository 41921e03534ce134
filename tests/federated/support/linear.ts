// A linear model on small whole numbers. Two rounds of it are exact in float32, so they can be compared to the bit.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { tensor, TrainingSession } from "ontrain";
import { ensureFlower } from "../../../wasm/scripts/flower.mjs";
import { buildModel, node } from "../../node/support/index.js";
import { APP, type Arrays } from "./server.js";

export const START = { w: { dims: [3, 2], data: [1, 0, -1, 1, 0, -1] }, b: { dims: [2], data: [1, -1] } };
export const OPTIONS = {
  loss: { type: "mse", reduction: "sum", target: "y" },
  optimizer: { type: "sgd", learningRate: 1 / 64 },
} as const;

/** `names` are those of the weight and the bias. */
export function linearModel([weight, bias] = ["w", "b"]): Uint8Array {
  return buildModel({
    inputs: { x: ["batch", 3] },
    outputs: { output: ["batch", 2] },
    initializers: { [weight]: tensor([2, 3, 4, 5, 6, 7], [3, 2]), [bias]: tensor([8, 9]) },
    nodes: [node("Gemm", ["x", weight, bias], "output")],
  });
}

export type Rows = Record<"x" | "y", number[][]>;

export function rowsOf(count: number): Rows {
  const table = (width: number, shift: number) =>
    Array.from({ length: count }, (_, row) =>
      Array.from(
        { length: width },
        (_, column) => (((row + 1) ** 2 * (column + shift) + count + (row >> column)) % 3) - 1,
      ),
    );
  return { x: table(3, 1), y: table(2, 2) };
}

export const feedsOf = ({ x, y }: Rows) => ({ x: tensor(x), y: tensor(y) });
export const linearSession = (options: object = {}) =>
  TrainingSession.create({ model: linearModel(), ...OPTIONS, ...options });

/** What NumPy makes of these rounds: see app/linear.py. */
export async function inNumpy(job: {
  nodes: Rows[];
  rounds: number;
  clip?: number;
  adam?: object;
}): Promise<{ arrays: Arrays; loss: number }[]> {
  const args = ["-B", join(APP, "linear.py"), JSON.stringify({ start: START, ...job })];
  return JSON.parse(execFileSync(join(await ensureFlower(), "python"), args, { encoding: "utf8" }));
}
