import { messageOf, OntrainError } from "../errors.js";
import { ARRAY_OF, checkTensor, copyTensor, sizeOf, type Tensor } from "../tensor.js";
import { arrayOf, invalid, recordOf } from "../util/check.js";
import { checkOp, checkOutputTypes } from "./checks.js";
import { runBackward, runForward } from "./run.js";
import type { CustomAttributes, CustomOp, TensorType } from "./types.js";

/** One element at which `backward` disagrees with finite differences. */
export interface GradientMismatch {
  /** The input's position. */
  input: number;
  /** The element's position in the input's `data`. */
  index: number;
  /** What `backward` gave. */
  actual: number;
  /** What finite differences of `forward` gave. */
  expected: number;
}

/** What {@link checkGradient} found. */
export interface GradientReport {
  /** Whether every element that was checked agrees. */
  ok: boolean;
  /** The finding in words. */
  message: string;
  /** How many elements were compared: all of each float input, or 1,024 spread over a larger one. */
  checked: number;
  /** Where `backward` and the finite differences disagree. */
  mismatches: GradientMismatch[];
}

const MAX_ELEMENTS = 1024;
const RELATIVE_TOLERANCE = 1e-3;
/** What a float32 result may be off by, relative to its size. */
const ROUNDING = 2 ** -22;

function zeros({ type, dims }: TensorType): Tensor {
  return { type, dims, data: new ARRAY_OF[type](sizeOf(dims)) };
}

/** Evenly spread over [0, 1), without a period that could match a tensor's. */
function spread(index: number): number {
  return ((index + 1) * 0.6180339887498949) % 1;
}

/** The operator's outputs, summed with uneven weights: with equal ones, a softmax would have no gradient to check. */
class WeightedSum {
  readonly outputs: Tensor[];
  readonly weights: Tensor[];
  readonly #forward: () => Tensor[];

  constructor(op: CustomOp, inputs: Tensor[], attributes: CustomAttributes) {
    const types = checkOutputTypes(
      op.outputs(
        inputs.map(({ type, dims }) => ({ type, dims })),
        attributes,
      ),
    );
    this.#forward = () => {
      const outputs = types.map(zeros);
      runForward(op, inputs, outputs, attributes);
      return outputs;
    };
    this.outputs = this.#forward();
    this.weights = types.map(zeros);
    let count = 0;
    for (const { data } of this.weights.filter(({ type }) => type === "float32")) {
      for (let index = 0; index < data.length; index++, count++)
        data[index] = (count % 3 === 1 ? -1 : 1) * (0.5 + spread(count));
    }
  }

  /** The slope from the inputs as they are to one element moved by `step`, and how far rounding may have moved it. */
  slope(input: Float32Array, index: number, step: number): { value: number; noise: number } {
    const original = input[index] ?? 0;
    input[index] = original + step;
    const taken = input[index] - original;
    const moved = this.#forward();
    input[index] = original;
    // If rounding swallowed the change whole, any output may have hidden it.
    let [change, size, largest] = [0, 0, 0];
    for (const [position, { type, data }] of this.outputs.entries()) {
      for (let at = 0; type === "float32" && at < data.length; at++) {
        const [before, after] = [Number(data[at]), Number(moved[position]?.data[at])];
        if (Number.isFinite(before)) largest = Math.max(largest, Math.abs(before));
        if (Object.is(before, after)) continue;
        const weight = Number(this.weights[position]?.data[at]);
        change += weight * (after - before);
        size += (weight * before) ** 2;
      }
    }
    return { value: change / taken, noise: (ROUNDING * (Math.sqrt(size) || largest)) / Math.abs(taken) };
  }
}

