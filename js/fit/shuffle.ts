// Orders and numbers that depend only on a key. Saved runs rely on them, so they must never change.
import { hashOfText } from "../util/hash.js";

/** As `Math.random`, from the sfc32 generator. */
export function randomOf(key: string): () => number {
  const state = Int32Array.from(hashOfText(key).words());
  return () => {
    const [a, b, c, counter] = [state[0] ?? 0, state[1] ?? 0, state[2] ?? 0, state[3] ?? 0];
    const draw = (a + b + counter) >>> 0;
    state[0] = b ^ (b >>> 9);
    state[1] = c + (c << 3);
    state[2] = ((c << 21) | (c >>> 11)) + draw;
    state[3] = counter + 1;
    return draw / 2 ** 32;
  };
}

/** The numbers below `count`, by Fisher and Yates's shuffle. */
export function permutation(count: number, key: string): Uint32Array {
  const random = randomOf(key);
  const order = new Uint32Array(count);
  for (let index = 0; index < count; index++) {
    const other = Math.floor(random() * (index + 1));
    order[index] = order[other] ?? 0;
    order[other] = index;
  }
  return order;
}
