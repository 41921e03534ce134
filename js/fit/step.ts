import type { StepOptions, StepOutcome } from "../messages.js";
import type { Runtime } from "../runtime/index.js";
import { move } from "../runtime/protocol.js";
import { buffersOf, type Feeds } from "../tensor.js";
import { keepSpare } from "../util/spare-buffers.js";

/** One optimizer step over batches that count as one. It takes their buffers. */
export async function sendStep(
  runtime: Runtime,
  id: number,
  batches: Feeds[],
  resetsGradients: boolean,
  options: StepOptions = {},
): Promise<StepOutcome> {
  const outcome = await runtime.call("step", id, move(batches, buffersOf(batches)), resetsGradients, options);
  keepSpare(outcome.spare);
  return outcome;
}
