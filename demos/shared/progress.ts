import type { LoadProgress, StepEvent } from "ontrain";
import { element } from "./dom.js";
import { byteSize, timeLeft } from "./format.js";

/** After this long without a byte, an estimate of the time left says nothing. */
const SILENCE_MILLISECONDS = 4000;

/** Runs one long task at a time, shows how it goes, and lets the visitor stop it. */
export class Progress {
  readonly stopButton = element("button", { type: "button", disabled: true }, "Stop");
  readonly #status = element("p", { className: "status", role: "status" });
  readonly #bar = element("progress", { hidden: true, ariaLabel: "Progress" });
  readonly #detail = element("p", { className: "detail note" });
  readonly view = element("div", {}, this.#status, this.#bar, this.#detail);
  #controller = new AbortController();
  #ended: Promise<unknown> = Promise.resolve();
  #silence: ReturnType<typeof setTimeout> | undefined;

  constructor() {
    this.stopButton.addEventListener("click", () => this.#controller.abort());
  }

  /** Stops the task before it, and waits for its end. Gives whether this one ran to its own end. */
  run(task: (signal: AbortSignal) => Promise<unknown>): Promise<boolean> {
    this.#controller.abort();
    const { signal } = (this.#controller = new AbortController());
    const running = this.#ended.then(async () => {
      [this.stopButton.disabled, this.#bar.hidden] = [false, false];
      try {
        signal.throwIfAborted();
        await task(signal);
        return true;
      } catch (error) {
        this.say(signal.aborted ? "Stopped." : "");
        if (!signal.aborted) throw error;
        return false;
      } finally {
        [this.stopButton.disabled, this.#bar.hidden] = [true, true];
      }
    });
    this.#ended = Promise.allSettled([running]);
    return running;
  }

  say(status: string): void {
    clearTimeout(this.#silence);
    [this.#status.textContent, this.#detail.textContent] = [status, ""];
    this.#bar.removeAttribute("value");
  }

  /** Gives an `onProgress` for a download that starts now. */
  downloading(what: string): (progress: LoadProgress) => void {
    this.say(`Loading ${what}…`);
    const start = performance.now();
    const show = ({ loadedBytes, totalBytes }: LoadProgress): void => {
      const amount = byteSize(loadedBytes) + (totalBytes ? ` of ${byteSize(totalBytes)}` : "");
      clearTimeout(this.#silence);
      this.#silence = setTimeout(() => {
        this.#detail.textContent = `${amount} · waiting for the connection…`;
      }, SILENCE_MILLISECONDS);
      if (!totalBytes || loadedBytes === 0) return;
      const seconds = ((performance.now() - start) / 1000) * (totalBytes / loadedBytes - 1);
      this.#detail.textContent = `${amount} · ${timeLeft(seconds)}`;
      this.#bar.value = loadedBytes / totalBytes;
    };
    show({ loadedBytes: 0 });
    return show;
  }

  showStep({ step, totalSteps = step, samplesPerSecond, secondsLeft }: StepEvent): void {
    const pace = `${samplesPerSecond.toFixed(samplesPerSecond < 10 ? 1 : 0)} examples/s`;
    const left = secondsLeft === undefined ? "" : ` · ${timeLeft(secondsLeft)}`;
    this.#detail.textContent = `Step ${step} of ${totalSteps} · ${pace}${left}`;
    this.#bar.value = step / totalSteps;
  }
}
