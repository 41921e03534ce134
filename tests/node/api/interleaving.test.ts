// Attempts at one run, each disturbed in its own way, with the next begun as early as an application would begin it.
import { existsSync } from "node:fs";
import { setImmediate } from "node:timers/promises";

import fc from "fast-check";
import { configure, type Feeds, OntrainError, shutdown, TrainingSession } from "ontrain";
import { afterEach, expect, test } from "vitest";

import { floats, without } from "../support/index.js";
import { bitsOf, CNN, cnnData, expectFailure, temporary } from "./support.js";

const RUN = { epochs: 2, validation: cnnData(3, 5), earlyStopping: { patience: 5, restoreBest: true } };
const STEPS = 6;
const ARRAYS = cnnData(12);
const never = new Promise<never>(() => undefined);
const create = () => TrainingSession.create({ model: CNN, loss: "crossEntropy", seed: 1 });

const attempt = fc.record({
  reusesSession: fc.boolean(),
  everySteps: fc.constantFrom(undefined, 1, 2),
  /** Counts the calls of onResume, onStep and onEpoch. 0 is straight after the call of fit. */
  at: fc.integer({ min: 0, max: 6 }),
  calls: fc.subarray(["saliency", "trainStep", "evaluate", "save", "rival"] as const),
  callback: fc.constantFrom("returns", "throws", "hangs", "awaits the stop"),
  stop: fc.constantFrom<("abort" | "release" | "shutdown")[]>(
    ["abort"],
    ["release"],
    ["shutdown"],
    ["abort", "release"],
    ["release", "abort"],
    ["abort", "shutdown"],
    ["abort", "release", "shutdown"],
  ),
  /** So that a stop also meets a step, a validation or a save that is under way. */
  delay: fc.constantFrom("none", 1, 10, 40, "a task"),
});
type Attempt = typeof attempt extends fc.Arbitrary<infer T> ? T : never;

class Scenario {
  readonly location = temporary();
  /** Everything that was begun. All of it must settle. */
  readonly promises: Promise<unknown>[] = [];
  /** A later fit must not begin before this step. */
  savedStep = 0;
  /** While it can be used. */
  session: TrainingSession | undefined;

  constructor(
    readonly data: Feeds | ((epoch: number) => Feeds[]),
    readonly settings: object,
  ) {}

  fit(session: TrainingSession, options: object, everySteps?: number) {
    return session.fit(this.data, {
      ...this.settings,
      checkpoint: { location: this.location, everySteps },
      ...options,
    });
  }

  /** Resolves as soon as the fit has been told to stop, without waiting for it. */
  async play(plan: Attempt): Promise<void> {
    if (!plan.reusesSession || !this.session) {
      if (this.session) this.promises.push(this.session.release());
      this.session = await create();
    }
    const [session, controller, thrown] = [this.session, new AbortController(), new Error("From a callback")];
    let [events, reached, isOver] = [0, 0, false];
    let done!: () => void;
    const told = new Promise<void>((resolve) => (done = resolve));

    const stop = async (): Promise<void> => {
      if (plan.delay === "a task") await setImmediate();
      for (let tick = 0; typeof plan.delay === "number" && tick < plan.delay; tick++) await Promise.resolve();
      if (isOver) return;
      if (plan.stop.includes("abort")) this.savedStep = Math.max(this.savedStep, reached);
      if (plan.stop.some((how) => how !== "abort")) this.session = undefined;
      const ways = { abort: () => controller.abort("aborted"), release: () => session.release(), shutdown };
      const stopping = Promise.all(plan.stop.map(async (how) => ways[how]()));
      this.promises.push(stopping);
      done();
      await stopping;
    };
    const callback = async (): Promise<void> => {
      if (++events !== plan.at) return;
      for (const call of plan.calls) await this.call(session, call);
      if (plan.callback === "throws") {
        this.savedStep = Math.max(this.savedStep, reached);
        throw thrown;
      }
      const stopping = stop();
      if (plan.callback !== "returns") await (plan.callback === "hangs" ? never : stopping);
    };
    const onStep = ({ step }: { step: number }) => {
      expect(step).toBeGreaterThan(this.savedStep);
      reached = step;
      return callback();
    };
    const options = { onStep, onEpoch: callback, onResume: callback, signal: controller.signal };
    const ended = this.fit(session, options, plan.everySteps).then(
      () => {
        isOver = true;
        // Its next fit would be a new run.
        if (this.session === session) this.session = undefined;
      },
      (error: unknown) => {
        isOver = true;
        const isExpected =
          error instanceof OntrainError ? error.code === "RELEASED" : error === thrown || error === "aborted";
        if (!isExpected) throw error;
      },
    );
    this.promises.push(ended);
    if (plan.at === 0) void stop();
    await Promise.race([told, ended]);
    // A fit with no step left may still resolve, and its session must then not be used again.
    if (reached === STEPS || (events > 0 && reached === 0)) await ended;
  }

  async call(session: TrainingSession, name: Attempt["calls"][number]): Promise<void> {
    if (name === "trainStep") await session.trainStep(cnnData(2, 9));
    if (name === "evaluate") await session.evaluate(cnnData(2, 9));
    if (name === "save") await session.checkpointState.save(temporary());
    if (name === "saliency") {
      await session.forward(without(cnnData(2, 9), "labels"));
      await session.backward({ logits: floats([1e3, 0, 0, 0, 0, 0], [2, 3]) }, { inputs: ["input"] });
    }
    if (name === "rival") {
      await using rival = await create();
      await expectFailure(this.fit(rival, {}), "STORAGE", /locked by another fit/);
    }
  }
}

afterEach(shutdown);

test.each([
  { worker: false, numRuns: 100 },
  { worker: true, numRuns: 12 },
])(
  "every promise settles, no lock is left, an abort saves, and the bits are an unbroken run's: %j",
  async ({ worker, numRuns }) => {
    configure({ worker, threads: 1 });
    const kinds = [
      { data: ARRAYS, settings: { ...RUN, batchSize: 4 } },
      { data: (epoch: number) => [0, 1, 2].map((index) => cnnData(4, epoch * 3 + index)), settings: RUN },
    ];
    const unbroken: unknown[] = [];
    for (const { data, settings } of kinds) {
      await using session = await create();
      unbroken.push([await session.fit(data, settings), await bitsOf(session)]);
    }

    const property = fc.asyncProperty(
      fc.nat(1),
      fc.array(attempt, { minLength: 1, maxLength: 4 }),
      async (kind, plans) => {
        const scenario = new Scenario(kinds[kind]!.data, kinds[kind]!.settings);
        for (const plan of plans) await scenario.play(plan);
        await using last = await create();
        const steps: number[] = [];
        const history = await scenario.fit(last, { onStep: ({ step }: { step: number }) => steps.push(step) });
        await Promise.all(scenario.promises);
        expect(steps[0] ?? Infinity).toBeGreaterThan(scenario.savedStep);
        expect([history, await bitsOf(last)]).toEqual(unbroken[kind]);
        expect(existsSync(`${scenario.location}.lock`)).toBe(false);
      },
    );
    await fc.assert(property, { seed: 1, numRuns, plugins: [fc.timeout(20_000)] });
  },
);
