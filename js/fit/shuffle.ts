import { hashOfText } from "../util/hash.js";

/** The numbers below `count` in an order that depends only on `key`. Saved runs rely on it, so it must never change. */
export function permutation(count: number, key: string): Uint32Array {
  // Fisher and Yates's shuffle, drawing from the sfc32 generator.
  let [a, b, c, counter] = hashOfText(key).words();
  const order = new Uint32Array(count);
  for (let index = 0; index < count; index++) {
    const draw = (a + b + counter) >>> 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + draw) | 0;
    const other = Math.floor((draw / 2 ** 32) * (index + 1));
    order[index] = order[other] ?? 0;
    order[other] = index;
  }
  return order;
}
