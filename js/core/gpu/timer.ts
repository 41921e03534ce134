// Times a job's dispatches, for `profile`. A device takes timestamps only at the two ends of a pass.
import { OntrainError } from "../../errors.js";
import { USAGE } from "./device.js";
import type { Job } from "./job.js";

/** A set of queries holds at most 4,096. */
const PAIRS_IN_SET = 2048;
const PAIR_BYTES = 16;

export class Timer {
  readonly #device: GPUDevice;
  readonly #sets: { querySet: GPUQuerySet; resolved: GPUBuffer; pairs: number }[] = [];

  constructor(device: GPUDevice) {
    this.#device = device;
  }

  next(): GPUComputePassTimestampWrites {
    if (!this.#device.features.has("timestamp-query")) {
      throw new OntrainError("UNSUPPORTED", "This GPU has no timestamps, which a profile needs.");
    }
    let set = this.#sets.at(-1);
    if (!set || set.pairs === PAIRS_IN_SET) {
      const querySet = this.#device.createQuerySet({ type: "timestamp", count: 2 * PAIRS_IN_SET });
      const usage = USAGE.queryResolve | USAGE.copySource;
      set = { querySet, resolved: this.#device.createBuffer({ size: PAIRS_IN_SET * PAIR_BYTES, usage }), pairs: 0 };
      this.#sets.push(set);
    }
    const first = 2 * set.pairs++;
    return { querySet: set.querySet, beginningOfPassWriteIndex: first, endOfPassWriteIndex: first + 1 };
  }

  collect(encoder: GPUCommandEncoder, job: Job): void {
    for (const { querySet, resolved, pairs } of this.#sets) {
      encoder.resolveQuerySet(querySet, 0, 2 * pairs, resolved, 0);
      const { buffer, offset } = job.copy(encoder, resolved, 0, pairs * PAIR_BYTES);
      for (let pair = 0; pair < pairs; pair++) {
        job.timestamps.push({ buffer, offset: offset + pair * PAIR_BYTES, bytes: PAIR_BYTES });
      }
    }
  }

  destroy(): void {
    for (const { querySet, resolved } of this.#sets) for (const each of [querySet, resolved]) each.destroy();
  }
}
