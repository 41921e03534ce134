import type { Arrays } from "./wire/records.js";

/** Moves `trained` towards `start` until their distance, over all arrays, is at most `norm`. Tells whether it had to. */
export function clipUpdate(trained: Arrays, start: Arrays, norm: number): boolean {
  const pairs = Array.from(
    trained,
    ([name, { data }]) => [data as Float32Array, start.get(name)?.data as Float32Array] as const,
  );
  let squares = 0;
  for (const [to, from] of pairs) from.forEach((value, at) => (squares += ((to[at] ?? 0) - value) ** 2));
  const scale = norm / Math.sqrt(squares);
  if (scale >= 1) return false;
  for (const [to, from] of pairs) from.forEach((value, at) => (to[at] = value + scale * ((to[at] ?? 0) - value)));
  return true;
}
