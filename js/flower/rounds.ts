// What a session does for the server's messages.
import { hasCode, OntrainError } from "../errors.js";
import type { StepEvent, Stoppable } from "../fit/types.js";
import { invalid, nonNegative, optional, positive } from "../util/check.js";
import { unlessAborted } from "../util/tasks.js";
import { clipUpdate } from "./clip.js";
import { counting } from "./examples.js";
import { checkLocalFit, type RoundEvent, type Settings } from "./options.js";
import type { Arrays, Content, Instruction } from "./wire/records.js";

export interface Round extends Instruction {
  signal: AbortSignal;
  /** To be awaited between steps, with the length of the last. */
  beat: (stepSeconds?: number) => Promise<void>;
}

export interface Outcome {
  reply: Content;
  /** For `onRound`. */
  metrics: RoundEvent["metrics"];
}

export async function arraysOf({ session }: Settings): Promise<Arrays> {
  return new Map(Object.entries(await session.getWeights()));
}

export function setArrays({ session }: Settings, arrays: Arrays): Promise<void> {
  return session.setWeights(Object.fromEntries(arrays));
}

/** Lets `fit` check the data and the options, which it does before it looks at its signal. */
export async function rehearse({ session, data, validation = data, fit, metrics }: Settings): Promise<void> {
  const signal = AbortSignal.abort();
  const local = typeof fit === "function" ? {} : fit;
  for (const options of [local, { ...local, validation, metrics }]) {
    await session.fit(data, { ...options, signal }).catch((error: unknown) => {
      if (error !== signal.reason) throw error;
    });
  }
}

async function train(settings: Settings, { arrays, config, signal, beat }: Round): Promise<Outcome> {
  const { session, data, fit } = settings;
  const proximal = optional(nonNegative)(config["proximal-mu"], "The server's proximal-mu");
  const norm = optional(positive)(config.clipping_norm, "The server's clipping_norm");
  const options = typeof fit === "function" ? checkLocalFit(await unlessAborted(fit(config), signal), "fit()") : fit;

  const roundStart = performance.now();
  let stepStart = roundStart;
  const onStep = async (event: StepEvent & Stoppable): Promise<void> => {
    await options.onStep?.(event);
    await beat((performance.now() - stepStart) / 1000);
    stepStart = performance.now();
  };
  const [epochs, examples] = await counting(data, session.description, (counted) =>
    session.fit(counted, { ...options, proximal: proximal ?? options.proximal, onStep, signal }),
  ).catch(async (error: unknown) => {
    // The moments of a run that has diverged would spoil the next round too.
    if (hasCode(error, "NON_FINITE") && stepStart > roundStart) await session.resetOptimizer();
    throw error;
  });
  const last = epochs.at(-1);
  if (!last) throw invalid("fit was stopped before the end of its first epoch. To bound a round, use maxSteps.");

  const weights = await arraysOf(settings);
  const trained: Arrays = new Map();
  for (const name of arrays.keys()) {
    const tensor = weights.get(name);
    if (tensor) trained.set(name, tensor);
  }
  if (trained.size !== arrays.size || trained.size !== weights.size) {
    throw invalid("What the session trains has changed during the round.");
  }
  const wasClipped = norm !== undefined && clipUpdate(trained, arrays, norm);
  // Adaptive clipping needs this key, but one key more than the other nodes send ends a run.
  const metrics = {
    "num-examples": examples,
    loss: last.loss,
    ...(config["send-norm-bit"] === true && { norm_bit: Number(wasClipped) }),
  };
  return { reply: { arrays: trained, metrics }, metrics };
}

async function evaluate(
  { session, data, validation = data, fit, metrics: names }: Settings,
  { signal }: Round,
): Promise<Outcome> {
  const batchSize = typeof fit === "function" || typeof validation === "function" ? undefined : fit.batchSize;
  // An average of this node's own steps is not what the server asks about.
  const [result, examples] = await counting(validation, session.description, (counted) =>
    session.evaluate(counted, { batchSize, metrics: names, weights: "current", signal }),
  );
  const metrics: Record<string, number> = { "num-examples": examples };
  for (const name of ["loss", ...names] as const) {
    const value = result[name];
    if (typeof value !== "number" || !Number.isFinite(value))
      throw new OntrainError("NON_FINITE", `The evaluation's ${name} is ${String(value)}.`);
    metrics[name] = value;
  }
  return {
    reply: { metrics },
    metrics: { ...metrics, ...(result.accuracy !== undefined && { accuracy: result.accuracy }) },
  };
}

/** Works on the server's weights, which the session has. After a failure it has its `own` again. */
export async function perform(
  settings: Settings,
  kind: RoundEvent["kind"],
  round: Round,
  own: Arrays,
): Promise<Outcome> {
  try {
    await round.beat();
    return await { train, evaluate }[kind](settings, round);
  } catch (error) {
    await setArrays(settings, own);
    throw error;
  }
}
