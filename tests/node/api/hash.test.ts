import fc from "fast-check";
import { expect, test } from "vitest";

import { permutation } from "../../../js/fit/shuffle.js";
import { Hash } from "../../../js/util/hash.js";

const digest = (bytes: Uint8Array): string => new Hash().update(bytes).digest();
const anyBytes = fc.uint8Array({ minLength: 1, maxLength: 100, size: "max" });

test("a digest does not depend on the chunks", () => {
  const property = fc.property(anyBytes, fc.integer({ min: 1, max: 40 }), (bytes, size) => {
    const hash = new Hash();
    for (let at = 0; at < bytes.length; at += size) hash.update(bytes.subarray(at, at + size));
    return hash.digest() === digest(bytes);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a digest changes with any bit, and with the length", () => {
  const property = fc.property(anyBytes, fc.nat(), (bytes, bit) => {
    const at = (bit >> 3) % bytes.length;
    const changed = [bytes.with(at, bytes[at]! ^ (1 << (bit % 8))), Uint8Array.of(...bytes, 0)];
    return changed.every((other) => digest(other) !== digest(bytes));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("every order of three rows is about as likely", () => {
  const counts = new Map<string, number>();
  for (let step = 0; step < 6000; step++) {
    const order = permutation(3, `1/${step}`).join();
    counts.set(order, (counts.get(order) ?? 0) + 1);
  }
  expect(counts.size).toBe(6);
  // Four standard deviations.
  for (const count of counts.values()) expect(Math.abs(count - 1000)).toBeLessThan(116);
});
