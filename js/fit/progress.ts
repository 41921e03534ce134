/** About how many recent steps the pace is averaged over. */
const WINDOW_STEPS = 30;

/** The recent pace of a run by the clock, with the time spent on data, callbacks and saves. */
export class Speedometer {
  #lastStepAt = performance.now();
  #steps = 0;
  #seconds = 0;
  #samples = 0;

  record(samples: number): void {
    const now = performance.now();
    // The first step compiles its plan, so the second replaces it.
    const share = 1 / Math.min(Math.max(this.#steps++, 1), WINDOW_STEPS);
    this.#seconds += share * ((now - this.#lastStepAt) / 1000 - this.#seconds);
    this.#samples += share * (samples - this.#samples);
    this.#lastStepAt = now;
  }

  /** Never zero, although a browser's coarse clock may not move during a step. */
  get secondsPerStep(): number {
    return Math.max(this.#seconds, 1e-6);
  }

  get samplesPerSecond(): number {
    return this.#samples / this.secondsPerStep;
  }
}
