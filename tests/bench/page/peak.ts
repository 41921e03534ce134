// The yardstick: a loop of relaxed multiply-adds that touches no memory, on one thread.
import type { Create } from "./contestant.js";

// More independent sums than a processor has multiply-adds in flight, and few enough for x86's registers.
const SUMS = 12;
const ROUNDS = 100_000;
export const PEAK_STEP_GFLOP = (8 * SUMS * ROUNDS) / 1e9;

const [LOOP, END, BRANCH_IF, GET, SET, TEE, CONSTANT, SUBTRACT] = [0x03, 0x0b, 0x0d, 0x20, 0x21, 0x22, 0x41, 0x6b];
const [I32, F32, V128, VOID] = [0x7f, 0x7d, 0x7b, 0x40];
const [SPLAT, FIRST_LANE, MULTIPLY_ADD] = [
  [0xfd, 0x13],
  [0xfd, 0x1f, 0],
  [0xfd, 0x85, 0x02],
];

/** Prefixes a length, below 2^14. */
const sized = (bytes: number[]) => [(bytes.length & 0x7f) | 0x80, bytes.length >> 7, ...bytes];

/** A module whose function `run(rounds, value)` repeats `sum = sum * value + value` on every sum. */
function assemble(): Uint8Array<ArrayBuffer> {
  const [rounds, value, factor] = [0, 1, 2];
  const sums = Array.from({ length: SUMS }, (_, index) => factor + 1 + index);
  const body = [
    [1, SUMS + 1, V128],
    [GET, value, SPLAT, SET, factor],
    // Each sum starts from the one before it, so that a compiler cannot merge them.
    sums.map((sum) => [GET, sum - 1, GET, factor, GET, factor, MULTIPLY_ADD, SET, sum]),
    [LOOP, VOID],
    sums.map((sum) => [GET, sum, GET, factor, GET, factor, MULTIPLY_ADD, SET, sum]),
    [GET, rounds, CONSTANT, 1, SUBTRACT, TEE, rounds, BRANCH_IF, 0, END],
    [GET, factor, sums.map((sum) => [GET, factor, GET, sum, MULTIPLY_ADD]), FIRST_LANE, END],
  ].flat(4);
  const sections = [
    [1, sized([1, 0x60, 2, I32, F32, 1, F32])],
    [3, sized([1, 0])],
    [7, sized([1, 3, ...new TextEncoder().encode("run"), 0, 0])],
    [10, sized([1, ...sized(body)])],
  ];
  return new Uint8Array([0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0, ...sections.flat(2)]);
}

export const create: Create = async () => {
  const { instance } = await WebAssembly.instantiate(assemble());
  const loop = instance.exports.run as (rounds: number, value: number) => number;
  return {
    async run(count) {
      for (let i = 0; i < count; i++) loop(ROUNDS, 0.5);
      return undefined;
    },
  };
};