/** A central difference, and its uncertainty: from rounding, from the step's size, and from any kink within it. */
function estimate(sum: WeightedSum, input: Float32Array, index: number): { value: number; error: number } {
  let step = Math.max(Math.abs(input[index] ?? 0), 0.25) / 128;
  for (let tries = 1; ; tries++, step /= 32) {
    const slope = (steps: number) => sum.slope(input, index, steps * step);
    const [left, right, wide] = [slope(-1), slope(1), (slope(-2).value + slope(2).value) / 2];
    const value = (left.value + right.value) / 2;
    const uncertainty = Math.abs(wide - value) + Math.abs(right.value - left.value) / 2;
    const error = uncertainty + left.noise + right.noise + RELATIVE_TOLERANCE * Math.abs(value);
    // The step may have left the function's domain.
    if (Number.isFinite(error) || tries === 4) return { value, error };
  }
}

function compare(op: CustomOp, inputs: Tensor[], attributes: CustomAttributes): Omit<GradientReport, "ok" | "message"> {
  const sum = new WeightedSum(op, inputs, attributes);
  const inputGradients = inputs.map((input) => (input.type === "float32" ? zeros(input) : null));
  runBackward(op, { inputs, outputs: sum.outputs, outputGradients: sum.weights, inputGradients, attributes });
  const mismatches: GradientMismatch[] = [];
  let checked = 0;
  for (const [input, gradient] of inputGradients.entries()) {
    const size = gradient?.data.length ?? 0;
    const count = Math.min(size, MAX_ELEMENTS);
    for (let sample = 0; sample < count; sample++, checked++) {
      const index = Math.floor(((sample + spread(sample)) * size) / count);
      const actual = Number(gradient?.data[index]);
      const { value: expected, error } = estimate(sum, inputs[input]?.data as Float32Array, index);
      if (!(Math.abs(actual - expected) <= error) || error === Infinity)
        mismatches.push({ input, index, actual, expected });
    }
  }
  return { checked, mismatches };
}

function describe({ input, index, actual, expected }: GradientMismatch): string {
  const place = `input ${String(input)}, element ${String(index)}`;
  return `\n- ${place}: backward gave ${actual.toPrecision(5)}, finite differences ${expected.toPrecision(5)}`;
}

function check(op: CustomOp, inputs: Tensor[], attributes: CustomAttributes): GradientReport {
  const name = `${op.domain}::${op.name}`;
  if (op.backward === undefined)
    throw new OntrainError("CUSTOM_OP", `The custom operator ${name} has no \`backward\`.`);
  if (!inputs.some(({ type, data }) => type === "float32" && data.length > 0)) {
    throw invalid("inputs must include a float32 tensor with elements, or there is no gradient to check.");
  }
  let found: ReturnType<typeof compare>;
  try {
    found = compare(op, inputs, attributes);
  } catch (cause) {
    throw new OntrainError("CUSTOM_OP", `The custom operator ${name} failed: ${messageOf(cause)}`, { cause });
  }
  const { checked, mismatches } = found;
  const ok = mismatches.length === 0;
  const message = ok
    ? `The gradient of ${name} agrees with finite differences at ${String(checked)} elements.`
    : `The gradient of ${name} differs from finite differences at ${String(mismatches.length)} of ${String(checked)} ` +
      `elements:${mismatches.slice(0, 5).map(describe).join("")}`;
  return { ok, message, checked, mismatches };
}

/**
 * Compares an operator's `backward` with finite differences of its `forward`, at `inputs`. It runs on this thread, and
 * needs no session. Small inputs with values near 1 give the sharpest check.
 *
 * @example
 * const { ok, message } = await checkGradient(op, [tensor([0.3, -1.2, 2])], { alpha: 0.5 });
 * if (!ok) throw new Error(message);
 */
export function checkGradient(
  op: CustomOp,
  inputs: readonly Tensor[],
  attributes: CustomAttributes = {},
): Promise<GradientReport> {
  return new Promise((resolve) => {
    recordOf((value) => value)(attributes, "attributes");
    resolve(check(checkOp(op, "op"), arrayOf(checkTensor)(inputs, "inputs").map(copyTensor), attributes));
  });
}
