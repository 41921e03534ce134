// As in ONNX Runtime, a schedule counts from the optimizer's first step, whenever it is registered. That surprises.
import type { Runtime } from "../runtime/index.js";
import type { FitSession } from "./fit-session.js";

const ADVICE =
  "A schedule counts all the optimizer's steps, earlier and restored ones too. " +
  "Add those to totalSteps, or call resetOptimizer() before registering it.";

/** Does `register`, and warns if a first schedule begins part of the way through. */
export async function registerSchedule(
  { handle, described }: FitSession,
  runtime: Runtime,
  register: () => Promise<void>,
): Promise<void> {
  const { step, hasSchedule } = await runtime.call("trainingStatus", handle.id);
  await register();
  if (step > 0 && !hasSchedule)
    described.warn(`The learning-rate schedule begins at its step ${String(step)}. ${ADVICE}`);
}

/** For after an update at rate 0. */
export async function warnIfScheduleEnded({ handle, described }: FitSession, runtime: Runtime): Promise<void> {
  if (!(await runtime.call("trainingStatus", handle.id)).scheduleHasEnded) return;
  described.warn(`The learning-rate schedule has ended, so steps run at rate 0 and train nothing. ${ADVICE}`);
}
