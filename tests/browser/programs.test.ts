// docs/programs.md. The programs that need a pretrained model run in tests/models.
import type { ClassScore } from "ontrain";
import { expect, test } from "vitest";
import { randomFloats, toNumbers } from "../node/support/index.js";
import { openPage } from "./support/index.js";
import { examplesIn, printedBy } from "./support/manual.js";

const PROGRAMS = examplesIn("docs/programs.md");

/** An accelerometer's readings in m/s², with gravity on the last axis. */
const MOTIONS: Record<string, (time: number) => number[]> = {
  shake: (time) => [6 * Math.sin(time * 1.4), 0, 9.8],
  wave: (time) => [6 * Math.sin(time * 0.3), 0, 9.8],
  circle: (time) => [4 * Math.sin(time * 0.3), 4 * Math.cos(time * 0.3), 9.8],
};

function record(gesture: string, seed: number) {
  const noise = toNumbers(randomFloats([50, 3], seed));
  const motion = Array.from({ length: 50 }, (_, time) =>
    MOTIONS[gesture]!(time + 7 * seed).map((value, axis) => value + noise[3 * time + axis]!),
  );
  return { motion, gesture };
}

test("the three programs have at most 12 lines each", () => {
  expect(PROGRAMS).toHaveLength(3);
  for (const code of PROGRAMS) expect(code.trimEnd().split("\n").length).toBeLessThanOrEqual(12);
});

test.each(Object.keys(MOTIONS))("the program for gestures recognises a new %s", async (label) => {
  const recordings = Object.keys(MOTIONS).flatMap((name) => Array.from({ length: 8 }, (_, i) => record(name, i + 1)));
  const newest = { motion: record(label, 20).motion };
  const { page } = await openPage({ routes: { "/gestures.json": JSON.stringify([newest, ...recordings]) } });
  const best = (await printedBy(PROGRAMS[0]!, page)) as ClassScore;
  expect(best.label).toBe(label);
  // The program has no seed, so an answer that is only just right is wrong on another visit.
  expect(best.score).toBeGreaterThan(0.8);
});
