import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import {
  configure,
  type ErrorCode,
  type Feeds,
  OntrainError,
  type SessionOptions,
  setSeed,
  shutdown,
  TrainingSession,
} from "ontrain";
import { expect, onTestFinished } from "vitest";

import { fixturePath, int64s, randomFloats, type Tensors } from "../support/index.js";

export const MLP = fixturePath("basic/mlp.onnx");
/** With BatchNorm and Dropout, so that a step depends on statistics and random state too. */
export const CNN = fixturePath("basic/batchnorm-dropout.onnx");

/** A session on the MLP with a known seed, released when the test ends. */
export async function open(options: Partial<SessionOptions> = {}, seed = 1): Promise<TrainingSession> {
  setSeed(seed);
  const session = await TrainingSession.create({ model: MLP, loss: "crossEntropy", ...options });
  onTestFinished(() => session.release());
  return session;
}

/** As `open`, with the warnings that the session gives from then on. */
export async function openWarning(options: Partial<SessionOptions> = {}, seed = 1) {
  const warnings: string[] = [];
  return { session: await open({ ...options, onWarning: (message) => warnings.push(message) }, seed), warnings };
}

/** Examples whose label is the position of the largest of their first values, which a model can learn. */
function examples(dims: number[], classes: number, seed: number): Tensors {
  const input = randomFloats(dims, seed);
  const width = input.data.length / dims[0]!;
  const labels = Array.from({ length: dims[0]! }, (_, row) => {
    const values = Array.from(input.data.slice(row * width, row * width + classes), Number);
    return values.indexOf(Math.max(...values));
  });
  return { input, labels: int64s(labels) };
}

export const mlpData = (rows: number, seed = 1): Tensors => examples([rows, 20], 5, seed);
export const cnnData = (rows: number, seed = 1): Tensors => examples([rows, 2, 6, 6], 3, seed);

/** A path in a folder that is removed when the test ends. */
export function temporary(name = "run.ckpt"): string {
  const folder = mkdtempSync(join(tmpdir(), "ontrain-"));
  onTestFinished(() => {
    rmSync(folder, { recursive: true, force: true });
  });
  return join(folder, name);
}

export async function expectFailure(work: Promise<unknown>, code: ErrorCode, message?: RegExp | string): Promise<void> {
  const error = await work.then(
    () => undefined,
    (reason: unknown) => reason,
  );
  expect(error).toBeInstanceOf(OntrainError);
  expect(error, String(error)).toMatchObject({ code });
  if (message !== undefined) expect((error as Error).message).toMatch(message);
}

/** Every weight and statistic, to compare bit for bit. */
export async function bitsOf(session: TrainingSession): Promise<string> {
  return Buffer.from((await session.toBuffer(false)).buffer).toString("base64");
}

type FitOptions = Parameters<TrainingSession["fit"]>[1];

/** Runs `fit` and aborts it in the callback of one step. */
export async function fitUntil(
  session: TrainingSession,
  lastStep: number,
  data: Feeds | (() => Iterable<Feeds>),
  options: FitOptions,
): Promise<void> {
  const controller = new AbortController();
  const reason = new Error("Stopped by the test");
  const onStep = ({ step }: { step: number }): void => {
    if (step === lastStep) controller.abort(reason);
  };
  await expect(session.fit(data, { ...options, onStep, signal: controller.signal })).rejects.toBe(reason);
}

/** Runs `fit` and gives the numbers of the steps that it made. */
export async function stepsOfFit(
  session: TrainingSession,
  data: Feeds | (() => Iterable<Feeds>),
  options: FitOptions,
): Promise<number[]> {
  const steps: number[] = [];
  await session.fit(data, { ...options, onStep: ({ step }) => steps.push(step) });
  return steps;
}

export function trainableNames({ parameters }: TrainingSession): string[] {
  return parameters.filter(({ trainable }) => trainable).map(({ name }) => name);
}

/** Makes one step on three threads and on one, each in a runtime of its own. */
export async function expectSameBitsOnAnyThreads(options: SessionOptions, feeds: Feeds): Promise<void> {
  onTestFinished(() => shutdown().then(() => configure({})));
  const trained = async (threads: number) => {
    await shutdown();
    configure({ threads });
    await using session = await TrainingSession.create(options);
    await session.step(feeds);
    return await bitsOf(session);
  };
  expect(await trained(3)).toBe(await trained(1));
}
