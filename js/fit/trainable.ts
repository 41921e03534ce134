import type { Runtime } from "../runtime/index.js";
import type { FitSession } from "./fit-session.js";

/** Trains just these parameters from now on. A run that is under way notes that, for when it is resumed. */
export async function setTrainable(
  { handle, described, provenance }: FitSession,
  runtime: Runtime,
  parameters: string[],
): Promise<void> {
  described.update(await runtime.call("setTrainable", handle.id, parameters));
  const run = provenance.underWay;
  if (!run) return;
  run.trainable = { parameters, fingerprint: (await runtime.call("fingerprints", handle.id)).trainable };
  if (parameters.length === 0) described.warn("setTrainable has frozen every parameter, so fit's steps train nothing.");
}
