import { expect } from "vitest";

interface Shaped {
  data: ArrayLike<number | bigint>;
  dims: readonly number[];
}
type Values = number | ArrayLike<number | bigint> | Shaped;

export interface Tolerance {
  /** A fraction of the largest expected entry; 1e-4 by default. */
  relative?: number;
  /** Added to it. */
  absolute?: number;
  label?: string;
}

function isShaped(values: Values): values is Shaped {
  return typeof values === "object" && "dims" in values;
}

export function toNumbers(values: Values): number[] {
  return typeof values === "number" ? [values] : Array.from(isShaped(values) ? values.data : values, Number);
}

export function largestEntry(values: Values): number {
  return toNumbers(values).reduce(
    (most, value) => (Number.isFinite(value) ? Math.max(most, Math.abs(value)) : most),
    0,
  );
}

/** Says how two values differ, or nothing if they are close. A NaN is close to nothing. */
function difference(
  actual: Values | undefined,
  expected: Values | undefined,
  { relative = 1e-4, absolute = 0 }: Tolerance,
): string | undefined {
  if (actual === undefined || expected === undefined) return "missing";
  if (isShaped(actual) && isShaped(expected) && actual.dims.join() !== expected.dims.join()) {
    return `shape [${actual.dims.join()}], expected [${expected.dims.join()}]`;
  }
  const [got, wanted] = [toNumbers(actual), toNumbers(expected)];
  if (got.length !== wanted.length) return `${got.length} values, expected ${wanted.length}`;
  const allowed = relative * largestEntry(wanted) + absolute;
  const index = wanted.findIndex((value, i) => got[i] !== value && !(Math.abs(Number(got[i]) - value) <= allowed));
  if (index < 0) return undefined;
  return `entry ${index} of ${got.length} is ${got[index]}, expected ${wanted[index]} ± ${allowed.toPrecision(2)}`;
}

/** Compares numbers, arrays or tensors (and then their shapes too). */
export function expectClose(actual: Values | undefined, expected: Values | undefined, tolerance: Tolerance = {}): void {
  const problem = difference(actual, expected, tolerance);
  expect(problem, `${tolerance.label ?? "difference"}: ${problem}`).toBeUndefined();
}

/**
 * Compares every expected tensor with `read(name)`, and reports all that differ.
 * `ofLargest` allows a fraction of the largest entry of them all, for gradients that are zero but for rounding.
 */
export async function expectAllClose(
  read: (name: string) => Promise<Values> | Values | undefined,
  expected: Record<string, Shaped>,
  { ofLargest = 0, ...tolerance }: Tolerance & { ofLargest?: number } = {},
): Promise<void> {
  expect(Object.keys(expected), "expected tensors").not.toHaveLength(0);
  const absolute = (tolerance.absolute ?? 0) + ofLargest * Math.max(...Object.values(expected).map(largestEntry));
  const problems: string[] = [];
  for (const [name, wanted] of Object.entries(expected)) {
    const problem = difference(await read(name), wanted, { ...tolerance, absolute });
    if (problem) problems.push(`${name}: ${problem}`);
  }
  expect(problems, [tolerance.label ?? "differences", ...problems].join("\n")).toHaveLength(0);
}
