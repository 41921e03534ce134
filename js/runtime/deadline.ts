import { OntrainError } from "../errors.js";

/** Time is counted in several timers, so that a machine that slept or a thread that was busy loses only one. */
const TICKS = 8;

/** Settles as `work` does, unless it takes longer than `seconds` or `signal` is aborted first. */
export function withDeadline<T>(work: Promise<T>, seconds: number, what: string, signal?: AbortSignal): Promise<T> {
  let timer: ReturnType<typeof setInterval>;
  let abort: () => void;
  return new Promise<T>((resolve, reject) => {
    let ticks = 0;
    timer = setInterval(
      () => {
        if (++ticks === TICKS) reject(new OntrainError("RUNTIME", `${what} took more than ${seconds} seconds.`));
      },
      (seconds * 1000) / TICKS,
    );
    abort = () => {
      reject(signal?.reason);
    };
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    work.then(resolve, reject);
  }).finally(() => {
    clearInterval(timer);
    signal?.removeEventListener("abort", abort);
  });
}
